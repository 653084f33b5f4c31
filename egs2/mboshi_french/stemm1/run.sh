#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
. ./path.sh

exec bash "$STPT_ROOT/egs2/TEMPLATE/stages.sh" \
    --method stemm \
    --src_lang mdw \
    --tgt_lang fr \
    --test_sets "dev test" \
    --nbpe 1500 \
    --aligner mfa \
    --mfa_config conf/mfa.yaml \
    --nproc 2 \
    --text_config conf/train_mt.yaml \
    --pretrain_config conf/train_acoustic.yaml \
    --finetune_config conf/train_stemm.yaml \
    --inference_config conf/decode.yaml \
    --examples 4 \
    "$@"
