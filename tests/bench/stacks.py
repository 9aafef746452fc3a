"""How long rollcall stacks takes, against eu-stack on each rank of the same job.

This file is also the stopwatch, which runs on the job's node.
"""
import json
import statistics
import subprocess
import sys
import time
from typing import Iterator

from figure import Figure, spread
from harness import Stage

RANKS = 8
NODES_REST = 0.6  # a node reads stacks at most twice a second


def time_commands(commands: list[list[str]]) -> float:
    time.sleep(NODES_REST)
    started = time.perf_counter()
    for command in commands:
        done = subprocess.run(command, capture_output=True, text=True, timeout=30)
        assert "shapes.c" in done.stdout, done
    return time.perf_counter() - started


def time_pair(job: str) -> tuple[float, float]:
    pids = subprocess.check_output(["pgrep", "--exact", "shapes-openmpi"], text=True).split()
    assert len(pids) == RANKS, pids
    return (time_commands([["rollcall", "stacks", "--full", job]]),
            time_commands([["eu-stack", "-1", "--source", "--inlines", "-p", pid] for pid in pids]))


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    count = 6 if quick else 20
    cluster = stage.boot(nodes=2, module_size=2, quick=False)
    job = cluster.start("timeout", 300, "srun", "--mpi=pmix", "--nodelist=n1", "--overcommit",
                        f"-n{RANKS}", "./shapes-openmpi", "asleep").expect("begun")
    pairs = json.loads(cluster.on(
        "n1", f"{sys.executable} -B {__file__} {cluster.last_job()} {count}"))
    cluster.cancel(job)
    ratios = spread([own / theirs for own, theirs in pairs])
    own, theirs = (1000 * statistics.median(times) for times in zip(*pairs))
    yield Figure("stacks", ratios.median, 1, "times",
                 f"{own:.0f} ms against {theirs:.0f} ms in {count} pairs; {ratios}")


if __name__ == "__main__":
    print(json.dumps([time_pair(sys.argv[1]) for _ in range(int(sys.argv[2]))]))
