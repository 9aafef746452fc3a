"""Drives the sandbox: real Slurm, munge and MPI, with nothing mocked.

A test waits for a condition with `wait_for`, and never sleeps. To show that something does not
happen, it waits for something that would have come later: see `Cluster.decide`.
"""
import hashlib
import json
import os
import re
import select
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from gpus import Gpus

CHECKOUT = Path(__file__).resolve().parents[2]
SANDBOX = CHECKOUT / "scripts/sandbox"
HOME = Path("/var/lib/rollcall-sandbox")
CACHE = Path("/var/cache/rollcall-tests")
CONFIG = HOME / "etc/rollcall.conf"
# Set by scripts/test sanitized: the folder in which ASan and UBSan report.
SANITIZED = os.environ.get("SANITIZER_REPORTS")

# Accounts that every Debian has.
USER = "nobody"
OTHER_USER = "daemon"

QUICK = {"heartbeat": "1s", "check_interval": "200ms", "slurm_poll": "200ms", "hold": "500ms"}
# With this heartbeat a daemon that the machine delays for some seconds does not count as silent.
SLOW_HEARTBEAT = "5s"
DEADLINE = 30

BIGPHYS = "/var/tmp/root/proc/bigphysarea"
MEMINFO = "/var/tmp/root/proc/meminfo"


def bigphys(largest_mb):
    return ("Big physical area, size 524288 kB\n"
            "                       free list:             used list:\n"
            "number of blocks:             9                      0\n"
            f"size of largest block: {largest_mb * 1024:8} kB                   0 kB\n"
            "total:                   524288 kB                   0 kB\n")


def meminfo(available_mb):
    return f"MemTotal: 16777216 kB\nMemFree: 65536 kB\nMemAvailable: {available_mb * 1024} kB\n"


def on_rank(rank, command, otherwise="exec sleep 60"):
    """A task that runs `command` as one rank, or as any of a pattern of them, once all ranks of
    the step have started."""
    mark = "started-$SLURM_JOB_ID.$SLURM_STEP_ID"
    barrier = f"until set -- {mark}-*; [ $# = $SLURM_STEP_NUM_TASKS ]; do sleep 0.02; done"
    return "sh", "-c", (f": >{mark}-$SLURM_PROCID; case $SLURM_PROCID in "
                        f"{rank}) {barrier}; {command};; *) {otherwise};; esac")


def nodes(first, last):
    return {f"n{number}" for number in range(first, last + 1)}


def wait_for(look, wanted=..., within=DEADLINE):
    """Calls `look` until it returns `wanted`, or else anything true, and returns that."""
    __tracebackhide__ = True
    deadline = time.monotonic() + within
    while True:
        seen = look()
        if seen if wanted is ... else seen == wanted:
            return seen
        if time.monotonic() > deadline:
            expected = "" if wanted is ... else f", not {wanted!r}"
            raise AssertionError(f"after {within} s it is still {seen!r}{expected}")
        time.sleep(0.05)


class Result:
    """What a command did."""

    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out, err

    def __repr__(self):
        return f"<status {self.status}, out {self.out!r}, err {self.err!r}>"

    def ok(self):
        __tracebackhide__ = True
        assert self.status == 0, self
        return self

    @property
    def lines(self):
        """Rollcall's lines to the user."""
        return [line for line in self.err.splitlines() if line.startswith("rollcall:")]

    @property
    def shown(self):
        """The code of each finding that the user was told of."""
        return re.findall(r"^rollcall: .* \[([a-z]+\.[a-z-]+)\]$", self.err, re.MULTILINE)

    def __getitem__(self, key):
        return json.loads(self.out)[key]

    @property
    def codes(self):
        return [finding["code"] for finding in self["findings"]]

    def finding(self, code):
        __tracebackhide__ = True
        assert self.codes.count(code) == 1, self
        return self["findings"][self.codes.index(code)]


class Process:
    """A command that runs while the test goes on."""

    def __init__(self, *command, env=None, cwd=None):
        # The caller's own Slurm or Rollcall must not reach into the sandbox.
        own = {name: value for name, value in os.environ.items() if name == "ROLLCALL_BUILD"
               or not name.startswith(("SLURM", "SBATCH", "SALLOC", "SRUN", "ROLLCALL", "TMPDIR"))}
        self.received = ""
        self.child = subprocess.Popen(
            [str(word) for word in command], env=own | (env or {}), cwd=cwd, text=True,
            errors="surrogateescape", stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE)

    def expect(self, text, within=DEADLINE):
        """Waits for this text on standard error, while the command goes on."""
        __tracebackhide__ = True
        deadline = time.monotonic() + within
        while text not in self.received:
            ready = select.select([self.child.stderr], [], [], max(deadline - time.monotonic(), 0))
            more = os.read(self.child.stderr.fileno(), 65536) if ready[0] else b""
            assert more, f"it has said {self.received!r}, not {text!r}"
            self.received += more.decode(errors="surrogateescape")
        return self

    def finish(self, stdin="", within=2 * DEADLINE):
        try:
            out, err = self.child.communicate(stdin, timeout=within)
        except subprocess.TimeoutExpired:
            self.child.kill()
            self.child.wait()
            raise
        return Result(self.child.returncode, out, self.received + err)


