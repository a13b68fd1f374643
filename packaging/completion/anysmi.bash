# shellcheck shell=bash
# Completion for bash. anysmi knows the candidates; without any, bash offers files.

_anysmi() {
    local line=${COMP_LINE:0:COMP_POINT} words candidate
    read -r -a words <<<"$line"
    [[ $line != *[[:space:]] ]] || words+=("")

    # Bash takes "=" for the end of a word, and replaces only what follows it.
    local kept=${words[-1]%"$2"}
    COMPREPLY=()
    while IFS=$'\t' read -r candidate _; do
        COMPREPLY+=("${candidate#"$kept"}")
    done < <("${1/#\~/$HOME}" --complete "${words[@]:1}" 2>/dev/null)
}

complete -o default -F _anysmi anysmi
