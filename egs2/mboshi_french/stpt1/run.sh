#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
. ./path.sh

exec bash "$STPT_ROOT/egs2/TEMPLATE/stages.sh" \
    --method stpt \
    --src_lang mdw \
    --tgt_lang fr \
    --test_sets "dev test" \
    --nbpe 1000 \
    --aligner mfa \
    --mfa_config conf/mfa.yaml \
    --nproc 2 \
    --text_config conf/train_text.yaml \
    --pretrain_config conf/train_joint.yaml \
    --finetune_config conf/train_finetune.yaml \
    --inference_config conf/decode.yaml \
    --examples 4 \
    "$@"
