"""Runs jobs through a seeded series of outages, faults and admins' doings, and checks all the while
that Rollcall does no harm. The seed fixes the series; how it meets the jobs is up to the machine.

Slurm fails jobs and forgets drains by itself when slurmctld or munged is away. So each job has a
twin with --rollcall=off, and neither is held against Rollcall if it met an outage of Slurm's.
The batch jobs of chaos_batches.py run beside these. They have no twins, and their verdicts count.
"""
import itertools
import math
import random
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from chaos_batches import Kind, Submission, kinds
from harness import BIGPHYS, Cluster, Result, bigphys, wait_for
from outages import cut_off, disk_full, frozen, give_small_disk, killed, stopped, stored

NODES, MODULE_SIZE, MOST_HELD = 8, 2, 3
SETTINGS = {"drain_limit": "38%", "drain_rate": "100%", "stall_after": "6s"}
SLURM = ("slurmctld", "munged")
SMALL_DISKS = ("hub", "n1")
OURS = "rollcall: "
PLUGIN_ERROR = r"spank|rollcall\.so"
MOST_OUTAGES = 3
BATCH_STREAMS = 2
VERDICT_WITHIN = 45  # seconds with no outage

# The options and the command of srun; its status; how long Rollcall may keep it: see limits.md.
KINDS = [(["--mpi=pmi2"], "exec ./sum-mpich >/dev/null", 0, 1.2),
         (["--rollcall=strict"], "true", 0, 1.2 + 1.2),
         ([], "exit 3", 3, 1.2 + 2)]


@dataclass
class Span:
    began: float
    ended: float = math.inf

    def meets(self, other: "Span", after: float = 0) -> bool:
        return self.began <= other.ended + after and other.began <= self.ended


@dataclass
class Job:
    span: Span
    result: Result
    wanted: int | None
    allowance: float
    twin: "Job | None" = None
    kind: Kind | None = None  # of a batch job

    @property
    def seconds(self) -> float:
        return self.span.ended - self.span.began


