#!/usr/bin/env bash
# Reads the files that run.sh's options name.
set -euo pipefail
. "$STPT_ROOT/utils/corpora.sh"

stpt corpus own "${manifest:?}" ${valid_manifest:+--dev "$valid_manifest"} \
    ${test_manifest:+--test "$test_manifest"} ${audio_root:+--audio_root "$audio_root"} \
    --src_lang "${src_lang:?}" --tgt_lang "${tgt_lang:?}" "$@"
stpt data check data/train data/dev data/test --src_lang "$src_lang"

if [[ -n ${unlabelled_audio:-} ]]; then
    stpt corpus unlabelled "$unlabelled_audio" data/unlabelled --max_seconds 20 --nj "${nj:?}"
fi
if [[ -n ${extra_text:-} ]]; then
    languages=("$src_lang")
    [[ $tgt_lang == "$src_lang" ]] || languages+=("$tgt_lang")
    prepare_text_only text_only "$extra_text" --lang "${languages[@]}" --max_ratio 3
fi
