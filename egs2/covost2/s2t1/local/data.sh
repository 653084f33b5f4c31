#!/usr/bin/env bash
set -euo pipefail
. "$STPT_ROOT/utils/options.sh"
. ./db.sh

read -ra languages <<<"${tgt_lang:?}"
require_corpus COVOST2 "unpack Common Voice 4 into a folder named ${src_lang:?}, with CoVoST's table"
stpt corpus covost2 "$COVOST2" --src_lang "$src_lang" --tgt_lang "${languages[@]}" "$@"
