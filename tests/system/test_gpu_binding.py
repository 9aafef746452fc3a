"""Ranks' GPUs, with Slurm's real GRES and the stand-in NVML. Each node has four GPUs."""
import pytest

from harness import SLOW_HEARTBEAT, USER, wait_for

SHARED, IDLE = "binding.gpu-shared", "binding.gpu-idle"
CONTEXT, MODEL = 400 << 20, 8 << 30
RANK = "sh -c 'echo $$ >$SLURM_JOB_ID.$SLURM_PROCID.pid; exec sleep 300'"


class Job:
    """Two ranks on one node. `memory` is each rank's bytes on each GPU."""

    def __init__(self, cluster, node, options, memory):
        self.cluster, self.node, self.memory = cluster, node, memory
        self.id = cluster.run("sbatch", "--parsable", "-n2", "-w", node, "--output=%j.out",
                              *options, f"--wrap=srun {RANK}", user=USER).ok().out.strip()

    def pid(self, rank):
        path = self.cluster.folder / f"{self.id}.{rank}.pid"
        return wait_for(lambda: path.exists() and path.read_text().strip())

    def use_gpus(self):
        gpus = self.cluster.gpus(self.node, count=4)
        for index in set().union(*self.memory):
            gpus.set(index, utilization_percent=90, processes=",".join(
                f"{self.pid(rank)}:{sizes[index]}"
                for rank, sizes in enumerate(self.memory) if index in sizes))

    def ask(self, command="binding"):
        return self.cluster.rollcall(command, self.id, user=USER)

    def text(self):
        return self.cluster.run("rollcall", "binding", self.id, user=USER).out

    def output(self):
        return (self.cluster.folder / f"{self.id}.out").read_text()


def gpus_shown(answer):
    return [row.get("gpus") for step in answer["steps"] for layout in step["layouts"]
            for row in layout["rows"]]


def start(boot, *jobs):
    cluster = boot(nodes=len(jobs), slurm=["GresTypes=gpu"], heartbeat=SLOW_HEARTBEAT)
    started = [Job(cluster, f"n{number}", *job) for number, job in enumerate(jobs, 1)]
    for job in started:
        job.use_gpus()
    return started


def binding_with(job, gpus):
    wait_for(lambda: (answer := job.ask()).status < 2 and gpus_shown(answer), gpus)
    return job.ask()


def test_each_ranks_gpu_is_shown_and_only_needless_sharing_is_a_fault(boot):
    piled, spread, exclusive = start(
        boot, (["--gres=gpu:4"], [{0: MODEL}, {0: MODEL}]),
        (["--gpus-per-node=2"], [{0: MODEL}, {0: CONTEXT, 1: MODEL}]),
        (["--gres=gpu:1", "--exclusive"], [{0: MODEL}, {0: MODEL}]))
    assert SHARED not in binding_with(spread, ["0", "1"]).codes
    assert SHARED not in binding_with(exclusive, ["0", "0"]).codes
    summary = "ranks 0-1 share GPU 0 while allocated GPUs 1-3 idle on n1"
    wait_for(lambda: summary in (text := piled.text()) and "; GPU 0;" in text)
    assert spread.output() + exclusive.output() == ""


@pytest.mark.thorough
def test_lasting_sharing_is_printed_and_an_idle_gpu_is_shown_only_on_request(boot):
    piled, partial, full = start(boot, (["--gres=gpu:2"], [{0: MODEL}, {0: MODEL}]),
                                 (["--gres=gpu:3"], [{0: MODEL}, {1: MODEL}]),
                                 (["--gres=gpu:2"], [{0: MODEL}, {1: MODEL}]))
    wait_for(lambda: f"[{SHARED}]" in piled.output(), within=120)
    wait_for(lambda: IDLE in partial.ask("why").codes, within=120)
    partial.cluster.run("scancel", partial.id).ok()
    wait_for(lambda: partial.cluster.run("squeue", "--noheader", "--jobs", partial.id).out, "")
    finding = partial.ask("why").finding(IDLE)
    assert finding["summary"] == "the job has not used 1 of its 3 GPUs (GPU 2) on n2"
    assert finding["evidence"]["peak_memory_bytes"] == MODEL
    assert piled.ask("why").codes == [SHARED]
    assert "rollcall" not in partial.output() + full.output()
    assert full.ask().codes == ["binding.ok"]
