"""How much longer srun takes with the plugin than without.

Two boots differ by more than the plugin costs, so launches are paired on one cluster. This file is
also the stopwatch that runs on head, which keeps the cost of entering the sandbox out of the times.
"""
import json
import statistics
import subprocess
import sys
import time
from typing import Iterator

from figure import Figure, spread
from harness import USER, Stage, wait_for
from plugin_switch import plugin, see_that_the_switch_works

COMMAND = ["timeout", "30", "srun", "-N8", "-n16", "./quit-openmpi"]
WARM_UP_PAIRS = 2


def time_launch(with_plugin: bool) -> float:
    with plugin(with_plugin):
        started = time.perf_counter()
        srun = subprocess.run(COMMAND, user=USER, stdin=subprocess.DEVNULL, capture_output=True)
        seconds = time.perf_counter() - started
        assert (srun.returncode, srun.stderr) == (0, b""), srun
        # Otherwise the next launch would queue behind this job's clean-up.
        wait_for(lambda: subprocess.check_output(["squeue", "--noheader"]), b"")
    return seconds


def time_pair(number: int) -> tuple[float, float]:
    """With the plugin, and without. They take turns to go first."""
    seconds = {wanted: time_launch(wanted) for wanted in (number % 2 == 0, number % 2 == 1)}
    return seconds[True], seconds[False]


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    count = 20 if quick else 200
    cluster = stage.boot(quick=False)
    see_that_the_switch_works(cluster)
    stopwatch = cluster.start(sys.executable, "-B", __file__, WARM_UP_PAIRS + count)
    pairs = json.loads(stopwatch.finish(within=60 + 5 * count).ok().out)[WARM_UP_PAIRS:]

    ratios = spread([loaded / bare for loaded, bare in pairs])
    loaded, bare = (1000 * statistics.median(times) for times in zip(*pairs))
    yield Figure("launch", ratios.median, 1.05, "times",
                 f"{loaded:.1f} ms against {bare:.1f} ms in {count} pairs; {ratios}")


if __name__ == "__main__":
    print(json.dumps([time_pair(number) for number in range(int(sys.argv[1]))]))
