"""Hung NCCL jobs, against the stand-in in tests/programs/nccl. Its odd rank is 1.

The shapes run side by side as steps of one job, since each must wait some seconds to be found out.
"""
import pytest

from batch import Batch
from harness import CHECKOUT, Result, call, wait_for
from pytorch import DEBIAN, install
from test_kernel_log import FALLEN, KMSG


class Shapes:
    """Each run is MODE.SHAPE, a step of four ranks on two nodes with its own folder and output."""

    def __init__(self, cluster, runs, *options):
        self.cluster, self.runs = cluster, list(runs)
        self.job = Batch(cluster, f"""for run in {" ".join(runs)}; do
            mkdir -p $SLURM_JOB_ID/$run
            (cd $SLURM_JOB_ID/$run
             ROLLCALL_NCCL=${{run%.*}} timeout 120 srun --overlap --cpu-bind=none \\
                 ../../nccl-job -s ../start . ${{run#*.}}; echo "status $?"
            ) >$SLURM_JOB_ID/$run.log 2>&1 &
            done; wait""", *options)
        self.folder = cluster.folder / self.job.id

    def start(self):
        """Lets the shapes begin once every rank is tracked, since some end their rank at once."""
        wait_for(lambda: sum(world["name"].startswith("nccl-") and "?" not in world["states"]
                             for world in self.worlds()), len(self.runs), within=60)
        (self.folder / "start").touch()
        return self

    def log(self, run):
        path = self.folder / f"{run}.log"
        return Result(0, "", path.read_text() if path.exists() else "")

    def expect(self, run, text):
        __tracebackhide__ = True
        wait_for(lambda: text in self.log(run).err or self.log(run), True, within=60)
        return self.log(run)

    def release(self):
        for run in self.runs:
            (self.folder / run / "go").touch()

    def worlds(self):
        self.expect(self.runs[-1], "ready")
        return self.job.ask("watch")["worlds"]


def test_proven_shapes_are_told_and_ended_and_their_look_alikes_are_left_alone(cluster):
    proven = {
        "calls.different": "called ncclAllGather where ranks 0,2-3 called ncclAllReduce",
        "calls.size": "called ncclAllReduce of 8192 bytes where ranks 0,2-3 called",
        "calls.dead": "has not entered it, and is dead",
        "calls.cycle": "wait for each other",
        "calls.cycle-first": "wait for each other",
        "kernels.ahead-different": "as collective number 4",
    }
    healthy = Shapes(cluster, ["calls.late", "kernels.ahead", "kernels.stuck", "calls.groups"],
                     "--rollcall-hang=cancel").start()
    hung = Shapes(cluster, proven, "--rollcall-hang=cancel").start()
    for run, text in proven.items():
        log = hung.expect(run, "status ")
        assert text in log.err and "ends this NCCL run" in log.err, log
        assert log.shown == ["hang.dead-rank" if "dead" in run else "hang.deadlock"], log
    found = [finding for finding in hung.job.ask()["findings"] if "hang." in finding["code"]]
    assert sorted(finding["ranks"] for finding in found) == ["0-3", "0-3", "1", "1", "1", "1"]

    healthy.job.held_for(8)
    wait_for(lambda: sorted(world["states"].replace("z", ".") for world in healthy.worlds()),
             ["....", "C.CC", "CCCC", "CGCC"])
    healthy.release()
    for run in healthy.runs:
        assert not healthy.expect(run, "status 0").lines


@pytest.mark.thorough
def test_the_other_shapes(cluster):
    proven = ["kernels.different", "kernels.killed", "kernels.cycle", "kernels.crossed",
              "calls.sub"]
    healthy = Shapes(cluster, ["calls.late-first", "kernels.graphs", "calls.far-ahead",
                               "calls.open-group", "calls.simulated", "kernels.groups",
                               "kernels.resting"], "--rollcall-hang=cancel").start()
    hung = Shapes(cluster, proven, "--rollcall-hang=cancel").start()
    for run in proven:
        assert "ends this NCCL run" in hung.expect(run, "status ").err
    healthy.job.held_for(8)
    healthy.release()
    for run in healthy.runs:
        assert not healthy.expect(run, "status 0").lines


@pytest.mark.thorough
def test_a_rank_held_on_a_faulty_gpu_is_blamed_on_its_node_and_not_ended(boot):
    cluster = boot(nodes=2, stall_after="4s")
    held = Shapes(cluster, ["kernels.held"], "--rollcall-hang=cancel").start()
    held.job.held_for(6)
    assert held.job.ask().ok().finding("hang.waiting")["ranks"] == "1"
    cluster.on("n1", f"echo '{FALLEN}' >>{KMSG}")
    wait_for(lambda: "hang.stalled" in held.job.ask().codes)
    finding = held.job.ask().finding("hang.stalled")
    assert (finding["blame"], finding["nodes"], finding["ranks"]) == ("node", "n1", "1")
    held.expect("kernels.held", "there is a GPU fault on n1")
    held.release()
    held.expect("kernels.held", "status 0")


@pytest.mark.thorough
@pytest.mark.parametrize("launcher", ["torchrun", "standalone"])
def test_under_torchrun_each_run_is_told_and_ended(cluster, launcher):
    script = cluster.folder / "nccl-rank"
    script.write_text("""#!/bin/sh
        folder=$SLURM_JOB_ID/$TORCHELASTIC_RESTART_COUNT
        mkdir -p $folder; exec ./nccl-job $folder different""")
    script.chmod(0o755)
    restarts = int(launcher == "standalone")
    job = Batch(cluster, DEBIAN.script(launcher, "./nccl-rank", per_node=2 + 2 * restarts,
                                       options=f"--no_python --max_restarts={restarts}")
                + "; echo went on", "--rollcall-hang=cancel",
                size=(f"--nodes={2 - restarts}", "--exclusive"))
    job.expect("went on")
    assert job.log.shown.count("hang.deadlock") == 1 + restarts, job
    assert "called ncclAllGather where ranks 0,2-3" in job.log.err
    assert not [code for code in job.log.shown if "crash." in code], job
    codes = job.ask().codes
    assert "hang.deadlock" in codes and not [code for code in codes if "crash." in code]


@pytest.mark.thorough
def test_python_ranks_get_their_lines_and_are_still_judged_outside_nccl(boot):
    cluster = boot(nodes=4, stall_after="6s")
    call("mpicc.openmpi", "-shared", "-fPIC", "-D_GNU_SOURCE", "-pthread", "-o",
         cluster.folder / "libnccl-job.so", *(CHECKOUT / "tests/programs/nccl").glob("*.c"), "-xc",
         "-", stdin="#include <mpi.h>\nvoid start_mpi(void) { MPI_Init(0, 0); }").ok()
    program = install(cluster, "nccl_rank.py")
    outside = DEBIAN.submit(cluster, "slurm", program, "healthy", "gloo", per_node=1)
    both = Batch(cluster, f"timeout 120 srun --mpi=pmix {DEBIAN.python} {program} different mpi")
    assert both.culprits("hang.deadlock") == "1"
    assert "; rank 1 is at nccl_rank.py:15" in both.log.err
    assert sorted(world["states"].replace("z", ".") for world in both.ask("watch")["worlds"]) == [
        "....", "CCCC"]
    assert outside.culprits("hang.stalled") == "1"
    assert "nccl_rank.py:21" in outside.log.err and outside.log.shown == ["hang.stalled"], outside
