#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
. ./path.sh
. "$STPT_ROOT/utils/options.sh"

# Several target languages select the published joint and multilingual settings.
read -ra languages <<<"$(option_value tgt_lang de "$@")"
asr=conf/train_asr.yaml st=conf/train_st.yaml asr_nbpe=5000 nbpe=8000
if ((${#languages[@]} > 1)); then
    asr=conf/train_asr_joint.yaml st=conf/train_st_multilingual.yaml asr_nbpe=10000 nbpe=10000
fi

exec bash "$STPT_ROOT/egs2/TEMPLATE/stages.sh" \
    --method s2t \
    --tgt_lang de \
    --train_set "train.en-{lang}" \
    --valid_set "dev.en-{lang}" \
    --test_sets "tst-COMMON.en-{lang} tst-HE.en-{lang}" \
    --feats_type fbank \
    --nj 16 \
    --ngpu 1 \
    --asr_nbpe "$asr_nbpe" \
    --nbpe "$nbpe" \
    --pretrain_config "$asr" \
    --finetune_config "$st" \
    --inference_config conf/decode.yaml \
    "$@"
