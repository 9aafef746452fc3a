"""How long a fault takes to become a drain in Slurm, on a quiet hub and on one under load."""
import statistics
import time
from typing import Callable, Iterator

from figure import Figure
from fleet import Fleet
from harness import Cluster, Stage, wait_for
from hub_load import STEPS_A_SECOND, percentile_99

CHECK_INTERVAL = 4.0  # the default; nodes sample at its multiples on the wall clock
JUST_AFTER = 0.05
FATAL_LINE = "NVRM: Xid (PCI:0000:44:00): 79, GPU has fallen off the bus"
# The timings are the defaults. The limits would stop all drains but the first.
SETTINGS = {"quick": False, "drain_limit": "100%", "drain_rate": "100%"}
# The modules m1 and m2 take the single faults. Two nodes of m3 bring down all four.
NODES = 12
MODULE = ["n9", "n10", "n11", "n12"]


def time_drain(cluster: Cluster, fault: Callable[[], object], nodes: list[str]) -> float:
    """Until slurmctld has logged the drain of all these nodes. Puts them back afterwards."""
    before, began = len(cluster.slurmctld_log()), time.monotonic()
    fault()
    wait_for(lambda: all(f"node {node} state set to DRAIN" in cluster.slurmctld_log()[before:]
                         for node in nodes))
    seconds = time.monotonic() - began
    cluster.heal(*nodes)
    cluster.rollcall("resume", ",".join(nodes)).ok()
    wait_for(lambda: cluster.rollcall("status", ",".join(nodes)).codes, [])
    return seconds


def log_line(cluster: Cluster, trial: int, _: int) -> float:
    line = f"3,{trial + 1},{trial + 1}000000,-;{FATAL_LINE}"
    return time_drain(
        cluster, lambda: cluster.on("n1", f"echo '{line}' >>/var/tmp/root/dev/kmsg"), ["n1"])


def await_phase(trial: int, count: int) -> None:
    """The first fault comes just after a sample, which is the worst moment."""
    time.sleep((JUST_AFTER + CHECK_INTERVAL * trial / count - time.time()) % CHECK_INTERVAL)


def sampled(cluster: Cluster, trial: int, count: int) -> float:
    await_phase(trial, count)
    return time_drain(cluster, lambda: cluster.fragment("n5"), ["n5"])


def module(cluster: Cluster, trial: int, count: int) -> float:
    await_phase(trial, count)
    return time_drain(cluster, lambda: cluster.fragment(*MODULE[:2]), MODULE)


def time_faults(cluster: Cluster, quick: bool, suffix: str) -> Iterator[Figure]:
    for name, fault, target, count in (("-log", log_line, 2, 3 if quick else 20),
                                       ("", sampled, 10, 1 if quick else 4),
                                       ("-module", module, 10, 1 if quick else 4)):
        times = sorted(fault(cluster, trial, count) for trial in range(count))
        yield Figure(f"fault-to-drain{name}{suffix}", percentile_99(times), target, "s",
                     f"the slowest of {count}, for the 99th percentile; "
                     f"median {statistics.median(times):.2f} s")


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    yield from time_faults(stage.boot(nodes=NODES, **SETTINGS), quick, "")
    if quick:
        return
    with Fleet(stage, 10000, real=NODES, **SETTINGS) as fleet:
        fleet.send(f"steps {STEPS_A_SECOND}")
        yield from time_faults(fleet.cluster, quick, "-loaded")
