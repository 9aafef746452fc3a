"""How many random broken MPI programs are found out, and how many correct ones are accused."""
import re
import time
from typing import Iterator

from batch import INTERFACES, Batch, launch
from figure import Figure
from harness import Cluster, Stage

AT_ONCE = 10
STALL_AFTER = 16


def start(cluster: Cluster, seed: int, argument: str) -> Batch:
    script = launch(list(INTERFACES)[seed % 2], "srun", "random", seed, argument)
    return Batch(cluster, script + "; echo status $?")


def verdict_on_broken(job: Batch) -> tuple[str, bool]:
    """The code, and whether it names the rank that was altered."""
    culprit = re.findall(r"culprit (\d+)", job.expect("culprit").log.err)[0]
    deadline = time.monotonic() + 3 * STALL_AFTER
    while not job.log.shown and "status" not in job.log.err and time.monotonic() < deadline:
        time.sleep(0.2)
    found = [finding for finding in job.ask()["findings"] if finding["code"] in job.log.shown]
    job.cancel()
    if not found:
        return "ended" if "status" in job.log.err else "missed", False
    parts = [part.partition("-") for part in found[0]["ranks"].split(",") if part]
    named = {rank for first, _, last in parts for rank in range(int(first), int(last or first) + 1)}
    return found[0]["code"], int(culprit) in named


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    count = AT_ONCE if quick else 6 * AT_ONCE
    verdicts, accused = [], 0
    for first in range(0, count, AT_ONCE):
        seeds = range(first, first + AT_ONCE)
        cluster = stage.boot(nodes=2 * AT_ONCE, stall_after=f"{STALL_AFTER}s")
        jobs = [start(cluster, seed, "enough") for seed in seeds]
        for job in jobs:
            job.expect("computing").held_for(8)
        (cluster.folder / "enough").touch()
        accused += sum(bool(job.expect("status").log.shown) for job in jobs)
        verdicts += [verdict_on_broken(job)
                     for job in [start(cluster, seed, "broken") for seed in seeds]]
    hung = [verdict for verdict in verdicts if verdict[0] != "ended"]
    codes = [code for code, _ in hung]
    yield Figure("hang-false-alarms", accused, 0, "programs", f"of {count} correct ones")
    yield Figure("hang-misses", codes.count("missed"), 0, "programs",
                 f"of {len(hung)} that hung, {codes.count('hang.deadlock')} were proven and "
                 f"{codes.count('hang.stalled')} called stalled; "
                 f"{sum(named for _, named in hung)} verdicts named the altered rank")
