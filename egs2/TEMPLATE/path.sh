# shellcheck shell=bash
# Where the toolkit is. `stpt recipe new` writes its own version of this file.
STPT_ROOT=$(cd ../../.. && pwd)
export STPT_ROOT
export PATH=$STPT_ROOT/tools/venv/bin:$PATH
