"""What an idle daemon takes of a node, and whether its checks leak."""
import os
import time
from pathlib import Path
from typing import Iterator

import same_checks
from check_pass import INTERVAL, ROUND, USUAL_PROCESSES
from figure import Figure
from harness import CHECKOUT, Stage, call
from meters import CpuMeter, add_processes, daemon_on, memory_of, start_exporter, wakeups_of

LOOP = Path(os.environ.get("ROLLCALL_BUILD", CHECKOUT / "build")) / "tests/bench/pass-loop"


def measure_idle(stage: Stage, quick: bool) -> Iterator[Figure]:
    cluster = stage.boot(nodes=1, quick=False, root="/", drain="off")
    add_processes(cluster, "n1", USUAL_PROCESSES)
    same_checks.give_to_daemons(cluster)
    daemon, seconds = daemon_on("n1"), ROUND * INTERVAL * (1 if quick else 5)
    meter, before = CpuMeter(daemon), wakeups_of(daemon)
    time.sleep(seconds)
    daemon = daemon_on("n1")
    used, wakeups = meter.stop(), wakeups_of(daemon) - before
    ours, theirs = list(map(memory_of, daemon)), memory_of(start_exporter(cluster, "n1")[0])
    # The child shares all else with the daemon.
    resident = ours[0]["Rss"] + sum(child["Private_Dirty"] for child in ours[1:])
    stage.clear()
    yield Figure("footprint-resident", resident / theirs["Rss"], 1, "of node_exporter's",
                 f"{resident:.1f} MB against {theirs['Rss']:.1f} MB")
    yield Figure("footprint-private", sum(each["Pss_Anon"] for each in ours), 3, "MB",
                 f"with its probes' child; {ours[0]['Anonymous']:.2f} MB in the daemon alone")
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
