"""How well and how fast stragglers are found in simulated jobs. slow_jobs.c has the model."""
from typing import Iterator

from binding import PROGRAM as NEIGHBOUR
from figure import Figure
from harness import Stage, call

SHAPES = 11
JOBS_OF_EACH_SHAPE = {4: 40, 16: 40, 128: 40, 1000: 10, 10_000: 2, 100_000: 1}


def run(*arguments: object) -> list[str]:
    return call(NEIGHBOUR.with_name("stragglers-score"), *arguments, within=900).ok().out.split()


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    rows = {size: [int(word) for word in run(size, SHAPES * jobs)]
            for size, jobs in JOBS_OF_EACH_SHAPE.items() if not quick or size <= 10_000}
    slow, named, right, _ = map(sum, zip(*rows.values()))
    largest = max(rows)
    yield Figure("stragglers", 100 * (named - right) / max(named, 1), 5, "% wrongly named",
                 f"{right} of {named} findings were right, in jobs of 4 to {largest} ranks")
    yield Figure("stragglers-missed", 100 * (slow - right) / slow, 10, "% missed",
                 f"{right} of {slow} stragglers, each a quarter slower, were named within 30 s")
    yield Figure("stragglers-growth", rows[largest][3] / largest / (rows[1000][3] / 1000), 2,
                 "times the time for each rank",
                 f"{rows[largest][3]} us for {largest} ranks, {rows[1000][3]} us for 1000")
    yield Figure("stragglers-sampling", 100 * float(run("cost", 5 if quick else 30)[0]), 0.1,
                 "% of a core", "to sample 128 pages and poll 128 ranks' delay, with the wake-ups")
