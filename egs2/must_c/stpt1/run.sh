#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
. ./path.sh

exec bash "$STPT_ROOT/egs2/TEMPLATE/stages.sh" \
    --method stpt \
    --tgt_lang de \
    --train_set "train.en-{lang}" \
    --valid_set "dev.en-{lang}" \
    --test_sets "tst-COMMON.en-{lang}" \
    --unlabelled_sets "librilight-small librilight-medium librilight-large" \
    --text_only_sets "external.en-{lang}" \
    --aligner mfa \
    --nj 16 \
    --ngpu 8 \
    --nbpe 10000 \
    --text_config conf/train_text.yaml \
    --pretrain_config conf/train_joint.yaml \
    --finetune_config conf/train_finetune.yaml \
    --inference_config conf/decode.yaml \
    "$@"
