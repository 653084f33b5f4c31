#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
. ./path.sh

exec bash "$STPT_ROOT/egs2/TEMPLATE/stages.sh" \
    --method stpt \
    --test_sets "dev test" \
    --text_only_sets text_only \
    --token_type bpe \
    --nbpe 400 \
    --lexicon local/lexicon.txt \
    --text_config conf/train_text.yaml \
    --pretrain_config conf/train_joint.yaml \
    --finetune_config conf/train_finetune.yaml \
    --inference_config conf/decode.yaml \
    "$@"
