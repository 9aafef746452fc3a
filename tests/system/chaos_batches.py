"""The batch jobs of the chaos run: PyTorch, containers and MPI, each healthy, crashing and hung."""
import itertools
import re
import shlex
from typing import Callable, NamedTuple

from containers import RUNTIMES, inside
from harness import USER, Cluster, Result
from pytorch import DEBIAN, install

NUMBERS = itertools.count()
# Each job holds one CPU on each of two nodes, so that it leaves room for the timed ones.
# UCX cannot open a peer's /proc/PID/fd across user namespaces.
SRUN = "UCX_POSIX_USE_PROC_LINK=n srun --overcommit --cpu-bind=none"


class Kind(NamedTuple):
    name: str
    script: Callable[[], str]
    status: int | None  # None if it hangs until it is cancelled
    verdict: str | None = None


def kinds(cluster: Cluster) -> list[Kind]:
    """Skips the test if a container runtime is not installed."""
    def torch(program: str, *arguments) -> Callable[[], str]:
        install(cluster, program)
        return lambda: DEBIAN.script("srun", program, *arguments, per_node=1)

    def run(options: str, command: str, runtime: str = "", image: str = "full"):
        words = inside(runtime, image, folder=cluster.folder) if runtime else []
        return lambda: f"{SRUN} {options} {shlex.join(words)} {command}"

    crash = "sh -c '[ $SLURM_PROCID = 0 ] || exec /opt/wait crash'"
    found = [Kind("PyTorch", torch("gloo_shapes.py", "healthy", 0), 0),
             Kind("PyTorch crash", torch("torch_crash.py", "raise"), 1, "crash.exit"),
             Kind("Gloo hang", torch("gloo_shapes.py", "alone", 0), None, "hang.stalled"),
             Kind("MPI hang", run("-n4 --mpi=pmi2", "./shapes-mpich pair"), None, "hang.deadlock")]
    for runtime, hang in zip(RUNTIMES, ("mismatch", "skip")):
        found += [Kind(runtime, run("-n2 --mpi=pmi2", "./sum-mpich", runtime), 0),
                  Kind(f"{runtime} crash", run("-n2", crash, runtime, "glibc"), 139,
                       "crash.signal"),
                  Kind(f"{runtime} hang", run("-n4 --mpi=pmi2", f"./shapes-mpich {hang}", runtime),
                       None, "hang.deadlock")]
    return found


class Submission:
    """A job that is known by its name, since a killed slurmctld gives its last ids again."""

    def __init__(self, cluster: Cluster, kind: Kind):
        self.cluster, self.name = cluster, f"batch-{next(NUMBERS)}"
        script = (f"echo placed $SLURM_JOB_ID $SLURM_JOB_NODELIST; {kind.script()};"
                  " status=$?; echo status $status; exit $status")
        self.accepted = cluster.run(
            "sbatch", "-N2", "--no-requeue", "--mem=1G", f"--job-name={self.name}",
            f"--output={self.name}.log", f"--wrap={script}", user=USER).status == 0

    @property
    def result(self) -> Result:
        """Its status is None while it runs. Its output has a line "JOB NODE" for each node."""
        path = self.cluster.folder / f"{self.name}.log"
        log = path.read_text(errors="replace") if path.exists() else ""
        status = re.search(r"^status (\d+)$", log, re.MULTILINE)
        placed = re.search(r"^placed (\d+) (.*)$", log, re.MULTILINE)
        # A list of two nodes has both of their numbers.
        parts = [f"{placed[1]} n{number}\n" for number in re.findall(r"\d+", placed[2])
                 ] if placed else []
        return Result(int(status[1]) if status else None, "".join(parts), log)

    def is_gone(self) -> bool:
        queue = self.cluster.run("squeue", "--noheader", f"--name={self.name}")
        return queue.status == 0 and not queue.out

    def cancel(self) -> None:
        self.cluster.run("scancel", f"--name={self.name}")
