#!/usr/bin/env bash
# Usage: ./run.sh [--option value]...
#
#  1 corpus to data directories    5 text pre-training      9 average and decode
#  2 check and index audio         6 speech pre-training   10 score
#  3 subwords and phonemes         7 fine-tuning           11 pack
#  4 forced alignment
#
# A stage without a configuration is passed over. Running again redoes only what is missing or
# stale, and resumes training.

set -euo pipefail

# Options
# Stages
stage=1              # the first stage to run
stop_stage=11        # the last stage to run
skip_data_prep=false # pass over stages 1 to 4
skip_train=false     # pass over stages 5 to 8
skip_eval=false      # pass over stages 9 to 11

# Machines
nj=2                # parallel jobs in stages 2 to 4
ngpu=0              # GPUs to train on
nproc=1             # training processes when --ngpu is 0
inference_nj=1      # parallel decoding jobs
gpu_inference=false # decode on a GPU

# Data
local_data_opts= # options for local/data.sh
train_set=train  # labelled sets in data/; any set may be a list, and hold {src} or {lang}
finetune_set=    # labelled sets for stage 7, if not --train_set
valid_set=dev    # sets to validate on
test_sets="test" # sets to decode and score
unlabelled_sets= # speech without text, for SSL
text_only_sets=  # text without speech
src_lang=en      # the spoken language
tgt_lang=en      # the language to write, or a list; --src_lang gives recognition
feats_type=raw   # raw, or fbank to compute filterbanks once, in stage 2

# Text and alignment
method=stpt        # stpt or s2t
token_type=unigram # unigram, bpe or char
nbpe=10000         # the number of subwords
asr_nbpe=5000      # the same for the s2t method's recognition model
lexicon=           # pronunciations to prefer to CMUdict's
aligner=sphinx     # sphinx
min_coverage=0.8   # stage 4 fails if a smaller share of a set is aligned

# Training and decoding. --*_args override settings: "--optim.lr 1e-3 --seed 2"
text_config=      # stage 5
text_args=        # overrides for stage 5
pretrain_config=  # stage 6
pretrain_args=    # overrides for stage 6
finetune_config=  # stage 7
finetune_args=    # overrides for stage 7
inference_config= # stage 9
inference_args=   # overrides for stage 9
init_model=       # a model for the first training stage to start from
normalise_wer=true # ignore letter case and punctuation in WER
examples=0        # outputs that stage 10 prints

# Folders
tag=                 # names the experiments trained now; earlier stages' are reused
inference_tag=decode # names the decoding
dumpdir=dump         # for stages 2 to 4
expdir=exp           # for stages 5 to 11
# End of options

# shellcheck source=utils/options.sh
. "$STPT_ROOT/utils/options.sh"
parse_options "$@"
# shellcheck source=egs2/TEMPLATE/cmd.sh
. ./cmd.sh
command -v stpt >/dev/null || die "stpt is not installed; run make in $STPT_ROOT"

