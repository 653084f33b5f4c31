# shellcheck shell=bash
# Command-line options for recipe scripts. A script declares them as `name=default  # help` lines
# between "# Options" and "# End of options", then calls `parse_options "$@"`.

die() {
    echo "stpt: error: $*" >&2
    exit 1
}

option_block() {
    sed -n '/^# Options$/,/^# End of options$/p' "$0" | sed '1d;$d'
}

option_names() {
    option_block | sed -n 's/^\([a-z_0-9]*\)=.*/\1/p'
}

# Shows each option with the value that it has now, so a recipe's choices appear as its defaults.
print_help() {
    local line name
    sed -n '2,/^$/s/^# \{0,1\}//p' "$0"
    echo
    while IFS= read -r line; do
        if [[ $line =~ ^([a-z_0-9]+)=[^#]*#\ (.*)$ ]]; then
            name=${BASH_REMATCH[1]}
            printf '  --%-19s %s%s\n' "$name" "${BASH_REMATCH[2]}" "${!name:+ [${!name}]}"
        else
            echo "${line#\# }"
        fi
    done < <(option_block)
}

suggest_option() {
    python3 -c '
import difflib, sys
for name in difflib.get_close_matches(sys.argv[1], sys.stdin.read().split(), n=1):
    print(f"did you mean --{name}? Or ", end="")' "$1"
}

# With pass_on=true, unknown options and --help are left in $passed_on for another script.
parse_options() {
    passed_on=()
    local name value declaration wants_help=false block
    block=$(option_block)
    while (($#)); do
        if [[ $1 == --help || $1 == -h ]]; then
            wants_help=true
            shift
            continue
        fi
        [[ $1 == --* ]] || die "'$1' is not an option; write --name value, and quote a list"
        name=${1%%=*}
        name=${name#--}
        name=${name//-/_}
        if [[ ! $name =~ ^[a-z_0-9]+$ ]] || ! declaration=$(grep -m1 "^$name=" <<<"$block"); then
            if ${pass_on:-false}; then
                [[ $1 == *=* || $# == 1 ]] || { passed_on+=("$1") && shift; }
                passed_on+=("$1") && shift
                continue
            fi
            die "unknown option ${1%%=*}; $(option_names | suggest_option "$name")see --help"
        fi
        if [[ $1 == *=* ]]; then
            value=${1#*=}
            shift
        else
            (($# > 1)) || die "$1 needs a value"
            value=$2
            shift 2
        fi
        # An option's default gives its type.
        if [[ $declaration =~ ^$name=(true|false)\  && ! $value =~ ^(true|false)$ ]]; then
            die "--$name takes true or false, not '$value'"
        elif [[ $declaration =~ ^$name=[0-9]+\  && ! $value =~ ^(0|[1-9][0-9]*)$ ]]; then
            die "--$name takes a whole number, not '$value'"
        fi
        printf -v "$name" %s "$value"
    done
    if $wants_help; then
        print_help
        ${pass_on:-false} || exit 0
        passed_on+=(--help)
    fi
}

# Stops with advice unless db.sh has set the named variable to a folder.
require_corpus() {
    [[ -n ${!1:-} ]] || die "$1 is not set; $2, then set $1 in db.sh to its folder"
    [[ -d ${!1} ]] || die "$1 is ${!1}, which is not a folder; correct it in db.sh"
}

# Prints the value that the arguments give an option, or its default: option_value NAME DEFAULT "$@"
option_value() {
    local name=$1 value=$2 flag
    shift 2
    while (($#)); do
        flag=${1%%=*}
        if [[ ${flag//-/_} == "__$name" ]]; then
            if [[ $1 == *=* ]]; then value=${1#*=}; else value=${2:-}; fi
        fi
        shift
    done
    echo "$value"
}
