# shellcheck shell=bash
# The folder of each corpus. Fill one in here, or set it in the environment.

export AN4=${AN4:-}
export COVOST2=${COVOST2:-}
export LIBRISPEECH=${LIBRISPEECH:-}
export MBOSHI=${MBOSHI:-}
export MULTI30K=${MULTI30K:-}
export MUST_C=${MUST_C:-}

# Libri-light: the folder that holds small, medium, large and librispeech_finetuning.
export LIBRILIGHT=${LIBRILIGHT:-}
# The folder that holds librispeech-lm-norm.txt.gz.
export LIBRISPEECH_LM=${LIBRISPEECH_LM:-}
# WMT or OPUS: a folder with en-de/NAME.en and en-de/NAME.de, plain or gzip, for each language.
export BITEXT=${BITEXT:-}
