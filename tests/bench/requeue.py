"""How long a job that a node's fault has ended takes to start again elsewhere."""
import time
from typing import Iterator

from figure import Figure
from harness import Stage
from requeues import QUICK_RESTARTS, SLURM_DELAY, Job


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    cluster = stage.boot(nodes=4, quick=False, slurm=QUICK_RESTARTS, drain_limit="100%",
                         drain_rate="100%")
    times = []
    for trial in range(2 if quick else 5):
        job = Job(cluster, f"job{trial}", "--rollcall-requeue")
        faulty = job.node()
        began = time.monotonic()
        job.crash_by_node()
        assert job.node(1) != faulty
        times.append(time.monotonic() - began)
        job.end(0, run=1)
        cluster.rollcall("resume", faulty).ok()
        job.ends_as("COMPLETED", 1)
    yield Figure("requeue", max(times) - SLURM_DELAY, 30, "s",
                 f"the slowest of {len(times)}, without Slurm's delay of {SLURM_DELAY} s")
