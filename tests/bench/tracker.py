"""What the tracker adds to a point-to-point call."""
import statistics
from typing import Callable, Iterator

from batch import INTERFACES
from figure import Figure, spread
from harness import Cluster, Stage


def in_pairs(count: int, measure: Callable[[bool], float]) -> list[dict[bool, float]]:
    """With the tracker and without, each going first in half of the pairs."""
    return [{tracked: measure(tracked) for tracked in (trial % 2 == 0, trial % 2 == 1)}
            for trial in range(count)]


def hang_option(tracked: bool) -> str:
    return f"--rollcall-hang={'report' if tracked else 'off'}"


def time_calls(cluster: Cluster, mpi: str, count: int) -> Figure:
    pairs = in_pairs(count, lambda tracked: float(cluster.srun(
        f"--mpi={INTERFACES[mpi]}", hang_option(tracked), f"./calls-{mpi}").ok().out))
    added = spread([pair[True] - pair[False] for pair in pairs])
    return Figure(f"tracker-call-{mpi}", added.median, 10, "ns",
                  f"added to {statistics.median(pair[False] for pair in pairs):.0f} ns; {added}")


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    cluster = stage.boot(nodes=1, quick=False)
    calls = [time_calls(cluster, mpi, 10 if quick else 30) for mpi in INTERFACES]
    slowest = max(calls, key=lambda figure: figure.value)
    yield Figure("tracker", slowest.value, 10, "ns",
                 "; ".join(f"{figure.name.split('-')[-1]} {figure.value:.1f} ns {figure.detail}"
                           for figure in calls))
