"""A PyTorch job that waits for peers that were never started, and jobs that only look so."""
import pytest

from batch import Batch
from harness import wait_for
from pytorch import DEBIAN, TORCHES, install

CODE = "launch.idle-nodes"
QUICK = {"ROLLCALL_CHECK_IN": "2s"}


def submit(cluster, script):
    return Batch(cluster, script, size=("-N2", "-n2", "--exclusive"), env=QUICK)


def script(cluster, torch, launcher, **layout):
    return torch.script(launcher, install(cluster, "torch_meet.py"), per_node=1, **layout)


def check_told(job):
    finding = job.expect(f"[{CODE}]").ask().finding(CODE)
    assert [code for code in job.log.shown if "binding" not in code] == [CODE], job
    job.cancel()
    return finding


@pytest.mark.parametrize("torch", TORCHES, ids=str)
def test_a_forgotten_srun_is_explained(cluster, torch):
    torchrun = submit(cluster, script(cluster, torch, "standalone", options="--nnodes=2"))
    python = submit(cluster, script(cluster, torch, "python"))
    for job, words in [(torchrun, "waits for 2 nodes"), (python, "at torch_meet.py:9")]:
        finding = check_told(job)
        assert words in finding["summary"] and f"{finding['nodes']} is idle" in finding["summary"]
        assert finding["severity"] == "fail" and "srun" in finding["advice"]


@pytest.mark.thorough
@pytest.mark.parametrize("torch", TORCHES, ids=str)
def test_a_small_step_is_told_only_on_request_and_slow_peers_never(cluster, torch):
    """The other jobs are ready before the one that is told is submitted."""
    hold = "until [ -e go-$SLURM_JOB_ID ]; do sleep 0.1; done"
    rank = f"WORLD_SIZE=2 {torch.python} {install(cluster, 'torch_meet.py')}"
    start = script(cluster, torch, "python").partition(";")[0]
    quiet = [
        submit(cluster, f"{start}; srun -N1 -n1 -r0 sh -c 'RANK=0 {rank}' & "
                        f"srun -N1 -n1 -r1 sh -c '{hold}; RANK=1 {rank}'; wait"),
        submit(cluster, f"{start}; srun sh -c '[ $SLURM_PROCID = 0 ] || {hold}; {rank}'")]
    for job in quiet:
        job.expect("joining")
    small = script(cluster, torch, "slurm").replace("export ", "export WORLD_SIZE=3 ")
    small = submit(cluster, small)
    wait_for(lambda: CODE in small.ask().codes or small, True, within=60)
    finding = small.ask().finding(CODE)
    assert "3 ranks" in finding["summary"] and finding["severity"] == "info"
    assert CODE not in small.log.shown, small
    small.cancel()
    for job in quiet:
        assert CODE not in job.ask().codes
        (cluster.folder / f"go-{job.id}").touch()
        wait_for(lambda: cluster.run("squeue", "--noheader", "--jobs", job.id).ok().out, "")
        assert CODE not in job.log.shown, job


@pytest.mark.thorough
def test_an_elastic_torchrun_that_needs_one_node_is_left_alone(cluster):
    options = "--nnodes=1:2 --rdzv_backend=c10d --rdzv_endpoint=localhost:23999 " \
              "--rdzv_conf=last_call_timeout=10,is_host=1"
    torchrun = script(cluster, DEBIAN, "standalone", options=options)
    job = submit(cluster, f"{torchrun} && echo succeeded")
    assert CODE not in job.expect("succeeded").log.shown, job
