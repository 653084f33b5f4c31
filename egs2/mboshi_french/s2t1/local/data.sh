#!/usr/bin/env bash
set -euo pipefail
. "$STPT_ROOT/utils/options.sh"
. ./db.sh

require_corpus MBOSHI "run 'git clone https://github.com/besacier/mboshi-french-parallel-corpus'"
stpt corpus mboshi "$MBOSHI" "$@"
