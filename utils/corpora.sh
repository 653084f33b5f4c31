# shellcheck shell=bash
# Steps that several recipes' local/data.sh share. They read the variables that stage 1 exports.

# prepare_text_only NAME SOURCE [OPTION]... leaves out the sentences of the dev and test sets.
prepare_text_only() {
    local name=$1 names
    shift
    read -ra names <<<"${held_out:?}"
    stpt corpus text "$@" --out "data/$name" --held_out "${names[@]/#/data/}"
}

# Makes each unlabelled set that is named librilight-SIZE.
prepare_librilight() {
    local name
    for name in ${unlabelled_sets:-}; do
        if [[ $name == librilight-* ]]; then
            require_corpus LIBRILIGHT "unpack Libri-light's ${name#*-}.tar"
            stpt corpus unlabelled "$LIBRILIGHT/${name#*-}" "data/$name" --nj "${nj:?}"
        fi
    done
}
