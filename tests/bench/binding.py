"""The CPU time that the binding verdict takes for a very large node. judge_time.c has the cases."""
import os
from pathlib import Path
from typing import Iterator

from figure import Figure
from harness import CHECKOUT, Stage, call

PROGRAM = Path(os.environ.get("ROLLCALL_BUILD", CHECKOUT / "build")) / "tests/bench/judge-time"


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    lines = call(PROGRAM).ok().out.splitlines()
    cases = sorted((int(line.split()[0]) / 1000, line.split(" ", 1)[1]) for line in lines)
    (least, fastest), (most, slowest) = cases[0], cases[-1]
    yield Figure("binding", most, 1, "ms",
                 f"the slowest of {len(cases)} cases ({slowest}); "
                 f"the fastest takes {least:.3f} ms ({fastest})")
