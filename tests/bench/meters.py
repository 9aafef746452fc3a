"""Reads what a process on a sandbox node uses, from outside the sandbox."""
import ctypes
import os
import platform
import re
import struct
from pathlib import Path

from harness import HOME, Cluster, wait_for

EXPORTER = "prometheus-node-exporter"
PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
SCRAPE = ("/usr/bin/python3 -c \"import urllib.request as r\n"
          "for _ in range({}): r.build_opener(r.ProxyHandler({{}}))"
          ".open('http://127.0.0.1:9100/metrics').read()\"")


def pids_on(node: str, program: str) -> list[int]:
    """The processes of that name on the node, as this machine numbers them."""
    init = (HOME / "hosts" / node).read_text().split()[0]
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if ((process / "comm").read_text().strip() == program[:15]
                    and os.readlink(process / "ns/pid") == os.readlink(f"/proc/{init}/ns/pid")):
                found.append(int(process.name))
        except OSError:
            continue
    return found


def daemon_on(node: str) -> list[int]:
    """rollcalld, and the child that answers its probes."""
    found = pids_on(node, "rollcalld")
    assert found, f"rollcalld does not run on {node}"
    return found + pids_on(node, "rollcall-probe")


class CpuMeter:
    """The CPU time of processes and of all that they start from now on. /proc gives children's
    time only in hundredths of a second, so this uses the kernel's task clock."""

    def __init__(self, pids: list[int]):
        software, size, task_clock, inherit = 1, 128, 1, 2
        request = struct.pack("IIQ24xQ", software, size, task_clock, inherit).ljust(size, b"\0")
        libc = ctypes.CDLL(None, use_errno=True)
        self.counters = [
            libc.syscall(PERF_EVENT_OPEN[platform.machine()], request, int(thread), -1, -1, 0)
            for pid in pids for thread in os.listdir(f"/proc/{pid}/task")]
        assert min(self.counters) >= 0, f"perf_event_open: {os.strerror(ctypes.get_errno())}"

    def stop(self) -> float:
        """In milliseconds."""
        total = sum(struct.unpack("Q", os.read(counter, 8))[0] for counter in self.counters)
        for counter in self.counters:
            os.close(counter)
        return total / 1e6


def memory_of(pid: int) -> dict[str, float]:
    """In MB."""
    lines = re.findall(r"(\w+): +(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text())
    return {name: int(size) / 1024 for name, size in lines}


def wakeups_of(pids: list[int]) -> int:
    return sum(int(re.findall(r"\nvoluntary_ctxt_switches:\s+(\d+)", status.read_text())[0])
               for pid in pids for status in Path(f"/proc/{pid}/task").glob("*/status"))


def add_processes(cluster: Cluster, node: str, count: int) -> None:
    cluster.on(node, f"for i in $(seq {count}); do sleep 3600 & done >/dev/null 2>&1 </dev/null")


def scrape(cluster: Cluster, node: str, times: int) -> None:
    cluster.on(node, SCRAPE.format(times))


def start_exporter(cluster: Cluster, node: str) -> list[int]:
    """On the node's own loopback, and warmed up. It ends with the sandbox."""
    cluster.on(node, f"{EXPORTER} --web.listen-address=127.0.0.1:9100 >/dev/null 2>&1 </dev/null &")
    wait_for(lambda: ":9100 " in cluster.on(node, "ss -ltn"))
    scrape(cluster, node, 5)
    return pids_on(node, EXPORTER)
