#!/usr/bin/env bash
# Makes the sets that run.sh names: MuST-C's own, external.en-LANG from BITEXT, and
# librilight-SIZE from LIBRILIGHT.
set -euo pipefail
. "$STPT_ROOT/utils/options.sh"
. "$STPT_ROOT/utils/corpora.sh"
. ./db.sh

read -ra languages <<<"${tgt_lang:?}"
require_corpus MUST_C "unpack MuST-C's en-${languages[0]} archive"
stpt corpus must_c "$MUST_C" --tgt_lang "${languages[@]}" "$@"

for language in "${languages[@]}"; do
    if [[ " ${text_only_sets:-} " == *" external.en-$language "* ]]; then
        require_corpus BITEXT "put WMT or OPUS files in a folder named en-$language"
        prepare_text_only "external.en-$language" "$BITEXT/en-$language" --lang en "$language"
    fi
done
prepare_librilight
