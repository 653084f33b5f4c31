#!/usr/bin/env bash
# Usage: ./run.sh [--option value]...
#
#  1 corpus to data directories    5 text pre-training      9 average and decode
#  2 check and index audio         6 speech pre-training   10 score
#  3 subwords and phonemes         7 fine-tuning           11 pack
#  4 forced alignment              8 language model
#
# A stage without a configuration is passed over. Running again redoes only what is missing or
# stale, and resumes training.

# shellcheck disable=SC2034 # Each stage's options are read by name.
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
ngpu=0              # GPUs to train on, on each node
nproc=1             # training processes on each node when --ngpu is 0
num_nodes=1         # nodes to train on
inference_nj=1      # parallel decoding jobs
gpu_inference=false # decode on a GPU
chain=false         # queue all stages as dependent Slurm jobs, and return
dry_run=false       # print what would be run or submitted

# Data
local_data_opts= # options for local/data.sh
train_set=train  # labelled sets in data/; any set may be a list, and hold {src} or {lang}
finetune_set=    # labelled sets for stage 7, if not --train_set
valid_set=dev    # sets to validate on
test_sets="test" # sets to decode and score
text_test_sets=  # sets whose source text stage 5's model translates, to be scored too
unlabelled_sets= # speech without text, for SSL
text_only_sets=  # text without speech
src_lang=en      # the spoken language
tgt_lang=en      # the language to write, or a list; --src_lang gives recognition
feats_type=raw   # raw; fbank, to compute filterbanks once in stage 2; or none, without speech

# Text and alignment
method=stpt        # stpt, stemm or s2t
token_type=unigram # unigram, bpe or char
nbpe=10000         # the number of subwords
asr_nbpe=5000      # the same for the s2t method's recognition model
lexicon=           # pronunciations to prefer to CMUdict's, or those of another language
aligner=sphinx     # sphinx, mfa, kaldi, textgrid or none
mfa_model=         # a pretrained acoustic model; by default, MFA trains one on --train_set
mfa_config=        # MFA's own configuration for that training
alignments=        # the folder that --aligner kaldi or textgrid reads
frame_shift=0.01   # seconds a frame, in Kaldi's archives
min_coverage=0.8   # stage 4 fails if a smaller share of a set is aligned

# Training and decoding. --*_args override settings: "--optim.lr 1e-3 --seed 2"
bitext_config=     # stage 5, first, if there are --text_only_sets
bitext_args=       # overrides for it
text_config=       # stage 5
text_args=         # overrides for stage 5
pretrain_config=   # stage 6
pretrain_args=     # overrides for stage 6
finetune_config=   # stage 7
finetune_args=     # overrides for stage 7
lm_config=         # stage 8; stage 9 then decodes both with and without the language model
lm_args=           # overrides for stage 8
inference_config=  # stage 9
inference_args=    # overrides for stage 9
seed=              # of every training stage, if not its configuration's
init_model=        # a model for the first training stage to start from
init_vocabulary=false # stage 3 takes the vocabulary of --init_model
normalise_wer=true # ignore letter case and punctuation in WER
examples=0         # outputs that stage 10 prints
analyze=false      # stage 10 first runs stpt analyze on the experiments of stages 6 and 7

# Folders
tag=                 # names the experiments trained now; those before --stage are reused
inference_tag=decode # names the decoding
dumpdir=dump         # for stages 2 to 4
expdir=exp           # for stages 5 to 11
# End of options

# shellcheck source=utils/options.sh
. "$STPT_ROOT/utils/options.sh"
parse_options "$@"
# shellcheck source=egs2/TEMPLATE/cmd.sh
. ./cmd.sh
if [[ $cmd_backend == local && -n ${STPT_LOCAL_THREADS:-} ]]; then # Set by stpt ablate.
    export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$STPT_LOCAL_THREADS}
fi
command -v stpt >/dev/null || die "stpt is not installed; run make in $STPT_ROOT"

