# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/sandbox sets the variables
# What the sandbox's folder holds: the configs, a healthy node's files, and Rollcall itself.

# with_overrides LINE...: copies its input without the keys that the LINEs set, and adds the LINEs.
# Of several LINEs for one key the last counts, except where Slurm takes a key many times.
with_overrides() {
    { cat && printf '%s\n' "$@"; } | awk '
        NF {
            line[NR] = $0
            name = tolower($0)
            sub(/=.*/, "", name)
            gsub(/[ \t]/, "", name)
            key[NR] = name ~ /^(nodename|partitionname|nodeset|downnodes|include.*)$/ ? NR : name
            last[key[NR]] = NR
        }
        END { for (i = 1; i <= NR; i++) if (i in line && last[key[i]] == i) print line[i] }'
}

# With GresTypes=gpu, Slurm allocates four GPUs on each node. Their device files lead to /dev/null.
write_gres_config() {
    local file
    for file in "$home"/etc/gpu{0..3}; do ln -s /dev/null "$file"; done
    echo "Name=gpu File=$home/etc/gpu[0-3]" >"$home/etc/gres.conf"
}

write_slurm_config() {
    local gres=
    if [[ " ${slurm_lines[*]} " == *" GresTypes=gpu "* ]]; then
        gres=" Gres=gpu:4"
        write_gres_config
    fi
    if [[ $auth == slurm ]]; then
        slurm_lines=(AuthType=auth/slurm CredType=cred/slurm "${slurm_lines[@]}")
        (umask 077 && head --bytes=1024 /dev/urandom >"$home/etc/slurm.key")
    fi
    if $configless; then
        slurm_lines=(SlurmctldParameters=enable_configless "${slurm_lines[@]}")
        touch "$home/configless"
    fi
    with_overrides "${slurm_lines[@]}" >"$home/etc/slurm.conf" <<CONF
ClusterName=sandbox
SlurmctldHost=head
SlurmUser=root
StateSaveLocation=/var/tmp/slurmctld
SlurmdSpoolDir=/var/tmp/slurmd
SlurmctldPidFile=/run/slurmctld.own-pid
SlurmdPidFile=/run/slurmd.own-pid
SlurmctldLogFile=$home/log/slurmctld.log
SlurmdLogFile=$home/log/slurmd-%n.log
TmpFS=/var/tmp
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=50
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=n[1-$nodes] CPUs=2 Sockets=1 CoresPerSocket=2 ThreadsPerCore=1 RealMemory=16000$gres
PartitionName=all Nodes=ALL Default=YES
CONF
    # slurmd loads a cgroup plugin even when nothing uses it. Version 1's does nothing until it is
    # used, while version 2's makes a scope at once; "disabled" came with Slurm 24.05.
    local plugin=cgroup/v1
    printf '%s\n' "$(slurm_release)" 24.05 | sort --version-sort --check=quiet || plugin=disabled
    echo "CgroupPlugin=$plugin" >"$home/etc/cgroup.conf"
    # With fewer nodes than TreeWidth, Slurm 22.05's tree fence waits for no other node. A rank can
    # then get a message before MPI_Init has made it ready for one, and Open MPI crashes.
    echo "PMIxCollFence=ring" >"$home/etc/mpi.conf"
    if [[ " ${slurm_lines[*]} " == *"=job_container/tmpfs "* ]]; then
        printf '%s\n' AutoBasePath=true BasePath=/var/tmp/jobs >"$home/etc/job_container.conf"
    fi
    : >"$home/etc/plugstack.conf"
}

write_rollcall_config() {
    local config=$home/etc/rollcall.conf first last socket
    with_overrides "${settings[@]}" >"$config" <<CONF
hub = head
munge_socket = $home/munge/socket
root = /var/tmp/root
state_dir = /var/tmp/rollcall
drain = on
tracker = on
CONF
    for ((first = 1; module_size && first <= nodes; first += module_size)); do
        last=$((first + module_size - 1 < nodes ? first + module_size - 1 : nodes))
        echo "module m$((first / module_size + (module_size > 1))) { nodes = n[$first-$last] }"
    done >>"$config"
    quietly "$prefix/sbin/rollcall-hub" --config "$config" --check-config || exit 2

    socket=$(sed -n 's/^socket = / socket=/p' "$config")
    echo "optional $prefix/lib/rollcall/rollcall.so$socket" >"$home/etc/plugstack.conf"
    [[ -f $prefix/lib/rollcall/rollcall.so.$(slurm_release) ]] ||
        die "this Rollcall was not built for Slurm $(slurm_release)"
}

write_hosts_file() {
    local index
    echo "127.0.0.1 localhost"
    for index in "${!hosts[@]}"; do
        host_address "$index"
        echo " ${hosts[index]}"
    done
} >"$home/etc/hosts"

write_healthy_root() {
    local root=$home/healthy-root
    mkdir -p "$root"/{proc,sys/class,dev}
    : >"$root/dev/kmsg"
    printf '%-15s %8d kB\n' MemTotal: 16777216 MemFree: 14680064 MemAvailable: 15728640 \
        Buffers: 65536 Cached: 1048576 SwapTotal: 0 SwapFree: 0 Shmem: 16384 PageTables: 8192 \
        >"$root/proc/meminfo"
    cat >"$root/proc/bigphysarea" <<POOL
Big physical area, size 524288 kB
                       free list:             used list:
number of blocks:             1                      0
size of largest block:   524288 kB                   0 kB
total:                   524288 kB                   0 kB
POOL
}

# Rollcall finds its parts relative to each other, so any prefix that the build has will do.
install_rollcall() {
    if [[ $installed ]]; then
        ln -s "$installed" "$prefix"
        return
    fi
    local staged=$build_dir/staged plugin
    # meson takes a third of a boot to install, so its work is kept until there is news.
    if [[ ! -f $staged/done ]] ||
        [[ $(find "$build_dir/.ninja_log" "$checkout"/{docs,etc} -newer "$staged/done") ]]; then
        rm -rf "$staged"
        quietly meson install -C "$build_dir" --no-rebuild --destdir "$staged"
        touch "$staged/done"
        hand_back "$build_dir"
    fi
    plugin=$(find "$staged" -path '*/lib/rollcall/rollcall.so')
    cp -r "${plugin%/lib/rollcall/rollcall.so}" "$prefix"
}
