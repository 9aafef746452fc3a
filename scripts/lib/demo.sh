# shellcheck shell=bash
# shellcheck disable=SC2154 # those files set the variables
# What the demos share: their output, their checks, and the life of their sandbox. Load common.sh
# and packages.sh first.

sandbox=$checkout/scripts/sandbox
bold='' plain=''
[[ ! -t 1 || ${NO_COLOR:-} ]] || bold=$'\e[1m' plain=$'\e[0m'

step() {
    printf '\n%s%s%s\n' "$bold" "$*" "$plain"
}

note() {
    printf '# %s\n' "$*"
}

# show LINE: types LINE on head, as an ordinary user, and keeps what it printed in $shown.
show() {
    printf '$ %s\n' "$1"
    shown=$("$sandbox" run --user nobody timeout 30 bash -c "$1" 2>&1 </dev/null) || true
    [[ -z $shown ]] || printf '%s\n' "$shown"
}

expect() {
    [[ $shown == *"$1"* ]] || die "that should have said \"$1\""
}

expect_only() {
    [[ $shown == "$1" ]] || die "that should have said only \"$1\""
}

clean_up() {
    trap '' INT TERM HUP PIPE
    "$sandbox" down
    rm -rf "$work"
}

# refuse_arguments ARGUMENT...
refuse_arguments() {
    (($#)) || return 0
    echo "Usage: sudo scripts/${0##*/}     (to look around for yourself, see scripts/sandbox --help)"
    [[ $1 == --help || $1 == -h ]] || exit 2
    exit
}

# prepare PACKAGE...: installs these and what the sandbox needs, builds, and makes the folder $work.
prepare() {
    need_root
    [[ -z ${SANDBOX_INSTALLED:-} ]] || build_packages=()
    install_packages "${build_packages[@]}" "${sandbox_packages[@]}" "$@"
    if "$sandbox" run true 2>/dev/null; then
        die "a sandbox is already up; end it first with: $sandbox down"
    fi
    [[ ${SANDBOX_INSTALLED:-} ]] || build "$(usual_build)" || die "the build failed"

    # With these traps a signal takes effect between commands, so nothing is booting at clean-up.
    work=$(mktemp -d /tmp/rollcall-demo.XXXXXX)
    trap clean_up EXIT
    trap 'exit 130' INT TERM HUP PIPE
    SECONDS=0
    chmod 755 "$work"
}

finish() {
    step "That took $SECONDS s. To try it yourself: sudo scripts/sandbox up"
}
