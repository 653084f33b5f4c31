#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
. ./path.sh

exec bash "$STPT_ROOT/egs2/TEMPLATE/stages.sh" \
    --method s2t \
    --tgt_lang de \
    --feats_type fbank \
    --token_type bpe \
    --asr_nbpe 500 \
    --nbpe 500 \
    --nproc 2 \
    --pretrain_config conf/train_asr.yaml \
    --finetune_config conf/train_st.yaml \
    --inference_config conf/decode.yaml \
    --examples 4 \
    "$@"
