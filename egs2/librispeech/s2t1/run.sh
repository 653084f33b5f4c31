#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
. ./path.sh

exec bash "$STPT_ROOT/egs2/TEMPLATE/stages.sh" \
    --method s2t \
    --train_set "train-clean-100 train-clean-360 train-other-500" \
    --valid_set "dev-clean dev-other" \
    --test_sets "dev-clean dev-other test-clean test-other" \
    --feats_type fbank \
    --nj 16 \
    --ngpu 1 \
    --nbpe 10000 \
    --finetune_config conf/train_asr.yaml \
    --inference_config conf/decode.yaml \
    "$@"
