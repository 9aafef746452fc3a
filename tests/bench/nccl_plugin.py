"""What the NCCL tracker's callbacks take for one collective. nccl_time.c makes them."""
import statistics
from typing import Iterator

from binding import PROGRAM as NEIGHBOUR
from figure import Figure, spread
from harness import Stage, call

TRACKER = NEIGHBOUR.parents[2] / "spank/tracker/librollcall-nccl.so"


def time_callbacks(mode: str) -> list[float]:
    """Nanoseconds on the calling thread, and on the proxy thread."""
    run = call(NEIGHBOUR.with_name("nccl-time"), TRACKER,
               env={"ROLLCALL_NCCL": mode, "SLURM_ROLLCALL_SOCKET": "/dev/null"}).ok()
    return [float(word) for word in run.out.split()]


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    count = 6 if quick else 20
    calls = spread([time_callbacks("calls")[0] for _ in range(count)])
    caller, proxy = map(statistics.median, zip(*(time_callbacks("kernels") for _ in range(count))))
    yield Figure("nccl-plugin", calls.median, 200, "ns",
                 f"{calls}; with kernel events {caller:.0f} ns, and {proxy:.0f} ns on the proxy "
                 "thread for 16 channels")