read -ra languages <<<"$tgt_lang"
((${#languages[@]})) || die "--tgt_lang needs a language"

# A set with {lang} in its name stands for one set in each target language.
expand() {
    local names name language
    read -ra names <<<"$1"
    for name in ${names[@]+"${names[@]}"}; do
        for language in "${languages[@]}"; do
            name=${name//\{src\}/$src_lang}
            echo "${name//\{lang\}/$language}"
        done
    done | awk '!seen[$0]++' | tr '\n' ' '
}

read -ra train <<<"$(expand "$train_set")"
read -ra finetune <<<"$(expand "${finetune_set:-$train_set}")"
read -ra valid <<<"$(expand "$valid_set")"
read -ra test <<<"$(expand "$test_sets")"
read -ra unlabelled <<<"$(expand "$unlabelled_sets")"
read -ra text_only <<<"$(expand "$text_only_sets")"

corpus_name=$(IFS=- && echo "${languages[*]}")
[[ $src_lang == en ]] || corpus_name=${src_lang}_$corpus_name
audio=$dumpdir/$feats_type
text=$dumpdir/text_$corpus_name
pretrain_text=$text
case $method in
stpt) source_units=phonemes ;;
s2t) source_units=none pretrain_text=$dumpdir/asr_text_$corpus_name ;;
*) die "--method is '$method'; choose stpt or s2t" ;;
esac

wanted() {
    local skip=$skip_eval
    (($1 > 8)) || skip=$skip_train
    (($1 > 4)) || skip=$skip_data_prep
    ((stage <= $1 && $1 <= stop_stage)) && [[ $skip == false ]]
}

begin() {
    wanted "$1" && echo "$(date +%T) Stage $1: $2"
}

# Runs the runner named by a variable of cmd.sh.
submit() {
    local runner
    read -ra runner <<<"$1"
    [[ -f $STPT_ROOT/utils/${runner[0]} ]] && runner=(python3 "$STPT_ROOT/utils/${runner[0]}" "${runner[@]:1}")
    "${runner[@]}" "${@:2}"
}

# Runs a command's shards as jobs, then merges them here.
sharded() {
    local submitter=$1 count=$2 log=$3
    shift 3
    submit "$submitter" "JOB=1:$count" "$log.JOB.log" "$@" --nj "$count" --job JOB
    "$@" --nj "$count"
}

prepare_text() {
    local folder=$1 size=$2
    shift 2
    stpt prepare vocabulary "${train[@]/#/data/}" "${finetune[@]/#/data/}" \
        ${text_only[@]+"${text_only[@]/#/data/}"} --text "$folder" --src_lang "$src_lang" \
        --tgt_lang "$@" --source "$source_units" --token_type "$token_type" --nbpe "$size" \
        ${lexicon:+--lexicon "$lexicon"}
    sharded "$train_cmd" "$nj" "$folder/log/tokens" stpt prepare tokens "${labelled[@]/#/data/}" \
        ${text_only[@]+"${text_only[@]/#/data/}"} --text "$folder"
}

# A stage's experiment. One that comes before --stage is shared with untagged runs, unless it
# was trained under this tag itself.
experiment() {
    local untagged=$expdir/$2_$corpus_name
    if (($1 < stage && $1 < last_training)) && [[ ! -d $untagged${tag:+_$tag} ]]; then
        echo "$untagged"
    else
        echo "$untagged${tag:+_$tag}"
    fi
}

run_training() {
    local folder=$1 config=$2 overrides=$3
    shift 3
    local command=(stpt train "$folder" --config "$config" "--set=$overrides" --audio "$audio"
        --valid "${valid[@]}" --unlabelled ${unlabelled[@]+"${unlabelled[@]}"}
        --text_only ${text_only[@]+"${text_only[@]}"} ${previous:+--init "$previous"}
        --ngpu "$ngpu" --nproc "$nproc" "$@")
    # A local job makes the same checks at once; a queued one might wait hours to make them.
    [[ $cmd_backend == local ]] || "${command[@]}" --check
    echo "         log: $folder/train.log"
    submit "$cuda_cmd" --gpu "$ngpu" "$folder/train.log" "${command[@]}"
}

labelled=("${train[@]}" "${finetune[@]}" "${valid[@]}")
last_training=5
[[ -z $pretrain_config ]] || last_training=6
[[ -z $finetune_config ]] || last_training=7
decoding=(${inference_config:+--config "$inference_config"} "--set=$inference_args")

# A mistake in a late stage's settings should not wait for the early stages.
for step in 5:text 6:pretrain 7:finetune; do
    config=${step#*:}_config overrides=${step#*:}_args
    if wanted "${step%:*}" && [[ -n ${!config} ]]; then
        stpt check-config train --config "${!config}" "--set=${!overrides}" >/dev/null
    fi
done
if wanted 9; then
    stpt check-config decode "${decoding[@]}" >/dev/null
fi

if begin 1 "corpus to data directories"; then
    read -ra options <<<"$local_data_opts"
    src_lang=$src_lang tgt_lang=$tgt_lang sets="${labelled[*]} ${test[*]} ${unlabelled[*]:-} ${text_only[*]:-}" \
        bash local/data.sh ${options[@]+"${options[@]}"}
fi

if begin 2 "check and index audio"; then
    sets=("${labelled[@]}" "${test[@]}" ${unlabelled[@]+"${unlabelled[@]}"})
    sharded "$train_cmd" "$nj" "$audio/log/index" \
        stpt prepare audio "${sets[@]/#/data/}" --audio "$audio" --feats_type "$feats_type"
fi

if begin 3 "subwords and phonemes"; then
    prepare_text "$text" "$nbpe" "${languages[@]}"
    if [[ $pretrain_text != "$text" && -n $pretrain_config ]]; then
        prepare_text "$pretrain_text" "$asr_nbpe" "$src_lang"
    fi
fi

if [[ $method != s2t ]] && begin 4 "forced alignment"; then
    sharded "$train_cmd" "$nj" "$text/log/align" stpt align "${train[@]}" "${valid[@]}" \
        --audio "$audio" --text "$text" --aligner "$aligner" --min_coverage "$min_coverage"
fi

previous=$init_model
systems=()

if [[ -n $text_config ]]; then
    folder=$(experiment 5 text)
    if begin 5 "text pre-training"; then
        run_training "$folder" "$text_config" "$text_args" --text "$text" --train "${train[@]}"
    fi
    previous=$folder
fi

if [[ -n $pretrain_config ]]; then
    folder=$(experiment 6 pretrain)
    if begin 6 "speech pre-training"; then
        run_training "$folder" "$pretrain_config" "$pretrain_args" --text "$pretrain_text" \
            --train "${train[@]}"
    fi
    previous=$folder
    # The s2t method's recogniser is a system in its own right.
    [[ $method != s2t || -z $finetune_config ]] || systems+=("$folder")
fi

if [[ -n $finetune_config ]]; then
    folder=$(experiment 7 finetune)
    if begin 7 "fine-tuning"; then
        run_training "$folder" "$finetune_config" "$finetune_args" --text "$text" \
            --train "${finetune[@]}"
    fi
    previous=$folder
fi

[[ -n $previous ]] || ! wanted 9 || die "there is nothing to decode; give --finetune_config"
systems+=("$previous")

if begin 9 "average and decode"; then
    gpus=0 device=cpu
    ! $gpu_inference || gpus=1 device=cuda
    for system in "${systems[@]}"; do
        stpt average "$system"
        sharded "$decode_cmd --gpu $gpus" "$inference_nj" "$system/$inference_tag/log/decode" \
            stpt decode "$system" "${test[@]/#/data/}" --audio "$audio" \
            --out "$system/$inference_tag" --device "$device" "${decoding[@]}"
    done
fi

if begin 10 "score"; then
    options=(--dump "$dumpdir" --examples "$examples")
    $normalise_wer || options+=(--as_written)
    report=$(stpt report "$expdir" "${systems[@]/%//$inference_tag}" "${options[@]}")
fi

if begin 11 "pack"; then
    stpt pack "$previous" "$expdir/packed" "${decoding[@]}"
fi

[[ -z ${report:-} ]] || printf '\n%s\n' "$report"
