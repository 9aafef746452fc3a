"""The CPU time of one pass in a running daemon, against NHC's and a scrape of node_exporter."""
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Iterator, Optional

import same_checks
from figure import Figure
from harness import Cluster, Stage, wait_for
from meters import CpuMeter, add_processes, daemon_on, scrape, start_exporter

INTERVAL = 4
# The processes are scanned in every eighth pass, so a window holds whole rounds of eight.
ROUND = 8
USUAL_PROCESSES = 100
REST_PER_PROCESS = 0.1
NODES = {"n1": ("", 0), "n2": ("-crowded", 2000)}


def find_nhc() -> Optional[Path]:
    if not os.environ.get("NHC"):
        print("bench: check-pass is not compared with NHC, because the variable NHC does not name "
              "a copy of it", file=sys.stderr)
        return None
    path = Path(os.environ["NHC"]).resolve()
    program = path / "nhc" if path.is_dir() else path
    assert program.is_file(), f"NHC is {path}, which is neither nhc nor a folder that holds it"
    return program


def time_nhc(cluster: Cluster, node: str, program: Path, runs: int) -> float:
    """Without its watchdog, its log and its calls to Slurm, all of which is in its favour."""
    config = cluster.folder / "nhc.conf"
    config.write_text("".join(same_checks.nhc_lines()))
    scripts = program.parent / "scripts"
    command = (f"setsid -w bash {program} -t 0 -l - -c {config} MARK_OFFLINE=0 NHC_RM=none"
               + (f" INCDIR={scripts}" if scripts.is_dir() else ""))
    timed = f"bash -c 'TIMEFORMAT=\"%3U %3S\"; time {command}' 2>&1"
    return statistics.median(
        1000 * sum(map(float, cluster.on(node, timed).split()[-2:])) for _ in range(runs))


def share_of_scan(cluster: Cluster, node: str, processes: int) -> float:
    """A crowded node is scanned too seldom for the window to hold a scan. A reload forces one."""
    meter, reloads = CpuMeter(daemon_on(node)), cluster.log(node).count("reloaded")
    cluster.kill(node, "HUP")
    wait_for(lambda: cluster.log(node).count("reloaded") > reloads)
    state = Path(f"/proc/{daemon_on(node)[0]}/stat")
    wait_for(lambda: ") S " in state.read_text())
    return meter.stop() * INTERVAL / (processes * REST_PER_PROCESS)


def time_scrape(cluster: Cluster, node: str, runs: int) -> float:
    meter = CpuMeter(start_exporter(cluster, node))
    scrape(cluster, node, runs)
    return meter.stop() / runs


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    nhc = find_nhc()
    # Heartbeats are no part of a pass; footprint counts them.
    cluster = stage.boot(nodes=2, quick=False, root="/", drain="off", heartbeat="10m")
    for node, (_, more) in NODES.items():
        add_processes(cluster, node, USUAL_PROCESSES + more)
    same_checks.give_to_daemons(cluster)

    passes = ROUND * (1 if quick else 5)
    meters = {node: CpuMeter(daemon_on(node)) for node in NODES}
    time.sleep(passes * INTERVAL)
    ours = {node: meter.stop() / passes for node, meter in meters.items()}
    ours["n2"] += share_of_scan(cluster, "n2", USUAL_PROCESSES + NODES["n2"][1])
    same_checks.see_that_they_pass(cluster)

    for node, (suffix, more) in NODES.items():
        detail = f"{ours[node]:.2f} ms a pass with {USUAL_PROCESSES + more} processes, against"
        theirs = time_scrape(cluster, node, 20 if quick else 100)
        yield Figure(f"check-pass-exporter{suffix}", ours[node] / theirs, 0.25, "of a scrape",
                     f"{detail} {theirs:.1f} ms")
        if nhc:
            theirs = time_nhc(cluster, node, nhc, 3 if quick else 11)
            yield Figure(f"check-pass-nhc{suffix}", ours[node] / theirs, 0.01, "of NHC's",
                         f"{detail} {theirs:.0f} ms for {len(same_checks.nhc_lines())} checks")
