"""How long a proven NCCL hang takes to reach its user, against the stand-in."""
import time
from typing import Iterator

from figure import Figure
from harness import Stage
from test_nccl_hangs import Shapes

RUNS = ["calls.different", "calls.size", "calls.dead", "calls.cycle", "kernels.crossed"]


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    cluster = stage.boot(nodes=2)
    seconds = []
    for run in RUNS[:2] if quick else RUNS:
        shape = Shapes(cluster, [run], "--rollcall-hang=cancel").start()
        began = time.monotonic()
        shape.expect(run, "[hang.")
        seconds.append(time.monotonic() - began)
        shape.expect(run, "status ")
    yield Figure("nccl-hang", max(seconds), 15, "s",
                 f"the slowest of {len(seconds)} shapes; the fastest took {min(seconds):.1f} s")
