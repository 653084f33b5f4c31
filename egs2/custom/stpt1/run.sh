#!/usr/bin/env bash
set -euo pipefail
export STPT_CALLER=$PWD
cd "$(dirname "$0")"
. ./path.sh

exec bash "$STPT_ROOT/egs2/TEMPLATE/custom.sh" stpt "$@"
