#!/usr/bin/env bash
# Makes the sets that run.sh names: LibriSpeech's own; train-10h, train-1h, train-10min and
# librilight-SIZE from LIBRILIGHT; and lm-text from LIBRISPEECH_LM.
set -euo pipefail
. "$STPT_ROOT/utils/options.sh"
. "$STPT_ROOT/utils/corpora.sh"
. ./db.sh

for name in $(echo "${sets:?} ${unlabelled_sets:-}" | tr ' ' '\n' | sort -u); do
    case $name in
    librilight-*) ;;
    train-10h | train-1h | train-10min)
        require_corpus LIBRILIGHT "unpack Libri-light's librispeech_finetuning.tgz"
        stpt corpus librispeech "$LIBRILIGHT" "$name" "$@"
        ;;
    *)
        require_corpus LIBRISPEECH "unpack LibriSpeech from openslr.org/12"
        stpt corpus librispeech "$LIBRISPEECH" "$name" "$@"
        ;;
    esac
done

if [[ " ${text_only_sets:-} " == *" lm-text "* ]]; then
    require_corpus LIBRISPEECH_LM "download librispeech-lm-norm.txt.gz from openslr.org/11"
    prepare_text_only lm-text "$LIBRISPEECH_LM/librispeech-lm-norm.txt.gz" --lang en --lowercase
fi
prepare_librilight
