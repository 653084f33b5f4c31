#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
. ./path.sh

# For external MT data, add: --text_only_sets "external.en-{lang}" --tag external
exec bash "$STPT_ROOT/egs2/TEMPLATE/stages.sh" \
    --method stemm \
    --tgt_lang de \
    --train_set "train.en-{lang}" \
    --valid_set "dev.en-{lang}" \
    --test_sets "tst-COMMON.en-{lang}" \
    --aligner mfa \
    --nj 16 \
    --ngpu 8 \
    --nbpe 10000 \
    --bitext_config conf/train_mt_external.yaml \
    --text_config conf/train_mt.yaml \
    --finetune_config conf/train_stemm.yaml \
    --inference_config conf/decode.yaml \
    "$@"
