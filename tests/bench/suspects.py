"""How well rollcall suspects finds the bad places of simulated months. month.c has the model."""
from typing import Iterator

from binding import PROGRAM as NEIGHBOUR
from figure import Figure
from harness import Stage, call


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    months = 10 if quick else 50
    lines = call(NEIGHBOUR.with_name("suspects-score"), months, within=600).ok().out.splitlines()
    (jobs, failed, bad, named, right, slowest), healthy = (
        [int(word) for word in line.split()] for line in lines)
    yield Figure("suspects", 100 * (named - right) / max(named, 1), 5, "% wrongly named",
                 f"{right} of {named} named places were bad, in {months} simulated months of "
                 f"{jobs // months} jobs, of which {100 * failed / jobs:.0f}% failed")
    yield Figure("suspects-missed", 100 * (bad - right) / bad, 10, "% missed",
                 f"{right} of {bad} bad places were named; a month takes at most {slowest} ms")
    yield Figure("suspects-healthy", healthy[3], 0, "named",
                 f"in {months} months without a fault, in which "
                 f"{100 * healthy[1] / healthy[0]:.0f}% of the jobs failed")
