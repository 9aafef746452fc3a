"""The real hub under a simulated fleet: at work, when one job fails everywhere, and restarted."""
import json
import os
import statistics
import time
from pathlib import Path
from typing import Iterator

from figure import Figure
from fleet import Fleet, query
from harness import USER, Cluster, Stage, wait_for
from meters import CpuMeter, pids_on

STEPS_A_SECOND = 100
HEARTBEAT = 10  # the default
FAILING_JOB = 900000

# Runs inside the sandbox, since entering it costs more than the command.
STOPWATCH = """
import subprocess, sys, time
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    began = time.monotonic()
    assert subprocess.run(sys.argv[2:], stdout=subprocess.DEVNULL).returncode < 2
    print(time.monotonic() - began)
    time.sleep(0.2)
"""


def time_command(cluster: Cluster, seconds: float, *command: str, user: str = USER) -> list[float]:
    """Each run's milliseconds, in rising order."""
    watch = cluster.start("/usr/bin/python3", "-ISc", STOPWATCH, seconds, *command, user=user)
    return sorted(1000 * float(line) for line in watch.finish(within=seconds + 60).ok().out.split())


def percentile_99(ordered: list[float]) -> float:
    return ordered[-1 - len(ordered) // 100]


def peak_memory() -> float:
    [hub] = pids_on("head", "rollcall-hub")
    return int(Path(f"/proc/{hub}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def at_work(fleet: Fleet, seconds: int, name: str) -> Iterator[Figure]:
    fleet.send(f"steps {STEPS_A_SECOND}")
    time_command(fleet.cluster, HEARTBEAT, "true")  # until steps end as fast as they start
    before, began = fleet.send(), time.monotonic()
    hub, munge = (CpuMeter(pids_on("head", program)) for program in ("rollcall-hub", "munged"))
    times = time_command(fleet.cluster, seconds, "rollcall", "status")
    took, after = time.monotonic() - began, fleet.send()
    rates = {key: (after[key] - before[key]) / took for key in after}
    yield Figure(name, hub.stop() / 1000 / took, 0.5, "of a core",
                 f"{fleet.size} nodes for {took:.0f} s; a second: {rates['steps']:.0f} steps, "
                 f"{rates['acknowledged']:.0f} events, {rates['heartbeats']:.0f} heartbeats, "
                 f"{rates['failures']:.1f} failed requests; munged used "
                 f"{munge.stop() / 1000 / took:.3f} of a core")
    as_json = time_command(fleet.cluster, 2, "rollcall", "status", "--json", user="root")
    yield Figure(f"{name}-status", percentile_99(times), 100, "ms",
                 f"the 99th percentile of {len(times)}; median {statistics.median(times):.0f} ms, "
                 f"with --json {statistics.median(as_json):.0f} ms")


def names_every_node(fleet: Fleet, job: int) -> bool:
    answer = fleet.cluster.rollcall("why", job, user=USER)
    return [(finding["code"], finding["nodes"]) for finding in answer["findings"]] == [
        ("launch.missing-library", f"f[1-{fleet.size}]")]


def time_verdict(fleet: Fleet, job: int) -> float:
    began = time.monotonic()
    fleet.send(f"fail {job}")
    wait_for(lambda: names_every_node(fleet, job))
    return time.monotonic() - began


def time_verdicts(fleet: Fleet, name: str, count: int) -> Figure:
    times = []
    for job in range(FAILING_JOB, FAILING_JOB + count):
        time_command(fleet.cluster, HEARTBEAT if times else 0, "true")  # the last has ended
        times.append(time_verdict(fleet, job))
    return Figure(f"{name}-verdict", statistics.median(times), 2 if fleet.size <= 10000 else 4, "s",
                  f"from a launch that fails on {fleet.size} nodes at once, to its one finding; "
                  f"{min(times):.2f} to {max(times):.2f} s in {count} runs")


def time_return(fleet: Fleet, name: str) -> Figure:
    cluster = fleet.cluster
    wait_for(lambda: fleet.send()["unacknowledged"] < 1000)  # the failed job's end is in
    last_note = query(cluster, "SELECT max(id) FROM past")
    cluster.kill("hub")
    wait_for(lambda: fleet.send()["answered"] < fleet.size / 2)
    began = time.monotonic()
    cluster.restart("hub")
    wait_for(lambda: fleet.send()["answered"], fleet.size, within=180)
    took = time.monotonic() - began
    fleet.send("steps 0")
    wait_for(fleet.has_settled, within=180)
    silenced = query(cluster, f"SELECT count(*) FROM past WHERE id > {last_note}"
                              " AND note = 'fell silent'")
    assert (silenced, cluster.unhealthy(), cluster.actions()) == ("0", {}, []), (
        f"{silenced} were called silent in {took:.0f} s")
    return Figure(f"{name}-restart", took, 10, "s",
                  f"until all {fleet.size} nodes are heard again; none was called silent")


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    """$FLEET gives other sizes, as a JSON list."""
    for size in json.loads(os.environ.get("FLEET", "[10000]" if quick else "[10000, 1000]")):
        name = "hub-load" if size == 10000 else f"hub-load-{size}"
        with Fleet(stage, size, quick=False) as fleet:
            yield from at_work(fleet, 10 if quick else 60, name)
            yield time_verdicts(fleet, name, 1 if quick else 5)
            yield Figure(f"{name}-memory", peak_memory(), 256, "MB", "the most resident")
            yield time_return(fleet, name)
