"""How long rollcall stacks takes on a Python job, against py-spy dump on each of its ranks.

This file is also the stopwatch, which runs on the job's node.
"""
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator

from figure import Figure, spread
from harness import CACHE, Stage

RANKS = 8
NODES_REST = 0.6  # a node reads stacks at most twice a second
PY_SPY = CACHE / "py-spy/bin/py-spy"
PROGRAM = """import sys, time
def layer(depth):
    if depth:
        return layer(depth - 1)
    print("begun", file=sys.stderr, flush=True)
    time.sleep(300)
layer(40)
"""


def time_commands(commands: list[list[str]]) -> float:
    time.sleep(NODES_REST)
    started = time.perf_counter()
    for command in commands:
        done = subprocess.run(command, capture_output=True, text=True, timeout=30)
        assert "layers.py:6" in done.stdout, done
    return time.perf_counter() - started


def time_pair(job: str) -> tuple[float, float]:
    pids = subprocess.check_output(["pgrep", "--full", "^/usr/bin/python3 layers.py"],
                                   text=True).split()
    assert len(pids) == RANKS, pids
    return (time_commands([["rollcall", "stacks", job]]),
            time_commands([[str(PY_SPY), "dump", "--pid", pid] for pid in pids]))


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    assert PY_SPY.exists(), "py-spy comes from conda-forge, which takes micromamba on the PATH"
    count = 6 if quick else 20
    cluster = stage.boot(nodes=2, module_size=2, quick=False)
    Path(cluster.folder, "layers.py").write_text(PROGRAM)
    job = cluster.start("timeout", 300, "srun", "--nodelist=n1", "--overcommit", f"-n{RANKS}",
                        "/usr/bin/python3", "layers.py").expect("begun\n" * RANKS)
    pairs = json.loads(cluster.on(
        "n1", f"{sys.executable} -B {__file__} {cluster.last_job()} {count}"))
    cluster.cancel(job)
    ratios = spread([own / theirs for own, theirs in pairs])
    own, theirs = (1000 * statistics.median(times) for times in zip(*pairs))
    yield Figure("python-stacks", ratios.median, 1, "times",
                 f"{own:.0f} ms against {theirs:.0f} ms in {count} pairs; {ratios}")


if __name__ == "__main__":
    print(json.dumps([time_pair(sys.argv[1]) for _ in range(int(sys.argv[2]))]))