read -ra languages <<<"$tgt_lang"
((${#languages[@]})) || die "--tgt_lang needs a language"

# Set names hold no spaces, so lists of them are plain words. {lang} stands for each language.
expand() {
    local name language
    for name in ${1//\{src\}/$src_lang}; do
        for language in "${languages[@]}"; do
            echo "${name//\{lang\}/$language}"
        done
    done | awk '!seen[$0]++' | tr '\n' ' '
}

set -f +u # No globbing of set names; and macOS's bash takes an empty array for an unset one.
read -ra train <<<"$(expand "$train_set")"
read -ra finetune <<<"$(expand "${finetune_set:-$train_set}")"
read -ra valid <<<"$(expand "$valid_set")"
read -ra test <<<"$(expand "$test_sets")"
read -ra text_test <<<"$(expand "$text_test_sets")"
read -ra unlabelled <<<"$(expand "$unlabelled_sets")"
read -ra text_only <<<"$(expand "$text_only_sets")"
labelled=("${train[@]}" "${finetune[@]}" "${valid[@]}")

corpus_name=$(IFS=- && echo "${languages[*]}")
[[ $src_lang == en ]] || corpus_name=${src_lang}_$corpus_name
audio=$dumpdir/$feats_type
text=$dumpdir/text_$corpus_name
pretrain_text=$text
vocabulary_sets=("${train[@]}" "${finetune[@]}" "${text_only[@]}")
aligned=("${train[@]}" "${valid[@]}")
case $method in
stpt)
    source_units=phonemes
    # Only fine-tuning that mixes or shuffles words needs its sets aligned.
    if [[ -n $finetune_set && -n $finetune_config ]] &&
        stpt check-config train --config "$finetune_config" "--set=$finetune_args" |
        grep -E '^  mixup:$|shuffle_words: .*[1-9]' >/dev/null; then
        aligned=("${labelled[@]}")
    fi
    ;;
stemm)
    source_units=subwords
    vocabulary_sets=("${train[@]}" "${finetune[@]}")
    aligned=("${labelled[@]}")
    ;;
s2t)
    source_units=none aligner=none
    pretrain_text=$dumpdir/asr_text_$corpus_name
    ;;
*) die "--method is '$method'; choose stpt, stemm or s2t" ;;
esac
((${#text_only[@]})) || bitext_config=
[[ -z $text_test_sets || -n $bitext_config$text_config ]] ||
    die "--text_test_sets needs a text model; give --text_config"
last_training=5
[[ -z $pretrain_config ]] || last_training=6
[[ -z $finetune_config ]] || last_training=7
packed=$expdir/packed${tag:+_$tag}
decoding=(${inference_config:+--config "$inference_config"} "--set=$inference_args")
inference_gpus=0 inference_device=cpu
! $gpu_inference || inference_gpus=1 inference_device=cuda

wanted() {
    local skip=$skip_eval
    (($1 > 8)) || skip=$skip_train
    (($1 > 4)) || skip=$skip_data_prep
    ((stage <= $1 && $1 <= stop_stage)) && [[ $skip == false ]]
}

begin() {
    wanted "$1" && echo "$(date +%T) Stage $1: $2"
}

# Runs a job with one of the runners of cmd.sh.
submit() {
    local runner
    read -ra runner <<<"$1"
    if [[ -f $STPT_ROOT/utils/${runner[0]} ]]; then
        runner=(python3 "$STPT_ROOT/utils/${runner[0]}" "${runner[@]:1}")
    fi
    "${runner[@]}" "${@:2}"
}

# A local job makes its checks at once; a queued one might wait hours to make them. In a chain,
# the inputs of later jobs do not exist yet.
worth_checking() {
    [[ $cmd_backend != local && $dry_run == false && ! -s $STPT_CHAIN ]]
}

# Runs a light step on this machine; or as a job, in a chain or a dry run.
light() {
    if $chain || $dry_run; then
        submit "$train_cmd" "$expdir/log/steps.log" "$@"
    else
        "$@"
    fi
}

# Runs a command's shards as jobs, then merges them.
sharded() {
    local submitter=$1 count=$2 log=$3
    shift 3
    submit "$submitter" "JOB=1:$count" "$log.JOB.log" "$@" --nj "$count" --job JOB
    light "$@" --nj "$count"
}

prepare_text() {
    local folder=$1 size=$2 adopted=()
    shift 2
    ! $init_vocabulary || adopted=(--from_model "$init_model")
    submit "$train_cmd" "$folder/log/vocabulary.log" \
        stpt prepare vocabulary "${vocabulary_sets[@]/#/data/}" --text "$folder" \
        --src_lang "$src_lang" --tgt_lang "$@" --source "$source_units" \
        --token_type "$token_type" --nbpe "$size" ${lexicon:+--lexicon "$lexicon"} "${adopted[@]}"
    sharded "$train_cmd" "$nj" "$folder/log/tokens" \
        stpt prepare tokens "${labelled[@]/#/data/}" "${text_only[@]/#/data/}" \
        "${text_test[@]/#/data/}" --text "$folder"
}

# training STAGE NAME TEXT_DIR [OPTION]... sets $folder, and trains there if the stage is wanted.
# An experiment before --stage is shared with untagged runs, unless it has this tag itself.
training() {
    local number=$1 name=$2 text_dir=$3 config=$2_config overrides=$2_args
    shift 3
    folder=$expdir/${name}_$corpus_name
    local tagged_lm=0
    [[ ! -d $expdir/lm_${corpus_name}_$tag ]] || tagged_lm=1
    if ((number >= stage || (number == last_training && stage > 8 && ! tagged_lm))) || [[ -d ${folder}_$tag ]]; then
        folder+=${tag:+_$tag}
    fi
    begin "$number" "training $folder; see its train.log" || return 0
    local command=(stpt train "$folder" --config "${!config}" "--set=${!overrides} ${seed:+seed=$seed}"
        --audio "$audio" --text "$text_dir" --train "${train[@]}" --valid "${valid[@]}"
        --unlabelled "${unlabelled[@]}" --text_only "${text_only[@]}" --init "${starts[@]}"
        --ngpu "$ngpu" --nproc "$nproc" --num_nodes "$num_nodes" "$@")
    if worth_checking; then
        "${command[@]}" --check
    fi
    submit "$cuda_cmd" --gpu "$ngpu" --num_nodes "$num_nodes" --resumable true \
        "$folder/train.log" "${command[@]}"
}

decode() {
    local system=$1 out=$2
    shift 2
    sharded "$decode_cmd --gpu $inference_gpus" "$inference_nj" "$out/log/decode" \
        stpt decode "$system" "$@" --out "$out" --device "$inference_device" "${decoding[@]}"
}

# A mistake in a late stage's settings should not wait for the early stages.
for step in 5:bitext 5:text 6:pretrain 7:finetune 8:lm; do
    config=${step#*:}_config overrides=${step#*:}_args
    if wanted "${step%:*}" && [[ -n ${!config} ]]; then
        stpt check-config train --config "${!config}" "--set=${!overrides}" >/dev/null
    fi
done
if wanted 9; then
    stpt check-config decode "${decoding[@]}" >/dev/null
fi

if wanted 11 && [[ $init_model -ef $packed ]]; then
    die "stage 11 would replace --init_model $init_model; add --tag NAME"
fi

export STPT_DRY_RUN=$dry_run STPT_CHAIN=
if $chain; then
    [[ $cmd_backend == slurm ]] || die "--chain needs cmd_backend=slurm in cmd.sh"
    STPT_CHAIN=$expdir/chain.$$.jobs
    $dry_run || mkdir -p "$expdir"
fi

if begin 1 "corpus to data directories"; then
    read -ra options <<<"$local_data_opts"
    light env src_lang="$src_lang" tgt_lang="$tgt_lang" nj="$nj" \
        sets="${labelled[*]} ${test[*]} ${text_test[*]}" \
        held_out="${valid[*]} ${test[*]} ${text_test[*]}" \
        unlabelled_sets="${unlabelled[*]}" text_only_sets="${text_only[*]}" \
        bash local/data.sh "${options[@]}"
fi

if [[ $feats_type != none ]] && begin 2 "check and index audio"; then
    spoken=("${labelled[@]}" "${test[@]}" "${unlabelled[@]}")
    if worth_checking; then
        stpt data check "${spoken[@]/#/data/}" --quick
    fi
    sharded "$train_cmd" "$nj" "$audio/log/index" \
        stpt prepare audio "${spoken[@]/#/data/}" --audio "$audio" --feats_type "$feats_type"
fi

if begin 3 "subwords and phonemes"; then
    prepare_text "$text" "$nbpe" "${languages[@]}"
    if [[ $pretrain_text != "$text" && -n $pretrain_config ]]; then
        prepare_text "$pretrain_text" "$asr_nbpe" "$src_lang"
    fi
fi

if [[ $aligner != none ]] && begin 4 "forced alignment"; then
    if [[ $aligner == mfa && -z $mfa_model ]]; then
        submit "$train_cmd" --num-threads "$nj" "$text/log/mfa.log" stpt prepare mfa \
            "${train[@]/#/data/}" --audio "$audio" --text "$text" --nj "$nj" \
            ${mfa_config:+--mfa_config "$mfa_config"}
    fi
    sharded "$train_cmd" "$nj" "$text/log/align" stpt align "${aligned[@]/#/data/}" \
        --audio "$audio" --text "$text" --aligner "$aligner" --min_coverage "$min_coverage" \
        --frame_shift "$frame_shift" ${mfa_model:+--mfa_model "$mfa_model"} \
        ${alignments:+--alignments "$alignments"}
fi

report=
starts=(${init_model:+"$init_model"}) # the models that the next stage starts from
final=$init_model
systems=()
text_model=
analysed=()

for name in bitext text; do
    config=${name}_config
    if [[ -n ${!config} ]]; then
        training 5 "$name" "$text"
        starts=("$folder") final=$folder text_model=$folder
    fi
done

if [[ -n $pretrain_config && $method == stemm ]]; then
    # The acoustic encoder is pre-trained by itself, and joins the text model in stage 7.
    training 6 pretrain "$text" --init
    starts+=("$folder")
elif [[ -n $pretrain_config ]]; then
    training 6 pretrain "$pretrain_text"
    starts=("$folder") final=$folder
    ! $analyze || analysed+=("$folder")
    # The s2t method's recogniser is a system in its own right.
    [[ $method != s2t || -z $finetune_config ]] || systems+=("$folder")
fi

if [[ -n $finetune_config ]]; then
    training 7 finetune "$text" --train "${finetune[@]}"
    final=$folder
    ! $analyze || analysed+=("$folder")
fi
# A model that was only given, not trained, is decoded into a folder of its own.
home=$final
[[ $final != "$init_model" ]] || home=$expdir/given_$(basename "$final")

lm=
if [[ -n $lm_config ]]; then
    training 8 lm "$text" --init
    lm=$folder
fi

speech=("${test[@]/#/data/}" --audio "$audio")
decodings=()
((${#text_test[@]} == 0)) || decodings+=("$text_model/${inference_tag}_text")
if ((${#test[@]})); then
    decodings+=("${systems[@]/%//$inference_tag}" "$home/$inference_tag")
    decodings+=(${lm:+"$home/${inference_tag}_lm"})
fi

if begin 9 "average and decode"; then
    [[ -n $final ]] || die "there is nothing to decode; give --finetune_config"
    if ((${#text_test[@]})); then
        light stpt average "$text_model"
        decode "$text_model" "${decodings[0]}" "${text_test[@]/#/data/}" --text "$text"
    fi
    if ((${#test[@]})); then
        for system in "${systems[@]}"; do
            light stpt average "$system"
            decode "$system" "$system/$inference_tag" "${speech[@]}"
        done
        [[ $final == "$init_model" ]] || light stpt average "$final"
        decode "$final" "$home/$inference_tag" "${speech[@]}"
        [[ -z $lm ]] || decode "$final" "$home/${inference_tag}_lm" "${speech[@]}" --lm "$lm"
    fi
fi

if begin 10 "score"; then
    options=(--dump "$dumpdir" --examples "$examples")
    for experiment in "${analysed[@]}"; do
        submit "$decode_cmd --gpu $inference_gpus" "$experiment/analyze.log" \
            stpt analyze "$experiment" --device "$inference_device"
    done
    $normalise_wer || options+=(--as_written)
    report=$(light stpt report "$expdir" "${decodings[@]}" "${options[@]}")
fi

if begin 11 "pack"; then
    light stpt pack "$final" "$packed" "${decoding[@]}" ${lm:+--lm "$lm"}
fi

[[ -z $report ]] || printf '\n%s\n' "$report"
[[ ! -s $STPT_CHAIN ]] || echo "To cancel the chain: scancel $(xargs <"$STPT_CHAIN")"
