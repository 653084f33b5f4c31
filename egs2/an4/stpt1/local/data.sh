#!/usr/bin/env bash
set -euo pipefail
. "$STPT_ROOT/utils/options.sh"
. ./db.sh

require_corpus AN4 "run 'git clone https://github.com/cmusphinx/an4'"
stpt corpus an4 "$AN4" "$@"
