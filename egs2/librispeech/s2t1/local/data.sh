#!/usr/bin/env bash
set -euo pipefail
. "$STPT_ROOT/utils/options.sh"
. ./db.sh

read -ra subsets <<<"${sets:?}"
require_corpus LIBRISPEECH "unpack LibriSpeech from openslr.org/12"
stpt corpus librispeech "$LIBRISPEECH" "${subsets[@]}" "$@"
