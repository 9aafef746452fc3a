"""How many random broken MPI programs are found out, and how many correct ones are accused."""
import os
import re
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, Iterator, NamedTuple

from batch import INTERFACES, Batch, launch
from figure import Figure
from harness import Cluster, Stage

RANKS_AT_ONCE = 128  # on the sandbox's 64 nodes
RANKS = int(os.environ.get("HANG_RANKS", 4))
FIRST_SEED = int(os.environ.get("HANG_FIRST_SEED", 1000))
STALL_AFTER = 8


class Outcome(NamedTuple):
    code: str  # or "missed"; or "ended", if the MPI let it pass or aborted it
    named: set[int]
    culprit: int


def start(cluster: Cluster, seed: int, argument: str) -> Batch:
    script = launch(list(INTERFACES)[seed % 2], "srun", "random", seed, argument)
    return Batch(cluster, script + "; echo status $?", size=("-N2", f"-n{RANKS}", "--overcommit"))


def alarms(job: Batch) -> list[str]:
    """More than four ranks do share CPUs, so findings on that are right."""
    return [code for code in job.log.shown if not code.startswith("binding.")]


def await_log(job: Batch, is_done: Callable[[], object], within: float) -> bool:
    """Looks seldom, since dozens of threads do so."""
    deadline = time.monotonic() + within
    while not (is_done() or "status" in job.log.err) and time.monotonic() < deadline:
        time.sleep(0.5)
    return bool(is_done())


def is_accused(cluster: Cluster, seed: int) -> bool:
    job = start(cluster, seed, f"enough-{seed}")
    assert await_log(job, lambda: "computing" in job.log.err, 120), job
    await_log(job, lambda: alarms(job), STALL_AFTER + 2)
    job.held_for(STALL_AFTER + 2)
    (cluster.folder / f"enough-{seed}").touch()
    assert await_log(job, lambda: "status 0" in job.log.err, 120), job
    if alarms(job):
        print(f"false alarm: {job}", file=sys.stderr)
    return bool(alarms(job))


def run_broken(cluster: Cluster, seed: int) -> Outcome:
    job = start(cluster, seed, "broken")
    assert await_log(job, lambda: "begun" in job.log.err, 120), job
    culprit = int(re.findall(r"culprit (\d+)", job.log.err)[0])
    await_log(job, lambda: alarms(job), 6 * STALL_AFTER)
    shown = [code for code in alarms(job) if code.startswith("hang.")]
    if not shown and "status" in job.log.err:
        return Outcome("ended", set(), culprit)
    found = [finding for finding in job.ask()["findings"] if finding["code"] in shown]
    ranks = found[0]["ranks"] or "" if found else ""
    parts = [part.partition("-") for part in ranks.split(",") if part]
    named = {rank for first, _, last in parts for rank in range(int(first), int(last or first) + 1)}
    if culprit not in named:
        print(f"not named: {job}\n{job.ask('watch').out}", file=sys.stderr)
    job.cancel()
    return Outcome(found[0]["code"] if found else "missed", named, culprit)


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    count = int(os.environ.get("HANG_SEEDS", 10 if quick else 200))
    seeds, at_once = range(FIRST_SEED, FIRST_SEED + count), min(2 * count, RANKS_AT_ONCE // RANKS)
    cluster = stage.boot(nodes=2 * at_once, quick=False, stall_after=f"{STALL_AFTER}s")
    outcomes, accused = [], 0
    pool = ThreadPoolExecutor(at_once)
    try:
        runs = [(pool.submit(run_broken, cluster, seed), pool.submit(is_accused, cluster, seed))
                for seed in seeds]
        for seed, (broken, correct) in zip(seeds, runs):
            outcomes.append(broken.result())
            accused += correct.result()
            print(f"seed {seed}: {outcomes[-1]}; {accused} false alarms so far", file=sys.stderr)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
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
