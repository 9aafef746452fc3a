"""A job on every node of a simulated fleet: how soon its deadlock is shown, and what it costs the
hub while it only waits."""
import json
import os
import threading
import time
from typing import Iterator

from figure import Figure
from fleet import Fleet
from harness import Stage, wait_for
from hub_load import time_command
from meters import CpuMeter, memory_of, pids_on

FIRST_JOB = 800000
PERIOD = 10  # of the serial phases in fleet_ranks.c
CACHED = 8  # for which the hub keeps the reports of the job before
RUNS = [("nccl", 8, "skipped"), ("mpi", 64, "skipped"), ("mpi", 64, "halo")]


class MemoryMeter(threading.Thread):
    """The most that the hub and its forked children have had in memory together."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        [self.hub] = pids_on("head", "rollcall-hub")
        self.peak, self.stopped = 0.0, threading.Event()
        self.start()

    def run(self) -> None:
        while not self.stopped.wait(0.1):
            try:
                with open(f"/proc/{self.hub}/task/{self.hub}/children", encoding="ascii") as file:
                    children = [int(pid) for pid in file.read().split()]
                forks = [pid for pid in children
                         if os.readlink(f"/proc/{pid}/exe") == os.readlink(f"/proc/{self.hub}/exe")]
                self.peak = max(self.peak, memory_of(self.hub)["Rss"] + sum(
                    memory_of(pid)["Private_Dirty"] for pid in forks))
            except (OSError, KeyError):
                continue  # a child has just ended

    def stop(self) -> float:
        self.stopped.set()
        self.join()
        return self.peak


def cpu_share(fleet: Fleet, seconds: float) -> float:
    meter = CpuMeter(pids_on("head", "rollcall-hub"))
    time_command(fleet.cluster, seconds, "true")
    return meter.stop() / 1000 / seconds


def time_deadlock(fleet: Fleet, name: str, shape: str, what: str) -> Iterator[Figure]:
    memory, cpu = MemoryMeter(), CpuMeter(pids_on("head", "rollcall-hub"))
    before, slowest = fleet.send(f"hang {shape}"), 0.0
    end = time.monotonic() + 40
    while not (after := fleet.send())["shown_after"]:
        assert time.monotonic() < end, f"no deadlock was shown: {after}"
        slowest = max(slowest, *time_command(fleet.cluster, 2, "rollcall", "node", "f1"))
    assert not after["wrong_messages"], after
    yield Figure(name, after["shown_after"] / 1000, 15, "s",
                 f"{what} on {fleet.size} nodes; {after['snapshots'] - before['snapshots']} "
                 f"snapshots of {(after['snapshot_bytes'] - before['snapshot_bytes']) / 2**20:.0f} "
                 f"MB in all; the hub used {cpu.stop() / 1000:.1f} s of CPU time, and another "
                 f"request took at most {slowest:.0f} ms")
    yield Figure(f"{name}-memory", memory.stop(), 256, "MB", "the hub with its children")


def cost_of_waiting(fleet: Fleet, periods: int) -> Figure:
    idle = cpu_share(fleet, PERIOD)
    fleet.send("serial")
    first = cpu_share(fleet, 3 * PERIOD)
    before = fleet.send()
    later, after = cpu_share(fleet, periods * PERIOD), fleet.send()
    assert not after["wrong_messages"], after
    return Figure("hub-waiting", 100 * (later - idle), 1, "% of a core",
                  f"beyond the {100 * idle:.1f}% for heartbeats, over {periods} waits, with "
                  f"{after['stalls'] - before['stalls']} stall events and "
                  f"{after['snapshots'] - before['snapshots']} snapshots; the first three waits "
                  f"took {(first - idle) * 3 * PERIOD:.1f} s of CPU time")


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    """$FLEET gives another size, as a JSON list of one."""
    [size] = json.loads(os.environ.get("FLEET", "[10000]"))
    with Fleet(stage, size, quick=False) as fleet:
        for job, (library, per_node, shape) in enumerate(RUNS, FIRST_JOB):
            fleet.send(f"{library} {job} {per_node}")
            wait_for(fleet.has_settled)
            time_command(fleet.cluster, CACHED if job > FIRST_JOB else 0, "true")
            what = f"{per_node * size} {library.upper()} ranks"
            if shape == "halo" and not quick:
                yield cost_of_waiting(fleet, 4)
                what += ", after routine waits,"
            yield from time_deadlock(fleet, f"hub-deadlock-{library}-{shape}", shape, what)
