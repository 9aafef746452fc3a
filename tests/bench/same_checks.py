"""Thirty read-only checks that a sandbox node passes, each written for NHC and for Rollcall."""
import re
from pathlib import Path

from harness import CONFIG, Cluster, wait_for

SITE_CHECKS = ("mounts", "files", "services", "links", "hardware")


def hardware() -> tuple[list[str], str]:
    sizes = dict(re.findall(r"(\w+): +(\d+) kB", Path("/proc/meminfo").read_text()))
    memory, swap = sizes["MemTotal"], sizes["SwapTotal"]
    cpus = [(topology.joinpath("physical_package_id").read_text(),
             topology.joinpath("thread_siblings_list").read_text())
            for topology in Path("/sys/devices/system/cpu").glob("cpu[0-9]*/topology")]
    sockets, cores = len({socket for socket, _ in cpus}), len(set(cpus))
    return ([f"check_hw_cpuinfo {sockets} {cores} {len(cpus)}",
             f"check_hw_physmem {memory}kB {memory}kB 5%", f"check_hw_swap {swap}kB {swap}kB 5%",
             "check_hw_mem_free 1MB", "check_ps_loadavg 10000"],
            f"hardware all {{\nsockets = {sockets}\ncores = {cores}\ncpus = {len(cpus)}\n"
            f"memory = {memory}K\nswap = {swap}K\nfree_min = 1M\nload_max = 10000\n}}")


def pairs() -> list[tuple[list[str], str]]:
    """NHC's lines, and the block that says the same."""
    return [
        *(([f"check_fs_mount_rw -f {path}", f"check_fs_free {path} 1MB",
            f"check_fs_used {path} 99%", f"check_fs_ifree {path} 100"],
           f"mount {path} {{\nfree_min = 1%\ninodes_min = 100\n}}")
          for path in ("/", "/dev/shm", "/dev")),
        *(([f"check_fs_mount_rw -t {kind} -f {path}"], f"mount {path} {{ type = {kind} }}")
          for path, kind in (("/proc", "proc"), ("/dev/pts", "devpts"))),
        *(([f"check_file_test -f -s {path}"], f"file {path} {{\ntype = file\nsize_min = 1B\n}}")
          for path in ("/etc/passwd", "/etc/group", "/etc/hosts")),
        *(([f"check_file_test -c {path}"], f"file {path} {{ type = char-device }}")
          for path in ("/dev/null", "/dev/zero")),
        (["check_file_test -d -k /tmp"], "file /tmp {\ntype = folder\nmode = 1777\n}"),
        (["check_file_test -O /etc/shadow"], "file /etc/shadow { owner = root }"),
        *(([f"check_ps_service -u root {name}"], f"service {name} {{ }}")
          for name in ("slurmd", "rollcalld")),
        *(([f"check_hw_eth {name}"], f"link {name} {{ }}") for name in ("lo", "eth0")),
        hardware()]


def nhc_lines() -> list[str]:
    return [f"* || {line}\n" for lines, _ in pairs() for line in lines]


def blocks() -> str:
    return "".join(f"{block}\n" for _, block in pairs())


def see_that_they_pass(cluster: Cluster) -> None:
    for node in cluster.nodes:
        wait_for(lambda: {check["name"]: check["status"]
                          for check in cluster.rollcall("node", node)["checks"]
                          if check["name"] in SITE_CHECKS}, dict.fromkeys(SITE_CHECKS, "ok"))


def give_to_daemons(cluster: Cluster) -> None:
    CONFIG.write_text(CONFIG.read_text() + blocks())
    for node in cluster.nodes:
        cluster.kill(node, "HUP")
    see_that_they_pass(cluster)
