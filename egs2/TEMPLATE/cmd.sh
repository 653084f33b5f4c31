# shellcheck shell=bash
# How jobs are run. A runner takes: [--gpu N] [--mem M] [--time T] [JOB=1:N] LOG COMMAND...

cmd_backend=${cmd_backend:-local}

case $cmd_backend in
local)
    export train_cmd=run.py  # data preparation
    export cuda_cmd=run.py   # training
    export decode_cmd=run.py # decoding
    ;;
*)
    echo "stpt: error: cmd.sh: cmd_backend is '$cmd_backend'; set it to local" >&2
    exit 1
    ;;
esac
