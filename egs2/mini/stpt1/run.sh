#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
. ./path.sh

exec bash "$STPT_ROOT/egs2/TEMPLATE/stages.sh" \
    --method stpt \
    --tgt_lang de \
    --unlabelled_sets "unlabelled train" \
    --text_only_sets text_only \
    --nbpe 300 \
    --nproc 2 \
    --text_config conf/train_text.yaml \
    --pretrain_config conf/train_joint.yaml \
    --finetune_config conf/train_finetune.yaml \
    --inference_config conf/decode.yaml \
    --examples 4 \
    "$@"
