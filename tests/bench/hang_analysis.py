"""The time and memory that judging a million simulated ranks takes. hang_time.c has the cases."""
from typing import Iterator

from binding import PROGRAM as NEIGHBOUR
from figure import Figure
from harness import Stage, call

RANKS = 1_000_000


def judge(ranks: int) -> tuple[float, float]:
    """Seconds for the slowest case, and megabytes."""
    *cases, memory = call(NEIGHBOUR.with_name("hang-time"), ranks).ok().out.splitlines()
    for name, _, culprits in map(str.split, cases):
        assert culprits == (f"0-{ranks - 1}" if name == "ring" else str(ranks // 2)), name
    return max(int(case.split()[1]) for case in cases) / 1000, int(memory) / 1024


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    (seconds, megabytes), (fewer_seconds, fewer_megabytes) = judge(RANKS), judge(RANKS // 4)
    yield Figure("hang-analysis", seconds, 1, "s", f"a quarter of the ranks take {fewer_seconds} s")
    yield Figure("hang-analysis-memory", megabytes, 256, "MB",
                 f"with the snapshot; a quarter of the ranks take {fewer_megabytes:.0f} MB")
