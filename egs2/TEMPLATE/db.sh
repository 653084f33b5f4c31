# shellcheck shell=bash
# The folder of each corpus. Fill one in here, or set it in the environment.

export AN4=${AN4:-}