def call(*command, stdin="", within=2 * DEADLINE, **options):
    return Process(*command, **options).finish(stdin, within)


def sandbox(*arguments, **options):
    return call(SANDBOX, *arguments, **options)


def sandbox_is_up():
    return sandbox("run", "true").status == 0


class Cluster:
    """A running sandbox. Commands run in `folder`, which all hosts share and all users can write.
    Jobs are an ordinary user's, and everything else is root's, unless a test says otherwise."""

    def __init__(self, folder, size):
        self.folder = folder
        self.nodes = nodes(1, size)
        self.with_gpus = set()

    # Commands

    def start(self, *command, user="root", env=None):
        return Process(SANDBOX, "run", "--user", user, *command, env=env, cwd=self.folder)

    def run(self, *command, stdin="", **options):
        return self.start(*command, **options).finish(stdin)

    def on(self, host, script, stdin=""):
        return sandbox("on", host, "sh", "-ec", script, stdin=stdin, cwd=self.folder).ok().out

    def on_each(self, hosts, script, stdin=""):
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda host: self.on(host, script, stdin), hosts))

    def start_job(self, *command, user=USER, env=None):
        return self.start("timeout", "--kill-after=5", DEADLINE, *command, user=user, env=env)

    def srun(self, *arguments, **options):
        return self.start_job("srun", *arguments, **options).finish()

    def salloc(self, *arguments, **options):
        return self.start_job("salloc", "--quiet", *arguments, **options).finish()

    def sbatch(self, *arguments, script, **options):
        """Waits for the job, and returns its status and output as if it had run here."""
        job = self.start_job("sbatch", "--parsable", "--output=%j.out", "--error=%j.err",
                             *arguments, f"--wrap={script}", **options).finish().ok().out.strip()
        # sbatch --wait would look only every few seconds.
        wait_for(lambda: self.run("squeue", "--noheader", "--jobs", job).ok().out, "")
        status, signal = re.search(r" ExitCode=(\d+):(\d+)",
                                   self.run("scontrol", "show", "job", job).out).groups()
        return Result(128 + int(signal) if int(signal) else int(status),
                      (self.folder / f"{job}.out").read_text(),
                      (self.folder / f"{job}.err").read_text())

    def rollcall(self, *arguments, **options):
        return self.run("rollcall", *arguments, "--json", **options)

    # What Slurm says

    def reasons(self):
        """Slurm's reason for each node that takes no jobs."""
        lines = self.run("sinfo", "--noheader", "--Node", "--states=drain,down", "--format=%N %E")
        return dict(line.split(" ", 1) for line in lines.ok().out.splitlines())

    def drained(self):
        return set(self.reasons())

    def scontrol_update(self, hostlist, state, *more):
        self.run("scontrol", "update", f"NodeName={hostlist}", f"State={state}", *more).ok()

    def last_job(self):
        jobs = self.run("squeue", "--noheader", "--states=all", "--format=%A").ok().out
        return max(map(int, jobs.split()))

    def cancel(self, job):
        """Ends the latest job, which `job` runs."""
        self.run("scancel", self.last_job()).ok()
        return job.finish()

    def slurmctld_log(self):
        return (HOME / "log/slurmctld.log").read_text()

    # What Rollcall says

    def unhealthy(self):
        """The health of each node that is not ok."""
        return {node["name"]: node["health"] for node in self.rollcall("status")["nodes"]
                if node["health"] != "ok"}

    def check(self, node, name):
        checks = self.rollcall("node", node)["checks"]
        return next(check["status"] for check in checks if check["name"] == name)

    def history(self, *arguments):
        return self.rollcall("history", *arguments)["actions"]

    def actions(self):
        return [(action["verb"], action["nodes"]) for action in self.history()
                if action["verb"] not in ("outage", "recovery")]

    def steps(self, job):
        """The state of each step that the hub knows of."""
        answer = self.rollcall("why", job)
        return {step["id"]: step["state"] for step in answer["steps"]} if answer.status < 2 else {}

    def why(self):
        """The hub's answer on the latest job, once all its steps have ended."""
        job = self.last_job()
        wait_for(lambda: (steps := self.steps(job)) and "running" not in steps.values())
        return self.rollcall("why", job)

    # Daemons; `name` is a node, or "hub"

    def kill(self, name, signal="KILL"):
        sandbox("kill", "--signal", signal, name).ok()

    def restart(self, name):
        sandbox("start", name).ok()

    def log(self, name):
        return sandbox("log", name).ok().out

    def configure(self, **settings):
        """Sets keys of rollcall.conf, and waits for the hub to reload it."""
        kept = [line for line in CONFIG.read_text().splitlines()
                if line.partition(" ")[0] not in settings]
        added = [f"{key} = {value}" for key, value in settings.items()]
        reloads = self.log("hub").count("reloaded")
        CONFIG.with_suffix(".new").write_text("\n".join([*kept, *added, ""]))
        CONFIG.with_suffix(".new").replace(CONFIG)
        wait_for(lambda: self.log("hub").count("reloaded") > reloads)

    def await_notifications(self):
        """Waits until the outbox is empty. A hub that is killed sooner sends a message twice."""
        def waiting():
            page = self.run("curl", "-sf", "--noproxy", "*", "http://head:7411/metrics").ok().out
            return set(re.findall(r'waiting\{channel="\w+"\} (\d+)', page))
        wait_for(waiting, {"0"})

    # Faults

    def write(self, node, path, text):
        self.write_each([node], path, text)

    def write_each(self, names, path, text):
        self.on_each(names, f"mkdir -p $(dirname {path}); cat >{path}.new; mv {path}.new {path}",
                     text)

    def fragment(self, *names):
        self.write_each(names, BIGPHYS, bigphys(largest_mb=96))

    def starve(self, *names):
        self.write_each(names, MEMINFO, meminfo(available_mb=100))

    def heal(self, *names):
        self.write_each(names, BIGPHYS, bigphys(largest_mb=512))
        self.write_each(names, MEMINFO, meminfo(available_mb=15000))

    def heal_together(self, *names):
        """Heals the only unhealthy nodes. The hub acts on none until it has heard from all."""
        self.configure(hold="1h")
        self.heal(*names)
        wait_for(self.unhealthy, {})
        self.configure(hold=QUICK["hold"])

    def gpus(self, node, count=8):
        """Gives a node healthy stand-in GPUs, and waits until the hub has heard of them."""
        sandbox("gpus", node, count).ok()
        self.with_gpus.add(node)
        init = (HOME / "hosts" / node).read_text().split()[0]
        wait_for(lambda: self.check(node, "gpu-driver"), "ok")
        return Gpus(node, f"/proc/{init}/root/var/tmp/root")

    def remove_gpus(self):
        while self.with_gpus:
            node = self.with_gpus.pop()
            sandbox("gpus", node, 0).ok()
            wait_for(lambda: self.check(node, "gpu-driver"), "skipped")

    def give_library(self, names):
        """Installs what ./solver needs on these nodes, and removes it from the others."""
        self.on_each(names, "install -D libmesh.so.1 /var/tmp/lib/libmesh.so.1")
        self.on_each(self.nodes - set(names), "rm -f /var/tmp/lib/libmesh.so.1")

    def decide(self, spare):
        """Has a spare node fail and waits for its drain. Whatever the hub meant to do about older
        facts, it has then done. Returns the other nodes that are drained."""
        self.starve(spare)
        wait_for(lambda: spare in self.drained())
        return self.drained() - {spare}


