#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
. ./path.sh

exec bash "$STPT_ROOT/egs2/TEMPLATE/stages.sh" \
    --method s2t \
    --src_lang mdw \
    --tgt_lang fr \
    --test_sets "dev test" \
    --nbpe 1000 \
    --nproc 2 \
    --finetune_config conf/train_st.yaml \
    --inference_config conf/decode.yaml \
    --examples 4 \
    "$@"
