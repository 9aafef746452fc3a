# shellcheck shell=bash
# shellcheck disable=SC2154,SC2034 # it shares its variables with scripts/sandbox
# Starting and finding a daemon on one of the sandbox's hosts.

# Whatever outlives this script must hold none of the caller's pipes or locks, nor its environment.
shed_inheritance() {
    local fd
    for fd in "/proc/$BASHPID/fd/"*; do
        fd=${fd##*/}
        ((fd <= 2)) || exec {fd}>&-
    done
    # MPI registers memory with the fabric, and jobs inherit their limit from slurmd.
    ulimit -l unlimited 2>/dev/null || ulimit -l "$(ulimit -H -l)"
    cd /
}
detached=(setsid --fork env --default-signal --ignore-environment
    "PATH=$own_path:/usr/sbin:/usr/bin:/sbin:/bin"
    ${SANITIZER_REPORTS:+"ASAN_OPTIONS=$ASAN_OPTIONS" "UBSAN_OPTIONS=$UBSAN_OPTIONS"})

has_slurm_conf() {
    [[ $1 == head || ! -e $home/configless ]]
}

# spawn HOST LOG CMD...: the pid goes in the host's /run, under the program's name.
spawn() (
    shed_inheritance
    ! has_slurm_conf "$1" || detached+=("SLURM_CONF=$home/etc/slurm.conf")
    [[ $2 != rollcalld-* ]] || detached+=("LD_LIBRARY_PATH=$home/nvml")
    # shellcheck disable=SC2016
    host_exec "$1" "${detached[@]}" sh -c 'echo $$ >"/run/${1##*/}.pid" && exec "$@"' sh "${@:3}" \
        </dev/null &>>"$home/log/$2.log"
)

# daemon_pid HOST PROGRAM
daemon_pid() {
    local init pid name
    init=$(host_pid "$1") &&
        { read -r pid <"/proc/$init/root/run/$2.pid" &&
            read -r name <"/proc/$init/root/proc/$pid/comm"; } 2>/dev/null &&
        [[ $name == "$2" || $name == sh ]] && echo "$pid"
}

daemon_has_died() {
    [[ -s /proc/$(host_pid "$1")/root/run/$2.pid ]] && ! daemon_pid "$@" >/dev/null
}

# Sets $host, $program, $log and the command $starter from NODE|hub|slurmctld|munged.
choose_daemon() {
    (($# == 1)) || wrong_call "name one node, or hub, slurmctld or munged"
    if [[ $1 == slurmctld || $1 == munged ]]; then
        need_host head
        host=head program=$1 log=${1/slurmctld/slurmctld-stderr} starter=(slurmctld -D)
        # Head's /run holds the pid file. --force, since munged distrusts a socket outside /run/munge.
        [[ $1 != munged ]] || starter=(munged --foreground --force --num-threads=4
            "--key-file=$home/munge/key" "--socket=$home/munge/socket"
            --pid-file=/run/munged.own-pid --seed-file=/run/munged.seed)
        return
    fi
    need_host "${1/#hub/head}"
    [[ $1 != head ]] || wrong_call "head has no rollcalld; did you mean hub?"
    [[ -d $prefix ]] || die "this sandbox is bare: it has no Rollcall"
    host=$1 program=rollcalld log=rollcalld-$1
    [[ $1 != hub ]] || host=head program=rollcall-hub log=rollcall-hub
    starter=("$prefix/sbin/$program")
}

daemon_listens() {
    daemon_has_died "$host" "$program" && fail_with_log "$log" "$program has ended on $host"
    [[ $(host_run "$host" ss --listening --processes --tcp --unix) == *"\"$program\""* ]]
}

fail_with_log() {
    tail -n 15 "$home/log/$1.log" >&2
    die "$2"
}
