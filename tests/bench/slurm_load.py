"""What an idle hub's polls cost slurmctld, against three full dumps in each."""
import re
import time
from collections import Counter
from typing import Iterator

from figure import Figure
from harness import HOME, Cluster, Process, Stage

POLLS = 12  # a minute's, of which the last reads all that has changed
POLLS_PER_DUMP = 120  # every ten minutes the hub reads everything
CALLS = ("NODE_INFO", "PARTITION_INFO", "BUILD_INFO", "STATS_INFO")
HELPER = HOME / "prefix/libexec/rollcall/rollcall-slurm"

# Prints the bytes of the packets to and from slurmctld on the head node's loopback, from its
# message "ready" until its input ends.
COUNTER = """
import select, socket, struct, sys
SO_RCVBUFFORCE, SOL_PACKET, PACKET_STATISTICS, ETH_P_IP = 33, 263, 6, 0x800
tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ETH_P_IP))
tap.bind(("lo", ETH_P_IP))
tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 27)
print("ready", file=sys.stderr, flush=True)
total = payload = 0
while tap in select.select([tap, sys.stdin], [], [])[0]:
    packet = tap.recv(64)
    if packet[9] == socket.IPPROTO_TCP and 6817 in struct.unpack_from("!HH", packet, 20):
        size = struct.unpack_from("!H", packet, 2)[0]
        total += size
        payload += size - 20 - (packet[32] >> 4) * 4
assert not struct.unpack("II", tap.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))[1], "lost some"
print(total, payload)
"""


def count_bytes(cluster: Cluster) -> Process:
    return cluster.start("/usr/bin/python3", "-ISc", COUNTER).expect("ready")


def bytes_counted(counter: Process) -> list[int]:
    """With the TCP and IP headers, and without."""
    return [int(word) for word in counter.finish().ok().out.split()]


def calls(cluster: Cluster) -> Counter[str]:
    counts = re.findall(r"REQUEST_(\w+) .* count:(\d+)", cluster.on("n1", "sdiag"))
    return Counter({name: int(count) for name, count in counts if name in CALLS})


def measure_minute(cluster: Cluster, name: str) -> Figure:
    counter = count_bytes(cluster)
    cluster.run(HELPER, stdin="{}").ok()
    dump = bytes_counted(counter)
    cluster.kill("hub")  # so that the minute begins after the hub's first three polls
    cluster.restart("hub")
    time.sleep(12.5)
    before, counter = calls(cluster), count_bytes(cluster)
    time.sleep(5 * POLLS)
    used = bytes_counted(counter)
    made = calls(cluster) - before - Counter(STATS_INFO=1)  # sdiag's own
    wire, payload = (own / (POLLS * full) + 1 / POLLS_PER_DUMP for own, full in zip(used, dump))
    return Figure(name, wire, 0.1, "of three full dumps every 5 s",
                  f"{used[0]} bytes a minute against {POLLS * dump[0]}; {payload:.3f} without TCP "
                  f"and IP headers; {made.total()} calls against {3 * POLLS}: {dict(made)}")


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    for size in (8, 10000):
        listed = [f"NodeName=f[9-{size}] NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000",
                  "SlurmdTimeout=0"] if size > 8 else []
        cluster = stage.boot(nodes=8, quick=False, slurm=listed)
        if not (quick and listed):
            yield measure_minute(cluster, f"slurm-load-{size}")
        if listed or not quick:
            cluster.on("n1", "while sleep 1; do timeout 30 srun --rollcall=off -w n2 true; done"
                             " >/dev/null 2>&1 </dev/null &")
            yield measure_minute(cluster, f"slurm-load-{size}-jobs")
