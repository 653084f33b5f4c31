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

# shellcheck disable=SC2034,SC2154 # Options are read by name, and the plan sets variables.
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
print_plan=false    # print the sets, folders and models of every stage as JSON, and stop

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
require_transcripts=true # false passes over s2t's recogniser if --train_set has none

# Text and alignment
method=stpt        # stpt, stemm, s2t, or a plugin's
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

# Which sets, folders and models each stage works on is `stpt plan`'s to say: see stpt/pipeline.
given=("cmd_backend=$cmd_backend")
for name in $(option_names); do
    given+=("$name=${!name}")
done
! $print_plan || exec stpt plan --json "${given[@]}"

plan() {
    local variables
    variables=$(stpt plan "${given[@]}")
    eval "$variables"
    export STPT_PLUGINS="${STPT_PLUGINS:-} ${plugins[*]}"
}

begin() {
    [[ " ${stages[*]} " == *" $1 "* ]] && echo "$(date +%T) Stage $1: $2"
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

# Runs a short command on this machine; or as a job, in a chain or a dry run.
run_here() {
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
    run_here "$@" --nj "$count"
}

# A local job makes its checks at once, but a queued one might wait hours to make them. In a chain,
# the inputs of later jobs do not exist yet.
check_before_queueing() {
    [[ $cmd_backend == local || $dry_run == true || -s $STPT_CHAIN ]] || "$@"
}

set -f +u # No globbing of set names; and macOS's bash takes an empty array for an unset one.
plan
decoding=(${inference_config:+--config "$inference_config"} "--set=$inference_args")
inference_gpus=0 inference_device=cpu
! $gpu_inference || inference_gpus=1 inference_device=cuda
export STPT_DRY_RUN=$dry_run STPT_CHAIN=
if $chain; then
    STPT_CHAIN=$expdir/chain.$$.jobs
    $dry_run || mkdir -p "$expdir"
fi

if begin 1 "corpus to data directories"; then
    read -ra options <<<"$local_data_opts"
    command=(env src_lang="$src_lang" tgt_lang="$tgt_lang" nj="$nj" sets="${labelled[*]}"
        held_out="${held_out[*]}" unlabelled_sets="${unlabelled[*]}"
        text_only_sets="${text_only[*]}" bash local/data.sh "${options[@]}")
    if $is_provisional && ! $dry_run; then
        "${command[@]}"
        plan
    else
        run_here "${command[@]}"
    fi
fi

if ((${#spoken[@]})) && begin 2 "check and index audio"; then
    check_before_queueing stpt data check "${spoken[@]/#/data/}" --quick
    sharded "$train_cmd" "$nj" "$audio/log/index" \
        stpt prepare audio "${spoken[@]/#/data/}" --audio "$audio" --feats_type "$feats_type"
fi

if begin 3 "subwords and phonemes"; then
    for step in "${tokenisings[@]}"; do
        eval "$step"
        submit "$train_cmd" "$step_folder/log/vocabulary.log" \
            stpt prepare vocabulary "${step_learnt_from[@]/#/data/}" --text "$step_folder" \
            --src_lang "$src_lang" --tgt_lang "${step_languages[@]}" --source "$step_source" \
            --token_type "$step_token_type" --nbpe "$step_size" ${lexicon:+--lexicon "$lexicon"} \
            ${step_from_model:+--from_model "$step_from_model"}
        sharded "$train_cmd" "$nj" "$step_folder/log/tokens" \
            stpt prepare tokens "${step_sets[@]/#/data/}" --text "$step_folder"
    done
fi

if ((${#aligned[@]})) && begin 4 "forced alignment"; then
    if [[ $aligner == mfa && -z $mfa_model ]]; then
        submit "$train_cmd" --num-threads "$nj" "$text/log/mfa.log" stpt prepare mfa \
            "${aligner_sets[@]/#/data/}" --audio "$audio" --text "$text" --nj "$nj" \
            ${mfa_config:+--mfa_config "$mfa_config"}
    fi
    sharded "$train_cmd" "$nj" "$text/log/align" stpt align "${aligned[@]/#/data/}" \
        --audio "$audio" --text "$text" --aligner "$aligner" --min_coverage "$min_coverage" \
        --frame_shift "$frame_shift" ${mfa_model:+--mfa_model "$mfa_model"} \
        ${alignments:+--alignments "$alignments"}
fi

for step in "${trainings[@]}"; do # Stages 5 to 8
    eval "$step"
    begin "$step_number" "training $step_folder; see its train.log" || continue
    command=(stpt train "$step_folder" --config "$step_config" "--set=$step_overrides"
        --audio "$audio" --text "$step_text" --train "${step_train[@]}" --valid "${valid[@]}"
        --unlabelled "${unlabelled[@]}" --text_only "${text_only[@]}" --init "${step_init[@]}"
        --ngpu "$ngpu" --nproc "$nproc" --num_nodes "$num_nodes")
    check_before_queueing "${command[@]}" --check
    submit "$cuda_cmd" --gpu "$ngpu" --num_nodes "$num_nodes" --resumable true \
        "$step_folder/train.log" "${command[@]}"
done

if begin 9 "average and decode"; then
    for step in "${decodings[@]}"; do
        eval "$step"
        ! $step_is_experiment || run_here stpt average "$step_model"
        sharded "$decode_cmd --gpu $inference_gpus" "$inference_nj" "$step_out/log/decode" \
            stpt decode "$step_model" "${step_sets[@]/#/data/}" "--$step_input" "$step_dump" \
            --out "$step_out" --device "$inference_device" ${step_lm:+--lm "$step_lm"} \
            "${decoding[@]}"
    done
fi

report=
if begin 10 "score"; then
    for experiment in "${analysed[@]}"; do
        submit "$decode_cmd --gpu $inference_gpus" "$experiment/analyze.log" \
            stpt analyze "$experiment" --device "$inference_device"
    done
    options=(--dump "$dumpdir" --examples "$examples")
    $normalise_wer || options+=(--as_written)
    report=$(run_here stpt report "$expdir" "${scored[@]}" "${options[@]}")
fi

if begin 11 "pack"; then
    run_here stpt pack "$final" "$packed" "${decoding[@]}" ${lm:+--lm "$lm"}
fi

[[ -z $report ]] || printf '\n%s\n' "$report"
[[ ! -s $STPT_CHAIN ]] || echo "To cancel the chain: scancel $(xargs <"$STPT_CHAIN")"
