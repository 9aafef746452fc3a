"""How long a fault that only sampling can see takes to become a drain in Slurm."""
import statistics
import time
from typing import Iterator

from figure import Figure
from harness import Cluster, Stage, wait_for

CHECK_INTERVAL = 4.0  # the default; nodes sample at its multiples on the wall clock
JUST_AFTER = 0.05


def time_drain(cluster: Cluster, node: str, phase: float) -> float:
    time.sleep((phase - time.time()) % CHECK_INTERVAL)
    started = time.monotonic()
    cluster.fragment(node)
    wait_for(lambda: node in cluster.drained())
    seconds = time.monotonic() - started
    cluster.heal(node)
    cluster.scontrol_update(node, "resume")
    return seconds


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    count = 1 if quick else 8
    # The timings are the defaults. The limits would stop all drains but the first.
    cluster = stage.boot(quick=False, module_size=0, drain_limit="100%", drain_rate="100%")
    # The first fault comes just after a sample, which is the worst moment.
    times = [time_drain(cluster, f"n{turn + 1}", JUST_AFTER + CHECK_INTERVAL * turn / count)
             for turn in range(count)]
    yield Figure("fault-to-drain", max(times), 10, "s",
                 f"the slowest of {count}; median {statistics.median(times):.2f} s, "
                 f"fastest {min(times):.2f} s")
