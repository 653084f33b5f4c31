#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
. ./path.sh

exec bash "$STPT_ROOT/egs2/TEMPLATE/stages.sh" \
    --method stemm \
    --tgt_lang de \
    --unlabelled_sets "unlabelled train" \
    --text_only_sets text_only \
    --token_type bpe \
    --nbpe 800 \
    --nproc 2 \
    --text_config conf/train_mt.yaml \
    --pretrain_config conf/train_acoustic.yaml \
    --finetune_config conf/train_stemm.yaml \
    --inference_config conf/decode.yaml \
    --examples 4 \
    "$@"
