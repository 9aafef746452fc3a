"""LAMMPS with the tracker against without. Two jobs take turns on the same CPUs, a few milliseconds
at a time, so that changes in the machine's speed fall on both alike."""
import os
import re
import select
import signal
import statistics
import time
from pathlib import Path
from typing import Iterator, NamedTuple

from applications import INPUTS
from figure import Figure, Spread, spread
from harness import DEADLINE, Cluster, Stage, wait_for
from meters import CpuMeter, daemon_on, pids_on
from tracker import hang_option

STEPS_PER_TURN = 10
TURNS = 150


class Job:
    """Two pinned ranks that read their input from a FIFO. They are stopped between their turns,
    since a rank that waits for input spins."""

    def __init__(self, cluster: Cluster, node: str, tracked: bool):
        self.log, self.done = cluster.folder / f"{node}.log", cluster.folder / f"{node}.done"
        script = cluster.folder / f"{node}.in"
        self.input, self.output = open_fifo(script), open_fifo(self.done)
        started = time.perf_counter()
        self.srun = cluster.start_job(
            "srun", f"-w{node}", "-n2", "--mpi=pmix", "--cpu-bind=cores", hang_option(tracked),
            "lmp", "-in", script, "-log", self.log, "-screen", "none", env={"OMP_NUM_THREADS": "1"})
        self.execute((INPUTS / "melt.lammps").read_text() + "thermo 0")
        self.outside_loop = time.perf_counter() - started
        self.in_turns = 0.0
        self.ranks = pids_on(node, "lmp")
        self.signal(signal.SIGSTOP)
        assert len(self.ranks) == 2, self.ranks
        maps = [Path(f"/proc/{pid}/maps") for pid in self.ranks + daemon_on(node)[:1]]
        wait_for(lambda: {"memfd:rollcall-mpi" in each.read_text() for each in maps}, {tracked})

    def signal(self, number: int) -> None:
        for pid in self.ranks:
            os.kill(pid, number)

    def execute(self, commands: str) -> None:
        os.write(self.input, f"{commands}\nprint done append {self.done} screen no\n".encode())
        assert select.select([self.output], [], [], DEADLINE)[0], self.srun.finish()
        os.read(self.output, 64)

    def take_turn(self) -> None:
        started = time.perf_counter()
        self.signal(signal.SIGCONT)
        self.execute(f"run {STEPS_PER_TURN} pre no post no")
        self.signal(signal.SIGSTOP)
        self.in_turns += time.perf_counter() - started

    def finish(self) -> list[float]:
        """Returns LAMMPS's own loop time for each turn."""
        started = time.perf_counter()
        self.signal(signal.SIGCONT)
        os.close(self.input)
        self.srun.finish().ok()
        self.outside_loop += time.perf_counter() - started
        os.close(self.output)
        loops = re.findall(r"Loop time of (\S+) on 2 procs", self.log.read_text())[1:]
        assert len(loops) == TURNS, self.log.read_text()
        return list(map(float, loops))


def open_fifo(path: Path) -> int:
    path.unlink(missing_ok=True)
    os.mkfifo(path)
    path.chmod(0o666)
    return os.open(path, os.O_RDWR)


class Round(NamedTuple):
    """The first two are ratios, and include the daemon's share."""
    loop: float
    whole: float
    daemon_share: float
    added_outside_loop: float
    whole_seconds: float
    step_seconds: float


def run_round(cluster: Cluster, number: int, tracked: bool) -> Round:
    """Compares a job, which has the tracker unless this is a control, with one that has none."""
    trial, base = ("n1", "n2") if number % 2 else ("n2", "n1")
    order = (trial, base) if number // 2 % 2 else (base, trial)
    jobs = {node: Job(cluster, node, tracked and node == trial) for node in order}
    meters, started = {node: CpuMeter(daemon_on(node)) for node in order}, time.perf_counter()
    for turn in range(TURNS):
        for node in order[::-1] if turn % 2 else order:
            jobs[node].take_turn()
    # The daemons run during both jobs' turns, so their time is charged here.
    share = (meters[trial].stop() - meters[base].stop()) / 1000 / (time.perf_counter() - started)
    loops = {node: jobs[node].finish() for node in order}
    whole = {node: job.outside_loop + job.in_turns for node, job in jobs.items()}
    return Round(statistics.median(a / b for a, b in zip(loops[trial], loops[base])) + share,
                 whole[trial] / whole[base] + share, share,
                 jobs[trial].outside_loop - jobs[base].outside_loop, whole[base],
                 statistics.median(loops[base]) / STEPS_PER_TURN)


def interval(values: Spread) -> str:
    return "{:.4f} (95% interval {:.4f} to {:.4f})".format(values.median, *values.interval)


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    cluster = stage.boot(nodes=2, quick=False)
    rounds: dict[bool, list[Round]] = {True: [], False: []}
    for tracked in (True, True, False) * (6 if quick else 16):
        rounds[tracked].append(run_round(cluster, len(rounds[tracked]), tracked))
    trials, controls = (Round(*map(spread, zip(*rounds[tracked]))) for tracked in (True, False))
    yield Figure("lammps", trials.loop.median, 1.01, "times the loop time",
                 f"{interval(trials.loop)} in {len(rounds[True])} rounds, of which the daemon "
                 f"{trials.daemon_share.median:.4f}; off against off {interval(controls.loop)}; "
                 f"{1000 * trials.step_seconds.median:.2f} ms a step")
    yield Figure("lammps-whole-run", trials.whole.median, 1.01, "times",
                 f"{interval(trials.whole)} of {trials.whole_seconds.median:.1f} s; off against "
                 f"off {interval(controls.whole)}; start and end gain "
                 f"{interval(trials.added_outside_loop)} s")
