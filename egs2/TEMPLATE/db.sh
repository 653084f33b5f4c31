# shellcheck shell=bash
# The folder of each corpus. Fill one in here, or set it in the environment.

export AN4=${AN4:-}
export COVOST2=${COVOST2:-}
export LIBRISPEECH=${LIBRISPEECH:-}
export MUST_C=${MUST_C:-}
