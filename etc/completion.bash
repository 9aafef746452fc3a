# shellcheck shell=bash
# Completion for rollcall. The commands and options come from its own help.

_rollcall_commands() {
    "$1" --help | sed -n '/^Examples/q; s/^  \([a-z][a-z-]*\)  *[^ ].*/\1/p'
}

# Options come from the usage line, and from help lines that start with one.
_rollcall_options() {
    echo --help
    sed -n '1p; s/^  \(\(-[a-z], \)\?--[a-z-]*\).*/\1/p' <<<"$1" | grep -oE -- '--[a-z][a-z-]*'
}

# A prompt must not hang while slurmctld is unreachable.
_rollcall_nodes() {
    timeout 2 sinfo --noheader --Node --format=%N 2>/dev/null
}

_rollcall_jobs() {
    local whose=(--me)
    ((EUID)) || whose=()
    timeout 2 squeue --noheader --states=all "${whose[@]}" --format=%A 2>/dev/null
}

_rollcall() {
    local program=${1/#\~/$HOME} typed=$2 before=$3 command='' word help usage words=''
    COMPREPLY=()
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ $word != -- ]] || return 0
        [[ $command || $word == -* || $word == help ]] || command=$word
    done

    if [[ -z $command && $typed == -* ]]; then
        words='--help --json --version'
    elif [[ -z $command ]]; then
        words=$(_rollcall_commands "$program")
    elif help=$("$program" help "$command" 2>/dev/null); then
        usage=${help%%$'\n'*}
        if [[ $typed == -* ]]; then
            words=$(_rollcall_options "$help")
        elif [[ $before == -w || $before == --nodelist ]]; then
            words=$(_rollcall_nodes)
        elif [[ $before == --* && $help =~ $before\ [A-Z] && $before != --json ]]; then
            return 0
        elif [[ $usage == *FIELD* ]]; then
            words=$(sed -n 's/^[A-Za-z]* fields: //p' <<<"$help")
        elif [[ $usage == *JOB* ]]; then
            words=$(_rollcall_jobs)
        elif [[ $usage =~ \]\ \[?(NODES|NAME) ]]; then
            words=$(_rollcall_nodes)
        fi
    fi
    while read -r word; do
        [[ -z $word || $word != "$typed"* ]] || COMPREPLY+=("$word")
    done < <(tr ' ' '\n' <<<"$words" | sort -u)
}

complete -o default -F _rollcall rollcall
