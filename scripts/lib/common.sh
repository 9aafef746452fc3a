# shellcheck shell=bash
# What every script here needs: where the checkout is, how to complain, and how to build.

checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 1
}

wrong_call() {
    say "$@"
    say "see $0 --help"
    exit 2
}

need_root() {
    ((EUID == 0)) || die "this needs root, to make namespaces; try: sudo $0"
}

# quietly CMD...: shows the output only if CMD fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    printf '%s\n' "$output" >&2
    return 1
}

# within SECONDS CMD...: repeats CMD until it succeeds, or time is up.
within() {
    local deadline=$((SECONDS + $1))
    until "${@:2}"; do
        ((SECONDS <= deadline)) || return 1
        sleep 0.02
    done
}

# Under sudo, what we made in the checkout should still be its owner's to change and remove.
hand_back() {
    [[ -O $checkout || ! -e $1 ]] || chown -R --no-dereference --reference="$checkout" "$1"
}

# choose_slurm DIR: builds and sandboxes are for the Slurm in DIR; with "", for the machine's.
choose_slurm() {
    [[ -z $1 || -x $1/sbin/slurmd ]] || wrong_call "$1 is not a Slurm prefix: it has no sbin/slurmd"
    slurm_prefix=${1:+$(realpath "$1")}
}
choose_slurm "${SANDBOX_SLURM_PREFIX:-}"

# Such as 22.05.
slurm_release() {
    "${slurm_prefix:+$slurm_prefix/sbin/}slurmd" -V | grep -oE '[0-9]+\.[0-9]+' | head -n 1
}

# build_folder NAME: each Slurm has its own.
build_folder() {
    echo "$checkout/$1${slurm_prefix:+-slurm-$(slurm_release)}"
}

usual_build() {
    realpath -m "${ROLLCALL_BUILD:-$(build_folder build)}"
}

# configure DIR [MESON OPTION...]: the options count only if DIR is new.
configure() {
    [[ -f $1/build.ninja ]] ||
        quietly meson setup "$1" "$checkout" -Dslurm_prefix="$slurm_prefix" "${@:2}"
}

# build DIR [MESON OPTION...]
build() {
    local status=0
    [[ -f $1/build.ninja ]] || say "building in $1"
    configure "$@" && quietly ninja -C "$1" || status=1
    hand_back "$1"
    return "$status"
}
