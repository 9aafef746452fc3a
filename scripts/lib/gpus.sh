# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/sandbox sets the variables
# Gives a sandbox node GPUs: PCI devices in its sysfs, and the file that drives the stand-in NVML.

root_of() {
    echo "/proc/$(host_pid "$1")/root/var/tmp/root"
}

build_stand_in_nvml() {
    local library=$home/nvml/libnvidia-ml.so.1
    [[ ! -e $library ]] || return 0
    gcc -shared -fPIC -o "$library.$$" "$checkout/tests/programs/nvml/stand_in.c"
    mv "$library.$$" "$library"
}

# rollcalld scans the bus when the driver's folder changes, so that folder goes first and comes last.
command_gpus() {
    [[ $# == 2 && $2 =~ ^([0-9]|1[0-6])$ ]] || wrong_call "gpus needs a node, and a count up to 16"
    need_host "$1"
    umask 022
    local root pci index address device
    root=$(root_of "$1")
    pci=$root/sys/bus/pci
    if [[ -d $pci/drivers/nvidia ]]; then
        mv "$pci/drivers/nvidia" "$pci/old"
        for device in "$pci"/old/*; do
            rm -rf "$pci/devices/${device##*/}"
        done
        rm -rf "$pci/old" "$root/nvml"
    fi
    (($2)) || return 0

    build_stand_in_nvml
    printf 'count %d\nnode %d\n' "$2" "${1//[a-z]/}" >"$root/nvml"
    mkdir -p "$pci"/{new,drivers}
    for ((index = 0; index < $2; index++)); do
        printf -v address '0000:%02x:00.0' $((0x18 + index))
        device=$pci/devices/$address
        mkdir -p "$device"
        echo 0x10de >"$device/vendor"
        echo 0x030200 >"$device/class"
        echo -1 >"$device/numa_node"
        ln -sfn ../../drivers/nvidia "$device/driver"
        ln -s "../../devices/$address" "$pci/new/"
    done
    mv "$pci/new" "$pci/drivers/nvidia"
}
