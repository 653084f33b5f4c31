#!/usr/bin/env bash
set -euo pipefail
. "$STPT_ROOT/utils/options.sh"
. ./db.sh

require_corpus MULTI30K "fetch data/task1/raw of https://github.com/multi30k/dataset"
stpt corpus multi30k "$MULTI30K" --lang "${src_lang:?}" "${tgt_lang:?}" "$@"
