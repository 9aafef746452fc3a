"""MPI jobs that run in the background of a test."""
import json

from harness import USER, Result, wait_for
from mpis import MPIS

# Debian's MPIs, which are always installed.
INTERFACES = {"openmpi": "pmix", "mpich": "pmi2"}
# The last argument of a `crash` that is to wait for Batch.crash_once_tracked.
GO = "go-$SLURM_JOB_ID"


def launch(mpi, launcher, program, *arguments):
    start = MPIS[mpi].launcher(launcher)
    return " ".join([start, f"./{program}-{mpi}", *map(str, arguments)])


class Batch:
    """A batch job of four ranks on two nodes, which goes on while the test does."""

    def __init__(self, cluster, script, *options, size=("-N2", "-n4"), env=None):
        self.cluster, self.script = cluster, script
        self.id = cluster.run("sbatch", "--parsable", "--output=%j.log", *size, *options,
                              f"--wrap={script}", user=USER, env=env).ok().out.strip()

    def __repr__(self):
        return f"<{self.script}: {self.log.err!r}>"

    @property
    def log(self):
        path = self.cluster.folder / f"{self.id}.log"
        return Result(0, "", path.read_text(errors="replace") if path.exists() else "")

    def expect(self, text):
        __tracebackhide__ = True
        wait_for(lambda: text in self.log.err or self, True, within=60)
        return self

    def ask(self, command="why"):
        return self.cluster.rollcall(command, self.id, user=USER)

    def culprits(self, code):
        __tracebackhide__ = True
        return self.expect(f"[{code}]").ask().finding(code)["ranks"]

    def held_for(self, seconds):
        """Waits until ranks have been held so long that the hub has judged them more than once."""
        wait_for(lambda: any(finding["evidence"].get("waited", 0) >= 1000 * seconds
                             for finding in self.ask()["findings"]) or self, True, within=60)

    def wait_until_tracked(self):
        def states():
            answer = json.loads(self.ask("watch").out or "{}")
            return "".join(world["states"] for world in answer.get("worlds", []))

        wait_for(lambda: len(states().replace("?", "")), 4, within=60)

    def crash_once_tracked(self):
        """Lets a `crash` that waits for GO go on, and waits for the job's end."""
        self.wait_until_tracked()
        (self.cluster.folder / f"go-{self.id}").touch()
        wait_for(lambda: self.cluster.run("squeue", "-h", "-j", self.id).out, "", within=60)
        return self.log

    def signal_rank(self, node, signal, rank):
        self.cluster.on(node, f"""for pid in $(pgrep shapes); do
            if grep -qzE '^(PMI_RANK|OMPI_COMM_WORLD_RANK|PMIX_RANK)={rank}$' /proc/$pid/environ
            then kill -{signal} $pid; fi; done""")

    def cancel(self):
        self.cluster.run("scancel", "--signal=KILL", "--full", self.id)
