#!/usr/bin/env bash
# Usage: tools/install.sh [EXTRAS]
# Installs stpt into tools/venv, creating it with any Python 3.12+ that this machine has.
# Set PYTHON to choose the interpreter.

set -euo pipefail
cd "$(dirname "$0")/.."
venv=tools/venv

is_suitable() {
    "$1" -c 'import sys, ensurepip, venv; sys.exit(sys.version_info < (3, 12))' 2>/dev/null
}

# Older versions first: they are the likeliest to have wheels of every dependency.
candidates() {
    local minor manager
    for minor in 12 13 14; do
        type -aP "python3.$minor" || true
        compgen -G "${PYENV_ROOT:-$HOME/.pyenv}/versions/3.$minor*/bin/python" || true
    done
    type -aP python3 python || true
    if command -v uv >/dev/null; then
        uv python find '>=3.12' 2>/dev/null || true
    fi
    for manager in conda mamba micromamba; do
        if command -v "$manager" >/dev/null; then
            "$manager" env list 2>/dev/null | sed -n 's|^[^/#]*\(/.*\)$|\1/bin/python|p' || true
        fi
    done
}

find_python() {
    local candidate
    while IFS= read -r candidate; do
        if is_suitable "$candidate"; then
            echo "$candidate"
            return
        fi
    done < <(candidates)
    return 1
}

# Needs no root, and changes nothing outside tools/.
fetch_python() {
    local manager
    if command -v uv >/dev/null && uv python install --install-dir tools/python --no-bin 3.12 >&2; then
        compgen -G "$PWD/tools/python/cpython-3.12*/bin/python3" | head -n 1
        return
    fi
    for manager in micromamba mamba conda; do
        if command -v "$manager" >/dev/null &&
            "$manager" create -y -q -p "$PWD/tools/python" --override-channels -c conda-forge python=3.12 >&2; then
            echo "$PWD/tools/python/bin/python"
            return
        fi
    done
    return 1
}

if ! is_suitable $venv/bin/python; then
    if ! python=${PYTHON:-$(find_python || fetch_python)} || ! is_suitable "$python"; then
        cat >&2 <<'MESSAGE'
stpt: error: Python 3.12 or later, with its venv module, was not found. Install one of these:
  Ubuntu 24.04, Debian 13:  sudo apt install python3-venv
  macOS:                    brew install python@3.12
  anywhere, without root:   pip install uv
Then run this again, or name the interpreter: PYTHON=/path/to/python3.12 make
MESSAGE
        exit 1
    fi
    echo "Creating $venv with $python"
    "$python" -m venv --clear $venv
fi
$venv/bin/python -m pip install --editable ".${1:+[$1]}"
