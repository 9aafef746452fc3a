# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/sandbox sets the variables
# The stages of the sandbox's boot. Each returns once its part works, or fails with a log.

boot_switch() {
    (
        shed_inheritance
        # shellcheck disable=SC2016
        exec "${detached[@]}" unshare --net --mount --uts --ipc --pid --fork --kill-child bash -ec '
            home=$1
            . "$2/scripts/lib/hosts.sh"
            ip link add switch type bridge
            ip link set switch up
            read -r -a stat </proc/self/stat
            become_init switch "${stat[@]}"' switch "$home" "$checkout" \
            </dev/null &>>"$home/log/boot.log"
    )
    within 10 host_is_up switch || fail_with_log boot "cannot make namespaces on this machine"
}

boot_hosts() {
    local index
    for index in "${!hosts[@]}"; do
        (
            shed_inheritance
            host_exec switch "${detached[@]}" unshare --net --mount --uts --ipc --pid --fork \
                bash "$checkout/scripts/lib/host-init" "$home" "$checkout" "${hosts[index]}" \
                "$index" "$nodes" </dev/null &>>"$home/log/boot.log"
        )
    done
    for host in "${hosts[@]}"; do
        within 30 host_is_up "$host" || fail_with_log boot "$host did not boot"
    done
}

start_munge() {
    mungekey --create --keyfile="$home/munge/key"
    command_start munged
    [[ $(slurm_release) == 22.05 ]] || start_munge_on_nodes
}

# In later releases of Slurm, the second node to show one munged a step's credential is refused.
start_munge_on_nodes() {
    local socket=/run/munge/munge.socket.2
    for host in "${hosts[@]:1}"; do
        rm "/proc/$(host_pid "$host")/root$socket"
        spawn "$host" munged munged --foreground --force --key-file="$home/munge/key" \
            --socket="$socket" --pid-file=/run/munged.own-pid --seed-file=/run/munged.seed
    done
    for host in "${hosts[@]:1}"; do
        within 10 test -S "/proc/$(host_pid "$host")/root$socket" ||
            fail_with_log munged "munged did not start on $host"
    done
}

slurmctld_listens() {
    daemon_has_died head slurmctld && fail_with_log slurmctld-stderr "slurmctld has ended"
    [[ $(host_run head ss --listening --processes --tcp) == *'"slurmctld"'* ]]
}

all_idle() {
    daemon_has_died n1 slurmd && fail_with_log slurmd-stderr "slurmd has ended on n1"
    (($(on_head sinfo --noheader --Node --format '%t %N' | sort -u | grep -c '^idle ') == nodes))
}

all_reporting() {
    daemon_has_died head rollcall-hub && fail_with_log rollcall-hub "the hub has ended"
    daemon_has_died n1 rollcalld && fail_with_log rollcalld-n1 "rollcalld has ended on n1"
    local health
    health=$(on_head rollcall status --json 2>/dev/null | grep -oE '"health": ?"[a-z]+"')
    # A --set can make a node unhealthy from the start; then it has reported, and that must do.
    (($(grep -cE '"(ok|warn|fail)"' <<<"$health") == nodes))
}

on_head() {
    host_run head env -i "SLURM_CONF=$home/etc/slurm.conf" "PATH=$own_path:$PATH" timeout 10 "$@"
}

start_slurm() {
    local options=()
    ! $configless || options=(--conf-server head)
    command_start slurmctld
    for host in "${hosts[@]:1}"; do
        spawn "$host" slurmd-stderr slurmd -D "${options[@]}"
    done
    within 60 all_idle || fail_with_log slurmd-stderr "not all nodes have become idle"
}

start_rollcall() {
    command_start hub
    for host in "${hosts[@]:1}"; do
        spawn "$host" "rollcalld-$host" "$prefix/sbin/rollcalld"
    done
    within 60 all_reporting && return
    on_head rollcall status >&2 || true
    fail_with_log rollcall-hub "not all nodes have reported to the hub"
}
