#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
. ./path.sh
. "$STPT_ROOT/utils/options.sh"

st=conf/train_st_from_en.yaml
[[ $(option_value src_lang en "$@") == en ]] || st=conf/train_st.yaml

exec bash "$STPT_ROOT/egs2/TEMPLATE/stages.sh" \
    --method s2t \
    --src_lang en \
    --tgt_lang de \
    --train_set "train.{src}-{lang}" \
    --valid_set "dev.{src}-{lang}" \
    --test_sets "test.{src}-{lang}" \
    --feats_type fbank \
    --nj 16 \
    --ngpu 1 \
    --token_type char \
    --pretrain_config conf/train_asr.yaml \
    --finetune_config "$st" \
    --inference_config conf/decode.yaml \
    "$@"
