# shellcheck shell=bash
# How the sandbox's hosts are named, found and entered. The caller sets $home.
#
# The namespaces have no names and no mounts that pin them: each lives as long as its process 1.
# All are nested in those of the "switch", which holds the bridge, so that killing one
# process ends everything, whatever state it is in.
: "${home:?}"

# shellcheck disable=SC2034 # a file that only the sandbox's hosts have
inside_mark=/run/rollcall-sandbox

host_address() {
    printf '10.77.0.%d' $((100 + $1))
}

host_mac() {
    printf '02:77:00:00:00:%02x' "$1"
}

# become_init NAME STAT...: STAT is this process's line in the machine's /proc. A process that
# ignores SIGCHLD has its children reaped by the kernel.
become_init() {
    echo "$2 ${23}" >"$home/hosts/$1"
    exec env --ignore-signal=CHLD sleep infinity
}

# The machine's pid for the host's process 1. Its start time tells it from a later user of that pid.
host_pid() {
    local pid started stat
    { read -r pid started <"$home/hosts/$1" && read -r -a stat <"/proc/$pid/stat"; } 2>/dev/null &&
        [[ ${stat[21]} == "$started" && ${stat[2]} != Z ]] && echo "$pid"
}

host_is_up() {
    host_pid "$1" >/dev/null
}

# host_exec NAME CMD...: replaces this shell.
host_exec() {
    local pid
    pid=$(host_pid "$1") || exit
    exec nsenter --target "$pid" --net --mount --uts --ipc --pid -- "${@:2}"
}

host_run() {
    (host_exec "$@")
}
