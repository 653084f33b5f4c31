#!/usr/bin/env bash
# Synthesises the corpus. `stpt corpus mini --help` lists the options.
exec stpt corpus mini "$@"
