#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
. ./path.sh

exec bash "$STPT_ROOT/egs2/TEMPLATE/stages.sh" \
    --method stpt \
    --tgt_lang de \
    --test_sets "" \
    --text_test_sets "dev test" \
    --feats_type none \
    --token_type bpe \
    --nbpe 3000 \
    --aligner none \
    --text_config conf/train_text.yaml \
    --inference_config conf/decode.yaml \
    --stop_stage 10 \
    "$@"
