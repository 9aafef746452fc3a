# shellcheck shell=bash
# The packages that the scripts need, by their names in Debian and Ubuntu. Load common.sh first.

# shellcheck disable=SC2034 # the lists are for the scripts that load this file
{
    build_packages=(gcc libc6-dev meson ninja-build pkg-config libslurm-dev libmunge-dev libssl-dev
        libhwloc-dev libcurl4-openssl-dev libjson-c-dev libsqlite3-dev libmicrohttpd-dev
        libevent-dev libconfuse-dev libelf-dev libdw-dev libjemalloc-dev scdoc)
    sandbox_packages=(slurmd slurmctld slurm-client munge iproute2)
    mpi_packages=(openmpi-bin libopenmpi-dev mpich libmpich-dev libpmix-dev gfortran g++)
    bench_packages=(python3 strace elfutils hpcc libfuse3-dev procps sqlite3)
    exporter_packages=(prometheus-node-exporter)
    fuzz_packages=(clang libclang-rt-dev)
    test_packages=(clang-format clang-tidy shellcheck flake8 mypy python3-pytest libcmocka-dev nftables
        hwloc-nox openssl numactl fuse3 curl python3-mpi4py groff-base systemd
        faketime prometheus python3-jsonschema python3-yaml openapi-specification
        chromium chromium-driver python3-selenium)
}

# A package that another one provides counts: pkgconf is pkg-config, and hwloc is hwloc-nox.
missing_packages() {
    local package present
    # shellcheck disable=SC2016 # dpkg's variables
    present=$(dpkg-query --show --showformat '${db:Status-Status} ${Package} ${Provides} \n' |
        grep '^installed ' | tr ',\n' '  ')
    for package; do
        [[ $present == *" $package "* ]] || echo "$package"
    done
}

# Debian starts a daemon as soon as it is installed, unless policy-rc.d forbids that, and enables it
# for the next boot. The sandbox runs its own, so neither is wanted.
apt_install_without_daemons() (
    local policy=/usr/sbin/policy-rc.d package
    if [[ ! -e $policy ]]; then
        trap 'rm -f /usr/sbin/policy-rc.d' EXIT
        printf '#!/bin/sh\nexit 101\n' >"$policy"
        chmod 755 "$policy"
    fi
    export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
    local apt=(apt-get --quiet --yes -o DPkg::Lock::Timeout=300)
    # One dead repository fails the update; the install will tell whether it mattered.
    quietly "${apt[@]}" update || true
    quietly "${apt[@]}" install --no-install-recommends --no-remove "$@" </dev/null || exit
    for package; do
        case $package in
        slurmd | slurmctld | munge | prometheus | prometheus-node-exporter)
            systemctl disable "$package" &>/dev/null || true
            ;;
        esac
    done
)

install_packages() {
    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        [[ ${ROLLCALL_HAVE_PACKAGES:-} ]] && return
        say "packages are installed for you only on Debian and Ubuntu, where these are needed:"
        echo "$*" | fold -s -w 90 | sed 's/^/    /' >&2
        die "install their equivalents, and run this again with ROLLCALL_HAVE_PACKAGES=1"
    fi
    local missing
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || die "these packages are missing, and it takes root to install them: ${missing[*]}"
    say "installing ${missing[*]}"
    apt_install_without_daemons "${missing[@]}" || die "apt-get could not install them"
}
