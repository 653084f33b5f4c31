#!/usr/bin/env bash
# Usage: ./run.sh --manifest TABLE_OR_FOLDER [--tgt_lang LANG] [--option value]...
#
# Trains on your own corpus. Choices are kept in corpus.options, so a later run needs none of them
# again. The paths under "Your corpus" start from the folder that you run this in; all others
# start from the recipe's.

# shellcheck disable=SC2034 # Some options are read by name.
set -euo pipefail

# Options
# Your corpus
manifest=         # a table or a folder, as for `stpt data import`
valid_manifest=   # the dev set; by default, it is held out from --manifest
test_manifest=    # the test set; likewise
unlabelled_audio= # a folder of speech without text
extra_text=       # text without speech: NAME for NAME.en and NAME.de, or a folder of such files
audio_root=       # where a table's audio paths start, if not in its own folder
src_lang=en       # the spoken language
tgt_lang=         # the language of the translations; leave it out for recognition
hours=10          # selects the configuration: 10 (for 1 to 10 hours), 100 or 1000
init_model=       # a packed model to train further, with its own architecture and vocabulary
local_data_opts=  # options for `stpt corpus own`, such as "--column translation=German"
# End of options

method=$1
shift
# shellcheck source=utils/options.sh
. "$STPT_ROOT/utils/options.sh"
remembered=()
if [[ -f corpus.options ]]; then
    while IFS= read -r line; do remembered+=("$line"); done <corpus.options
fi
set +u # macOS's bash takes an empty array for an unset one.
pass_on=true parse_options "${remembered[@]}" "$@"

stages=(bash "$STPT_ROOT/egs2/TEMPLATE/stages.sh" --method "$method")
[[ " ${passed_on[*]} " != *" --help "* ]] || exec "${stages[@]}" --help
[[ -n $manifest ]] || die "name your table of recordings with --manifest; see --help"
[[ -d conf/${hours}h ]] || die "--hours is $hours; choose 10, 100 or 1000"

for name in manifest valid_manifest test_manifest audio_root unlabelled_audio extra_text init_model; do
    # A model's name that is no folder is one on Hugging Face.
    if [[ ${!name} == [!/]* && ($name != init_model || -d $STPT_CALLER/${!name}) ]]; then
        printf -v "$name" %s "$STPT_CALLER/${!name}"
    fi
    export "${name?}"
done
[[ -e $manifest ]] || die "$manifest does not exist; correct --manifest"
printf -v further 'model=%q' "\"$init_model\""
if [[ -n $init_model ]]; then
    stpt check-config train --config conf/train_further.yaml "--set=$further" >/dev/null
fi
if [[ $(option_value dry_run false "$@")$(option_value print_plan false "$@") != *true* ]]; then
    for name in $(option_names); do
        printf -- '--%s=%s\n' "$name" "${!name}"
    done >corpus.options
fi

conf=conf/${hours}h
aligner=mfa
[[ $src_lang != en ]] || aligner=sphinx
stages+=(--src_lang "$src_lang" --tgt_lang "${tgt_lang:-$src_lang}" --aligner "$aligner"
    --local_data_opts "$local_data_opts" --nbpe $((hours > 10 ? 8000 : 1000))
    --asr_nbpe $((hours > 10 ? 5000 : 1000)) --inference_config conf/decode.yaml --examples 4
    --unlabelled_sets "${unlabelled_audio:+unlabelled train}"
    --text_only_sets "${extra_text:+text_only}" --finetune_config "$conf/train_finetune.yaml")

if [[ -n $init_model ]]; then
    stages+=(--init_model "$init_model" --init_vocabulary true --aligner none
        --finetune_config conf/train_further.yaml)
    overrides="$further $(option_value finetune_args "" "$@")"
    exec "${stages[@]}" "${passed_on[@]}" --finetune_args "$overrides"
fi

[[ ! -f $conf/train_text.yaml ]] || stages+=(--text_config "$conf/train_text.yaml")
if [[ $method == s2t && ${tgt_lang:-$src_lang} == "$src_lang" ]]; then
    stages+=(--finetune_config "$conf/train_pretrain.yaml") # The recogniser is all there is.
elif [[ -f $conf/train_pretrain.yaml ]]; then
    stages+=(--pretrain_config "$conf/train_pretrain.yaml" --require_transcripts false)
fi
exec "${stages[@]}" "${passed_on[@]}"
