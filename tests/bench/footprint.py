"""What an idle daemon takes of a node, and whether its checks leak."""
import os
import time
from pathlib import Path
from typing import Iterator

import same_checks
from check_pass import INTERVAL, ROUND, USUAL_PROCESSES
from figure import Figure
from harness import CHECKOUT, Stage, call
from meters import CpuMeter, add_processes, memory_of, pid_on, start_exporter, wakeups_of

LOOP = Path(os.environ.get("ROLLCALL_BUILD", CHECKOUT / "build")) / "tests/bench/pass-loop"


def measure_idle(stage: Stage, quick: bool) -> Iterator[Figure]:
    cluster = stage.boot(nodes=1, quick=False, root="/", drain="off")
    add_processes(cluster, "n1", USUAL_PROCESSES)
    same_checks.give_to_daemons(cluster)
    daemon, seconds = pid_on("n1", "rollcalld"), ROUND * INTERVAL * (1 if quick else 5)
    meter, before = CpuMeter(daemon), wakeups_of(daemon)
    time.sleep(seconds)
    used, wakeups = meter.stop(), wakeups_of(daemon) - before
    ours, theirs = memory_of(daemon), memory_of(start_exporter(cluster, "n1"))
    stage.clear()
    yield Figure("footprint-resident", ours["Rss"] / theirs["Rss"], 1, "of node_exporter's",
                 f"{ours['Rss']:.1f} MB against {theirs['Rss']:.1f} MB")
    yield Figure("footprint-private", ours["Anonymous"], 3, "MB",
                 "its own pages; the rest are those of files, which other processes can share")
    yield Figure("footprint-idle", used / seconds / 10, 0.05, "% of a core",
                 f"{wakeups * 60 / seconds:.0f} wake-ups a minute, over {seconds} s")


def measure_growth(folder: Path, passes: int) -> Figure:
    config = folder / "loop.conf"
    config.write_text(same_checks.blocks())
    early, late = map(int, call(LOOP, config, passes, within=3600).ok().out.split())
    return Figure("footprint-growth", late - early, 64, "kB",
                  f"{early} kB after {passes // 10} passes, {late} kB after {passes}")


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    yield from measure_idle(stage, quick)
    yield measure_growth(stage.folder, 2000 if quick else 100000)
