#!/usr/bin/env bash
set -euo pipefail
. "$STPT_ROOT/utils/options.sh"
. ./db.sh

read -ra languages <<<"${tgt_lang:?}"
require_corpus MUST_C "unpack MuST-C's en-${languages[0]} archive"
stpt corpus must_c "$MUST_C" --tgt_lang "${languages[@]}" "$@"
