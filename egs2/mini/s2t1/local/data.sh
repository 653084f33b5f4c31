#!/usr/bin/env bash
# Synthesises the corpus. This method uses labelled speech only, so it gets more of it.
exec stpt corpus mini --train 1800 --unlabelled 0 --text_only 0 "$@"
