# shellcheck shell=bash
# The packages that the scripts need, by their names in Debian and Ubuntu. Load common.sh first.

# shellcheck disable=SC2034 # the lists are for the scripts that load this file
{
    build_packages=(gcc libc6-dev meson ninja-build pkg-config libslurm-dev libmunge-dev libssl-dev
        libhwloc-dev libcurl4-openssl-dev libjson-c-dev libsqlite3-dev libmicrohttpd-dev
        libgnutls28-dev
        libevent-dev libconfuse-dev libelf-dev libdw-dev libjemalloc-dev uthash-dev scdoc python3)
    sandbox_packages=(slurmd slurmctld slurm-client munge iproute2)
    mpi_packages=(openmpi-bin libopenmpi-dev mpich libmpich-dev libpmix-dev gfortran g++)
    bench_packages=(python3 strace elfutils libfuse3-dev procps sqlite3)
    exporter_packages=(prometheus-node-exporter)
    fuzz_packages=(clang libclang-rt-dev)
    test_packages=(clang-format clang-tidy shellcheck flake8 mypy python3-pytest libcmocka-dev nftables
        hwloc-nox openssl numactl fuse3 curl python3-mpi4py groff-base systemd musl-tools
        faketime prometheus python3-jsonschema python3-yaml openapi-specification
        chromium chromium-driver python3-selenium python3-torch libpython3-dev
        charliecloud-runtime busybox-static hpcc)
    stack_packages=(python3-numpy lammps gromacs quantum-espresso libhdf5-openmpi-dev
        libhdf5-mpich-dev)
    quick_environments=(nvml py-spy python3.{10,12,13,14,14t} openmpi5 apptainer glibc217)
    stack_environments=(openmpi5 openmpi5-{hdf5,lammps,gromacs,qe} mpich43 mpich43-{hdf5,lammps}
        pytorch python3.{11,13t})
}

# Environments from conda-forge, for the MPIs that Debian lacks. Each application has its own, so
# that CI downloads little and one package's pins do not constrain another's.
environments=/var/cache/rollcall-tests
declare -A environment_specs=(
    [openmpi5]='openmpi=5.0 mpi4py=4.1 numpy'
    [openmpi5-hdf5]='openmpi=5.0 hdf5=*=mpi_openmpi*'
    [openmpi5-lammps]='openmpi=5.0 lammps=*=cpu*mpi_openmpi*'
    [openmpi5-gromacs]='openmpi=5.0 gromacs=*=mpi_openmpi*'
    [openmpi5-qe]='openmpi=5.0 qe'
    [pytorch]='pytorch-cpu numpy'
    [nvml]='cuda-nvml-dev'
    [apptainer]='apptainer'
    [py-spy]='py-spy'
    [python3.10]='python=3.10'
    [python3.11]='python=3.11'
    [python3.12]='python=3.12'
    [python3.13]='python=3.13=*_cp313'
    [python3.14]='python=3.14=*_cp314 libpython'
    [python3.13t]='python=3.13=*_cp313t'
    [python3.14t]='python=3.14=*_cp314t'
    [glibc217]='sysroot_linux-64=2.17'
    [mpich43]='mpich=4.3 mpi4py=4.1 numpy'
    [mpich43-hdf5]='mpich=4.3 hdf5=*=mpi_mpich*'
    [mpich43-lammps]='mpich=4.3 lammps=*=cpu*mpi_mpich*'
)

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

# create_environment NAME SPEC...: readable by the users that the tests' jobs run as.
create_environment() (
    umask 022
    mkdir -p "$environments"
    rm -rf "${environments:?}/$1"
    MAMBA_ROOT_PREFIX=$environments/micromamba micromamba create --yes \
        --prefix "$environments/$1" --override-channels --channel conda-forge "${@:2}" </dev/null 2>&1
)

# install_environment NAME: leaves NAME.installed, or else NAME.skipped with the reason that the
# tests give. A missing micromamba or package is such a reason; any other error is a failure.
install_environment() {
    local prefix=$environments/$1 wanted=${environment_specs[$1]} specs output
    [[ -d $prefix && -f $prefix.installed && $(<"$prefix.installed") == "$wanted" ]] && return
    install -d -m 755 "$environments"
    rm -f "$prefix.installed" "$prefix.skipped"
    if ! command -v micromamba >/dev/null; then
        echo "micromamba is not on the PATH" >"$prefix.skipped"
        return
    fi
    say "installing $wanted from conda-forge, in $prefix"
    read -r -a specs <<<"$wanted"
    # A build for CUDA also runs without a GPU, but is large, so it is the second choice.
    if output=$(create_environment "$1" "${specs[@]}") || { [[ $output == *__cuda* ]] &&
        output=$(CONDA_OVERRIDE_CUDA=12.9 create_environment "$1" "${specs[@]}"); }; then
        echo "$wanted" >"$prefix.installed"
    elif [[ $output == *"Could not solve for environment specs"* ]]; then
        echo "conda-forge has no installable $wanted" >"$prefix.skipped"
    else
        printf '%s\n' "$output" >&2
        return 1
    fi
}

install_environments() {
    local name status=0
    for name; do
        install_environment "$name" || status=1
    done
    return "$status"
}
