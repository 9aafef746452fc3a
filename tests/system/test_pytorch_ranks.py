"""Ranks as PyTorch counts them, in watch, stacks, binding and findings."""
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_for
from pytorch import DEBIAN, TORCHES, install

each_torch = pytest.mark.parametrize("torch", TORCHES, ids=str)


class Training:
    """A run of torch_ranks.py."""

    def __init__(self, cluster, torch, launcher, *arguments, **layout):
        self.cluster = cluster
        self.folder = cluster.folder / f"ranks-{len(list(cluster.folder.glob('ranks-*')))}"
        self.folder.mkdir()
        self.folder.chmod(0o777)
        self.job = torch.submit(cluster, launcher, install(cluster, "torch_ranks.py"), self.folder,
                                *arguments, **layout)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.job.cancel()

    def ready(self, size, restart=0):
        wait_for(lambda: len(list(self.folder.glob(f"{restart}.*"))) == size or self.job, True,
                 within=120)

    def signal(self, name, rank, restart=0):
        node, pid = (self.folder / f"{restart}.{rank}").read_text().split()
        self.cluster.on(node, f"kill -{name} {pid}")
        return node

    def letters(self):
        """What watch shows of each world, with "r" for a rank that runs or sleeps."""
        return [world["states"].translate(str.maketrans(".z", "rr"))
                for world in self.job.ask("watch")["worlds"]]

    def stacks(self):
        return [(run["launcher"], run["ranks"]) for run in self.job.ask("stacks")["runs"]]

    def bound_ranks(self):
        answer = self.job.ask("binding")
        if set(answer.codes) - {"binding.ok"}:
            return answer
        return {rank for step in answer["steps"] for layout in step["layouts"]
                for row in layout["rows"] if not row.get("script")
                for rank in expand(row["ranks"])}

    def check_numbers(self, launcher, size):
        """Stops the last rank, which every view must then call by its number."""
        self.ready(size)
        last = size - 1
        node = self.signal("STOP", last)
        wait_for(self.letters, ["r" * last + "T"])
        stopped = self.job.ask().finding("hang.stopped")
        assert (stopped["ranks"], stopped["nodes"]) == (str(last), node)
        wait_for(self.stacks, [(launcher, f"0-{last}")])
        wait_for(self.bound_ranks, set(range(size)))
        self.signal("CONT", last)
        return stopped


def expand(ranks):
    for part in ranks.split(","):
        first, _, last = part.partition("-")
        yield from range(int(first), int(last or first) + 1)


@each_torch
def test_ranks_have_their_global_numbers_under_torchrun_and_with_no_srun(cluster, torch):
    with (Training(cluster, torch, "torchrun") as two_nodes,
          Training(cluster, torch, "python", 2) as spawned, ThreadPoolExecutor() as pool):
        stopped = pool.submit(spawned.check_numbers, "spawn", 2)
        two_nodes.check_numbers("torchrun", 4)
        assert "in the order in which spawn started" in str(stopped.result())


@pytest.mark.thorough
@each_torch
def test_a_wrappers_rank_is_used(cluster, torch):
    with Training(cluster, torch, "srun", per_node=1) as training:
        training.check_numbers("a script", 2)


@pytest.mark.thorough
@each_torch
def test_a_restart_is_a_new_run_with_no_srun(boot, torch):
    cluster = boot(nodes=1, module_size=1, stall_after="3s")
    options = "--standalone --max_restarts=1"
    # With a store that outlives the restart, PyTorch 2.10's Gloo may dial the old ranks' ports.
    fresh_store = ["--export=ALL,TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1"]
    with Training(cluster, torch, "standalone", options=options, sbatch=fresh_store) as training:
        training.check_numbers("torchrun", 2)
        before = training.job.ask("watch")["worlds"][0]["name"]
        training.signal("STOP", 0)
        training.job.expect("[hang.stopped]")
        training.signal("KILL", 0)
        training.ready(2, restart=1)
        wait_for(training.letters, ["rr"])
        assert training.job.ask("watch")["worlds"][0]["name"] != before
        assert training.stacks() == [("torchrun", "0-1")]
        wait_for(lambda: training.job.ask().codes, ["hang.recovered"])


@pytest.mark.thorough
def test_mpi_singletons_under_torchrun_are_no_launch_failure(cluster):
    job = DEBIAN.submit(cluster, "torchrun", "./sum-mpich", per_node=1, options="--no_python")
    wait_for(lambda: cluster.run("squeue", "--noheader", "--jobs", job.id).out, "", within=120)
    assert job.log.err.count("1 of 1 ranks answered") == 2 and not job.log.shown, job
    assert "launch.mpi-mismatch" not in cluster.why().codes
