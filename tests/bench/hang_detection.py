"""How many random broken MPI programs are found out, and how many correct ones are accused."""
import os
import re
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Iterator, NamedTuple

from batch import INTERFACES, Batch, launch
from figure import Figure
from harness import Cluster, Stage

NODES, RANKS_AT_ONCE = 16, 160
RANKS = int(os.environ.get("HANG_RANKS", 4))
FIRST_SEED = int(os.environ.get("HANG_FIRST_SEED", 1000))
STALL_AFTER = 8
SHARED = "PartitionName=shared Nodes=ALL OverSubscribe=FORCE:64"


class Outcome(NamedTuple):
    code: str  # or "missed"; or "ended", if the MPI let it pass or aborted it
    named: set[int]
    culprit: int


def start(cluster: Cluster, seed: int, argument: str) -> Batch:
    script = launch(list(INTERFACES)[seed % 2], "srun", "random", seed, argument)
    return Batch(cluster, script + "; echo status $?", "--partition=shared",
                 size=("-N2", f"-n{RANKS}", "--overcommit"))


def alarms(job: Batch) -> list[str]:
    """The ranks do share CPUs, so findings on that are right."""
    return [code for code in job.log.shown if not code.startswith("binding.")]


def run_correct(cluster: Cluster, pool: ThreadPoolExecutor, seeds: range) -> int:
    """Returns how many were accused."""
    enough = cluster.folder / f"enough-{seeds.start}"
    jobs = list(pool.map(lambda seed: start(cluster, seed, enough.name), seeds))
    for job in jobs:
        job.expect("computing")
    list(pool.map(lambda job: job.held_for(STALL_AFTER + 2), jobs))
    enough.touch()
    for job in jobs:
        assert "status 0" in job.expect("status").log.err, job
    accused = [job for job in jobs if alarms(job)]
    for job in accused:
        print(f"false alarm: {job}", file=sys.stderr)
    return len(accused)


def outcome_of(job: Batch) -> Outcome:
    culprit = int(re.findall(r"culprit (\d+)", job.log.err)[0])
    found = [finding for finding in job.ask()["findings"] if finding["code"] in alarms(job)
             and finding["code"].startswith("hang.")]
    if not found and "status" in job.log.err:
        return Outcome("ended", set(), culprit)
    ranks = found[0]["ranks"] or "" if found else ""
    parts = [part.partition("-") for part in ranks.split(",") if part]
    named = {rank for first, _, last in parts for rank in range(int(first), int(last or first) + 1)}
    if culprit not in named:
        print(f"not named: {job}\n{job.ask('watch').out}", file=sys.stderr)
    return Outcome(found[0]["code"] if found else "missed", named, culprit)


def run_broken(cluster: Cluster, pool: ThreadPoolExecutor, seeds: range) -> list[Outcome]:
    jobs = list(pool.map(lambda seed: start(cluster, seed, "broken"), seeds))
    for job in jobs:
        job.expect("begun")
    deadline = time.monotonic() + 4 * STALL_AFTER
    while time.monotonic() < deadline and not all(
            alarms(job) or "status" in job.log.err for job in jobs):
        time.sleep(0.2)
    outcomes = list(pool.map(outcome_of, jobs))
    cluster.run("scancel", "--signal=KILL", "--full", *(job.id for job in jobs))
    return outcomes


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    count = int(os.environ.get("HANG_SEEDS", 10 if quick else 200))
    seeds, at_once = range(FIRST_SEED, FIRST_SEED + count), RANKS_AT_ONCE // RANKS
    cluster = stage.boot(nodes=NODES, slurm=[SHARED], quick=False, stall_after=f"{STALL_AFTER}s")
    outcomes, accused = [], 0
    with ThreadPoolExecutor(8) as pool:
        for first in range(0, count, at_once):
            outcomes += run_broken(cluster, pool, seeds[first:first + at_once])
            accused += run_correct(cluster, pool, seeds[first:first + at_once])
    hung = [outcome for outcome in outcomes if outcome.code != "ended"]
    codes = Counter(outcome.code for outcome in hung)
    named = sum(outcome.culprit in outcome.named for outcome in hung)
    mean = sum(len(outcome.named) for outcome in hung) / len(hung)
    yield Figure("hang-false-alarms", accused, 0, "programs",
                 f"of {count} correct ones, seeds {seeds[0]} to {seeds[-1]}")
    yield Figure("hang-misses", codes["missed"], 0, "programs",
                 f"of {len(hung)} that hung, {codes['hang.deadlock']} were proven and "
                 f"{codes['hang.stalled']} called stalled")
    yield Figure("hang-not-named", 100 * (1 - named / len(hung)), 10, "%",
                 f"{named} of {len(hung)} verdicts named the altered rank; "
                 f"the mean verdict names {mean:.2f} of {RANKS} ranks")
