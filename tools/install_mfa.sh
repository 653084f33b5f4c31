#!/usr/bin/env bash
# Usage: tools/install_mfa.sh [FOLDER]
# Installs the Montreal Forced Aligner from conda-forge into an environment of its own.
# stpt finds it in tools/mfa, the default; for another FOLDER, set STPT_MFA to it.

set -euo pipefail
folder=${1:-$(cd "$(dirname "$0")" && pwd)/mfa}

if [[ -x $folder/bin/mfa ]]; then
    echo "MFA is already in $folder"
    exit
fi
for manager in micromamba mamba conda; do
    if command -v "$manager" >/dev/null; then
        exec "$manager" create -y -q -p "$folder" --override-channels -c conda-forge \
            'montreal-forced-aligner>=3'
    fi
done
echo "stpt: error: MFA comes from conda-forge; install micromamba, mamba or conda first" >&2
exit 1