def built_programs():
    """The folder with the compiled tests/programs, which is kept until their sources change."""
    sources = sorted(path for path in (CHECKOUT / "tests/programs").iterdir() if path.is_file())
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    folder = CACHE / f"programs-{digest[:16]}"
    if not folder.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            fresh = Path(scratch, "programs")
            fresh.mkdir()
            call(CHECKOUT / "tests/programs/build", fresh, within=600).ok()
            fresh.rename(folder)
    return folder


class Stage:
    """Owns the sandbox, and a folder for the jobs that run in it."""

    def __init__(self, top):
        self.programs, self.folder = top / "programs", top / "jobs"
        self.shared = None
        shutil.copytree(built_programs(), self.programs)

    def clear(self):
        self.shared = None
        sandbox("down").ok()

    def boot(self, nodes=8, module_size=4, slurm=(), quick=True, options=(), **settings):
        self.clear()
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(self.programs, self.folder)
        self.folder.chmod(0o1777)
        settings = QUICK | settings if quick else settings
        sandbox("up", "--nodes", nodes, "--module-size", module_size, *options,
                *(f"--set={key}={value}" for key, value in settings.items()),
                *(f"--slurm={line}" for line in slurm), within=600).ok()
        return Cluster(self.folder, nodes)


@contextmanager
def open_stage():
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="rollcall-tests.", dir="/tmp") as top:
        os.chmod(top, 0o755)
        stage = Stage(Path(top))
        try:
            yield stage
        finally:
            stage.clear()
