#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
. ./path.sh

ls960="train-clean-100 train-clean-360 train-other-500"

exec bash "$STPT_ROOT/egs2/TEMPLATE/stages.sh" \
    --method stpt \
    --train_set "$ls960" \
    --valid_set "dev-clean dev-other" \
    --test_sets "dev-clean dev-other test-clean test-other" \
    --unlabelled_sets "$ls960" \
    --text_only_sets lm-text \
    --aligner mfa \
    --nj 16 \
    --ngpu 8 \
    --nbpe 10000 \
    --text_config conf/train_text.yaml \
    --pretrain_config conf/train_joint.yaml \
    --finetune_config conf/train_finetune.yaml \
    --lm_config conf/train_lm.yaml \
    --inference_config conf/decode.yaml \
    --normalise_wer false \
    "$@"