class Chaos:
    def __init__(self, cluster: Cluster, seed: int):
        self.cluster, self.dice = cluster, random.Random(seed)
        self.names = sorted(cluster.nodes)
        self.began = time.monotonic()
        self.active: dict[tuple, tuple[ExitStack, Span]] = {}  # by kind and name
        self.past: list[tuple] = []  # the kind, name and span of every outage
        self.faulty: set[str] = set()
        self.drainable: set[str] = set()  # faulty or held since the hub was last in step
        self.resumed: set[str] = set()  # by the admin, since the hub last knew them to be well
        self.admins: dict[str, str] = {}  # the reason of each drain of the admin's
        self.held: set[str] = set()  # by Rollcall, when last seen
        self.jobs: list[Job] = []
        self.batches: list[Job] = []
        self.over = threading.Event()
        self.submitting = threading.Lock()  # held to let nodes fall idle
        self.counts: Counter = Counter()

    def note(self, what: str, *details) -> None:
        self.counts[what] += 1
        print(f"{time.monotonic() - self.began:6.1f} {what}", *details)

    # Jobs

    def run_job(self, options: list[str], script: str, wanted: int, allowance: float) -> Job:
        span = Span(time.monotonic())
        mark = self.cluster.folder / f"{threading.get_ident()}.srun"
        result = self.cluster.start_job(
            "sh", "-c", f'echo $$ >{mark}; exec "$@"', "sh",
            "srun", "-N2", "--mem=20M", "--quiet", *options,
            "sh", "-c", f"echo $SLURM_JOB_ID $SLURMD_NODENAME; {script}").finish()
        mark.unlink()
        span.ended = time.monotonic()
        return Job(span, result, wanted, allowance)

    def run_twins(self) -> None:
        options, *rest = KINDS[len(self.jobs) % len(KINDS)]
        with ThreadPoolExecutor(1) as pool:
            twin = pool.submit(self.run_job, [*options, "--rollcall=off"], *rest)
            job = self.run_job(options, *rest)
        job.twin = twin.result()
        self.jobs.append(job)

    def run_jobs(self) -> None:
        while not self.over.is_set():
            self.run_twins()

    def quiet_for(self, job: Job) -> float:
        """Seconds since the job began or an outage ended, whichever is later."""
        return time.monotonic() - max([job.span.began, *(span.ended for *_, span in self.past)])

    def run_batch(self, kind: Kind) -> None:
        span = Span(time.monotonic())
        batch = Submission(self.cluster, kind)
        job = Job(span, batch.result, kind.status, 0, kind=kind)
        while batch.accepted and batch.result.status is None and not batch.is_gone():
            if kind.status is None and kind.verdict in batch.result.shown:
                time.sleep(3)  # a chance to show it again
                break
            # A step that slurmctld has forgotten can wait for ever.
            if self.quiet_for(job) > VERDICT_WITHIN or (
                    self.met(job, ["slurmctld"], [killed], after=10)
                    and time.monotonic() - span.began > 2 * VERDICT_WITHIN):
                break
            time.sleep(0.5)
        status = batch.result.status
        # A killed slurmctld may come back with a job that has ended since its last save.
        wait_for(lambda: batch.is_gone() or (
            status is None or self.met(job, ["slurmctld"], [killed])) and batch.cancel(),
            within=120)
        span.ended = time.monotonic()
        job.result = Result(status, batch.result.out, batch.result.err)
        print(f"{span.ended - self.began:6.1f} {batch.name}, {kind.name}, after "
              f"{job.seconds:.0f} s: status {status}, shown {job.result.shown}")
        if batch.accepted:
            self.batches.append(job)

    def run_batches(self, order) -> None:
        while not self.over.is_set():
            with self.submitting:
                kind = next(order)
            self.run_batch(kind)

    # Outages

    def begin(self, kind, name: str) -> None:
        self.note(kind.__name__, name)
        stack, span = ExitStack(), Span(time.monotonic())
        self.active[kind, name] = stack, span
        self.past.append((kind, name, span))
        stack.enter_context(kind(self.cluster, name))

    def end(self, kind, name: str) -> None:
        print(f"{time.monotonic() - self.began:6.1f} no longer {kind.__name__} {name}")
        stack, span = self.active.pop((kind, name))
        stack.close()
        span.ended = time.monotonic()

    def strike(self, kind, name: str) -> None:
        """A full disk goes with any other outage. A hub cannot start on one after a clean stop."""
        others = {other for other, victim in self.active if victim == name}
        if name == "hub" and {stopped, disk_full} <= others | {kind}:
            self.end(others.pop(), name)
        elif kind is not disk_full or kind in others:
            for other in others if kind is disk_full else others - {disk_full}:
                self.end(other, name)
        if len(self.active) >= MOST_OUTAGES:
            self.end(*next(iter(self.active)))
        self.begin(kind, name)

    def strike_slurm(self, kind, name: str) -> None:
        """It lasts until Slurm runs a job again."""
        self.look()
        self.begin(kind, name)
        self.pause(2)
        self.end(kind, name)
        span = self.past[-1][2]
        wait_for(self.slurm_runs_a_job, within=90)
        if (kind, name) == (killed, "slurmctld"):  # it has only what it had last saved
            # An srun whose job it has forgotten would wait for ever.
            self.cluster.on("head", "kill $(cat *.srun) || true")
            reasons = self.cluster.reasons()
            self.held = {node for node, reason in reasons.items() if reason.startswith(OURS)}
            self.admins = {node: reason for node, reason in reasons.items()
                           if reason.startswith("ticket")}
        span.ended = time.monotonic()

    def slurm_runs_a_job(self) -> bool:
        """Hung jobs can fill the nodes that are left. They are cancelled once they have a verdict,
        which takes the hub and the daemons."""
        if self.run_job(["--rollcall=off", "--immediate=10"], "true", 0, 0).result.status == 0:
            return True
        print(self.cluster.run("sh", "-c", "squeue; sinfo").out)
        # A killed slurmctld comes back with jobs that have ended since it last saved its state.
        self.cluster.run("sh", "-c", "squeue -h -tR -o '%i %M' | awk '$2 !~ /^0:/ {print $1}'"
                                     " | xargs -r scancel")
        for outage in list(self.active):
            self.end(*outage)
        return False

    # Faults, and the admin

    def plant(self, names: list[str]) -> None:
        self.note("fault", *names)
        self.cluster.fragment(*names)
        self.faulty |= set(names)
        self.drainable |= set(names)

    def heal(self, names: list[str]) -> None:
        self.note("heal", *names)
        self.cluster.write_each(names, BIGPHYS, bigphys(largest_mb=512))
        self.faulty -= set(names)

    def admin_resumes(self, node: str) -> None:
        self.note("admin's resume", node)
        self.admins.pop(node, None)
        self.resumed.add(node)
        # It fails if the node has returned meanwhile.
        self.cluster.run("scontrol", "update", f"NodeName={node}", "State=undrain")

    def admin_drains(self, node: str) -> None:
        for earlier in list(self.admins):  # the jobs need nodes too
            self.admin_resumes(earlier)
        self.note("admin's drain", node)
        self.resumed.add(node)  # if only by a slurmctld that forgets
        self.admins[node] = f"ticket {self.counts.total()}"
        self.cluster.scontrol_update(node, "drain", f"Reason={self.admins[node]}")

    def look(self) -> None:
        reasons = self.cluster.reasons()
        assert self.admins.items() <= reasons.items(), "an admin's drain was touched"
        held = {node for node, reason in reasons.items() if reason.startswith(OURS)}
        assert len(held) <= MOST_HELD or held <= self.held, f"past the limit: {reasons}"
        assert held - self.held <= self.drainable, f"a false drain: {reasons}"
        self.held = held

    def pause(self, most: float) -> None:
        """Part of the series, and no wait for anything."""
        time.sleep(self.dice.uniform(0, most))

    def scattered(self) -> list[str]:
        """One node of each module, which is more than the limit lets Rollcall hold."""
        return [self.dice.choice(self.names[first:first + MODULE_SIZE])
                for first in range(0, NODES, MODULE_SIZE)]

    def deck(self) -> list:
        """Everything once, so that a short run misses nothing."""
        def node() -> str:
            return self.dice.choice(self.names)

        def module() -> list[str]:
            first = self.dice.randrange(0, NODES, MODULE_SIZE)
            return self.names[first:first + MODULE_SIZE]

        cards = [(self.strike, kind, name) for kind in (killed, stopped, frozen, cut_off)
                 for name in ("hub", node())]
        cards += [(self.strike, disk_full, name) for name in SMALL_DISKS]
        cards += [(self.strike_slurm, kind, name) for kind in (killed, frozen) for name in SLURM]
        cards += [(self.plant, names) for names in ([node()], [node()], self.scattered(), module())]
        cards += [(self.heal, names) for names in (module(), self.scattered(), self.names)]
        cards += [(self.admin_resumes, name) for name in module()]
        cards += [(self.admin_drains, node()), (self.calm,), (self.calm,)]
        self.dice.shuffle(cards)
        return cards

    def calm(self) -> None:
        """Ends every outage, and waits until the hub has caught up with the nodes and Slurm."""
        self.note("calm")
        for outage in list(self.active):
            self.end(*outage)
        with self.submitting:  # a fragmented pool is judged only on an idle node
            wait_for(self.disagreements, [], within=60)
        self.resumed &= self.faulty | set(self.admins)
        self.drainable = self.faulty | self.held

    def disagreements(self) -> list:
        self.look()
        status, reasons = self.cluster.rollcall("status"), self.cluster.reasons()
        if status.status > 1:
            return [status]
        found = [code for code in status.codes if code.startswith("hub.")]
        excused = "drain.limit" in status.codes or any(
            finding["blame"] == "site" for finding in status["findings"])
        for node in status["nodes"]:
            name = node["name"]
            if (node["health"], node["reason"]) != ("fail" if name in self.faulty else "ok",
                                                    reasons.get(name)):
                found.append((node, reasons.get(name)))
            elif name in self.faulty - self.resumed - set(reasons) and not excused:
                found.append(f"{name} is faulty and in service")
        return found

    # The verdict

    def check_agreement(self) -> None:
        self.calm()
        self.heal(self.names)
        self.calm()

        def left() -> set[str]:
            """Those that have relapsed too often wait for the admin."""
            status = self.cluster.rollcall("status")
            if "node.relapsing" in status.codes:
                self.cluster.rollcall("resume", status.finding("node.relapsing")["nodes"])
            self.look()
            return self.held

        wait_for(left, set())
        wait_for(self.disagreements, [])
        wait_for(lambda: stored(self.cluster, "SELECT * FROM action WHERE outcome = 'pending'"), [])
        self.counts["drains by Rollcall"] = stored(
            self.cluster, "SELECT count(*) FROM action WHERE verb = 'drain'")[0][0]

    def met(self, job: Job, names, ways=None, after: float = 0) -> bool:
        return any(name in names and kind in (ways or [kind]) and span.meets(job.span, after)
                   for kind, name, span in self.past)

    def check_jobs(self) -> list[Job]:
        """Returns those that met no outage of Slurm's."""
        fair = [job for job in self.jobs if not self.met(job, SLURM)]
        for job in self.jobs:
            assert not re.search(PLUGIN_ERROR, job.result.err), job
            assert job.result.status == job.wanted or job not in fair or (
                job.twin.result.status != job.wanted), job
            if job.result.status != job.wanted:
                self.note("job that Slurm failed", job.result)
        self.counts.update({"jobs": len(self.jobs), "jobs clear of Slurm's outages": len(fair)})
        return fair

    def check_batches(self) -> list[Job]:
        """Returns those that met no outage of Slurm's."""
        faults = []
        for job in self.batches:
            assert job.kind
            shown = [code for code in job.result.shown if code.startswith(("crash.", "hang."))]
            wanted = [job.kind.verdict] if job.kind.verdict else []
            ran = job.result.status == job.wanted and (job.wanted is not None or shown == wanted)
            if max(Counter(job.result.shown).values(), default=0) > 1:
                faults.append(("shown twice", job))
            elif not ran and self.met(job, SLURM, after=5):
                self.note("batch job that Slurm failed", job)
            elif job.result.status != job.wanted or re.search(PLUGIN_ERROR, job.result.err):
                faults.append(("harmed", job))
            elif not shown and wanted and self.met(
                    job, job.result.out.split(), [killed, stopped, frozen], after=2):
                self.note("crash on a node without its daemon", job.kind.name)
            elif shown != wanted:
                faults.append(("wrong verdict", job))
            else:
                self.counts[job.kind.name] += 1
                self.counts["verdicts shown once"] += len(wanted)
        assert faults == [], "\n".join(map(str, faults))
        return [job for job in self.batches if not self.met(job, SLURM, after=5)]

    def may_be_unheard(self, job: Job, node: str) -> bool:
        """A daemon that is away does not hear of a step, and a killed one has only its disk."""
        later = Job(Span(job.span.began), job.result, 0, 0)
        return self.met(job, [node], [killed, stopped, frozen], after=2) or (
            self.met(job, [node], [disk_full], after=2)
            and self.met(later, [node], [killed, stopped]))

    def check_events(self, fair: list[Job]) -> None:
        # A killed slurmctld gives its last ids again.
        runs = [(job, *line.split()) for job in fair for line in job.result.out.splitlines()
                if not self.met(job, ["slurmctld"], [killed], after=10)]
        wanted = {(int(id), node) for job, id, node in runs if not self.may_be_unheard(job, node)}
        assert wanted
        wait_for(lambda: wanted - set(stored(
            self.cluster, "SELECT job, node FROM step JOIN part ON key = step")), set())
        assert stored(self.cluster, "SELECT node, time, codes FROM past WHERE codes NOT NULL"
                                    " GROUP BY 1, 2, 3 HAVING count(*) > 1") == []
        assert stored(self.cluster, "SELECT node, note FROM past WHERE note LIKE '%missing%'") == []
        self.counts["reports of steps checked"] = len(wanted)

    def run(self, seconds: float) -> list[Job]:
        """Plays whole decks until the time is up. Returns the jobs that Rollcall answers for."""
        for name in SMALL_DISKS:
            give_small_disk(self.cluster, name)
        self.plant(self.scattered())
        wait_for(lambda: self.look() or len(self.held), MOST_HELD)
        batch_kinds = kinds(self.cluster)
        order = itertools.cycle(self.dice.sample(batch_kinds, len(batch_kinds)))
        with ThreadPoolExecutor(1 + BATCH_STREAMS) as pool:
            jobs = pool.submit(self.run_jobs)
            batches = [pool.submit(self.run_batches, order) for _ in range(BATCH_STREAMS)]
            try:
                while not self.past or time.monotonic() - self.began < seconds:
                    for play, *arguments in self.deck():
                        play(*arguments)
                        self.pause(2 if seconds else 0.3)
                        self.look()
                self.over.set()
                jobs.result()  # none may need an outage to end
            finally:
                self.over.set()
                for outage in list(self.active):  # a hang is found only with the hub
                    self.end(*outage)
            for stream in batches:
                stream.result()
        self.check_agreement()
        self.run_twins()
        assert self.jobs[-1].result.status == self.jobs[-1].wanted, self.jobs[-1]
        fair = self.check_jobs()
        self.check_events(fair + self.check_batches())
        return fair
