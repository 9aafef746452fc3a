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

from figure import Figure, Spread, spread
from harness import USER, Cluster, Stage, wait_for
from plugin_switch import plugin, see_that_the_switch_works

WARM_UP_PAIRS = 2


def time_launch(options: list[str], with_plugin: bool) -> float:
    command = ["timeout", "30", "srun", *options, "./quit-openmpi"]
    with plugin(with_plugin):
        started = time.perf_counter()
        srun = subprocess.run(command, user=USER, stdin=subprocess.DEVNULL, capture_output=True)
        seconds = time.perf_counter() - started
        assert (srun.returncode, srun.stderr) == (0, b""), srun
        # Otherwise the next launch would queue behind this job's clean-up.
        wait_for(lambda: subprocess.check_output(["squeue", "--noheader"]), b"")
    return seconds


def time_pair(options: list[str], number: int) -> tuple[float, float]:
    """With the plugin, and without. They take turns to go first."""
    seconds = {wanted: time_launch(options, wanted)
               for wanted in (number % 2 == 0, number % 2 == 1)}
    return seconds[True], seconds[False]


def compare(cluster: Cluster, count: int, *options: str) -> tuple[Spread, str]:
    """The ratios of `count` pairs, and their description."""
    stopwatch = cluster.start(sys.executable, "-B", __file__, WARM_UP_PAIRS + count, *options)
    pairs = json.loads(stopwatch.finish(within=60 + 5 * count).ok().out)[WARM_UP_PAIRS:]
    ratios = spread([loaded / bare for loaded, bare in pairs])
    loaded, bare = (1000 * statistics.median(times) for times in zip(*pairs))
    return ratios, f"{loaded:.1f} ms against {bare:.1f} ms in {count} pairs; {ratios}"


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    cluster = stage.boot(quick=False)
    see_that_the_switch_works(cluster)
    ratios, detail = compare(cluster, 20 if quick else 200, "-N8", "-n16")
    yield Figure("launch", ratios.median, 1.03, "times", detail)

    (one, of_one), (many, of_many) = (
        compare(cluster, 10 if quick else 60, "-N2", f"-n{2 * tasks}", "--overcommit")
        for tasks in (1, 16))
    yield Figure("launch-tasks", many.median / one.median, 1, "times the ratio with 1 task a node",
                 f"1 task: {one.median:.3f}, {of_one}; 16 tasks: {many.median:.3f}, {of_many}")


if __name__ == "__main__":
    print(json.dumps([time_pair(sys.argv[2:], number) for number in range(int(sys.argv[1]))]))
