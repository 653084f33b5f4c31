# shellcheck shell=bash
# How jobs are run. A runner takes: [--option value]... [JOB=1:N] LOG COMMAND...

cmd_backend=${cmd_backend:-local}

case $cmd_backend in
local)
    export train_cmd=run.py  # data preparation
    export cuda_cmd=run.py   # training
    export decode_cmd=run.py # decoding
    ;;
slurm)
    # conf/slurm.conf lists the options: --partition, --account, --mem, --time, --gpu_type...
    export train_cmd=${train_cmd:-"slurm.py --mem 16G"}
    export cuda_cmd=${cuda_cmd:-"slurm.py --mem 64G --num_threads 16"}
    export decode_cmd=${decode_cmd:-"slurm.py --mem 16G --num_threads 2"}
    ;;
*)
    echo "stpt: error: cmd.sh: cmd_backend is '$cmd_backend'; set it to local or slurm" >&2
    exit 1
    ;;
esac
