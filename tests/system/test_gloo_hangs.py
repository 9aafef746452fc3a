"""Hangs that no tracker sees, with real PyTorch on Gloo. The jobs of a test run side by side."""
import itertools
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import CHECKOUT, SLOW_HEARTBEAT, wait_for
from pytorch import CONDA_FORGE, DEBIAN, install

PROGRAM = "gloo_shapes.py"
STALL_AFTER = 4
LINES = {found[1]: f"{PROGRAM}:{number}" for number, line
         in enumerate((CHECKOUT / "tests/programs" / PROGRAM).read_text().splitlines(), 1)
         if (found := re.search(r"  # at: (\w+)$", line))}

# For each shape: the rank that goes astray, what is said of it, and where the others wait.
SHAPES = {
    "skip": (2, "in barrier at {barrier}", "in backward at {backward}"),
    "alone": (0, "in all_reduce at {alone}", "in barrier at {barrier}"),
    "validation": (0, "in DistributedDataParallel.forward at {validation}",
                   "in barrier at {barrier}"),
    "uneven": (1, "in barrier at {barrier}", "in DistributedDataParallel.forward at {forward}"),
    "loader": (1, "at {loader} in train, waiting for a data loader",
               "in DistributedDataParallel.forward at {forward}"),
    "before": (1, "asleep at {before} in main", "in init_process_group at {rendezvous}"),
    "group": (2, "in new_group at {group}", "in DistributedDataParallel.__init__ at {wrap}"),
}


@pytest.fixture(scope="module")
def site(stage):
    yield stage.boot(nodes=12, stall_after=f"{STALL_AFTER}s", heartbeat=SLOW_HEARTBEAT)
    stage.clear()


def submit(site, torch, launcher, shape, rank):
    """Three ranks are the fewest that have a majority; torchrun on two nodes needs four."""
    nodes, per_node = {"torchrun": (2, 2), "standalone": (1, 3)}.get(launcher, (3, 1))
    return torch.submit(site, launcher, install(site, PROGRAM), shape, rank, nodes=nodes,
                        per_node=per_node)


def told(job, code):
    wait_for(lambda: code in job.log.shown or job, True, within=180)
    return next(line for line in job.log.lines if line.endswith(f"[{code}]"))


def check_hang(job, shape):
    rank, culprit, others = SHAPES[shape]
    line = told(job, "hang.stalled")
    first, rest = line.split("; ", 1)
    assert first.startswith(f"rollcall: rank {rank} on n") and culprit.format(**LINES) in first, job
    assert others.format(**LINES) in rest, job
    finding = job.ask().finding("hang.stalled")
    assert finding["ranks"] == str(rank) and finding["severity"] == "fail", finding
    # Three ranks on one node may also be told that they share its CPUs.
    assert [code for code in job.log.shown if "binding" not in code] == ["hang.stalled"], job
    return finding


def check_loader(site, job):
    """The worker's file is named, and once that gives its data the job goes on."""
    finding = check_hang(job, "loader")
    fifo = site.folder / f"{job.id}.fifo"
    assert f"is at {LINES['open']} in __getitem__, blocked on {fifo}" in finding["summary"]
    wait_for(lambda: [world["states"][:3] for world in job.ask("watch")["worlds"]], ["CLC"])
    site.run("timeout", "10", "tee", fifo, user="nobody").ok()
    wait_for(lambda: site.run("squeue", "--noheader", "--jobs", job.id).out, "", within=60)
    assert "hang.recovered" in site.rollcall("why", job.id).codes


def check_slow_job(site, job):
    """Holds each stage for twice the timeout. `why` names the late rank, but as no fault."""
    def waited(place):
        return any(finding["code"] == "hang.waiting" and finding["ranks"] == "0"
                   and place in finding["summary"]
                   and finding["evidence"]["waited"] >= 2000 * STALL_AFTER
                   for finding in job.ask()["findings"]) or job

    wait_for(lambda: "computing" in job.log.err or job, True, within=180)
    wait_for(lambda: waited(" in compute"), True, within=90)
    (site.folder / f"{job.id}.computed").touch()
    wait_for(lambda: waited("saving or loading a checkpoint"), True, within=90)
    (site.folder / f"{job.id}.saved").touch()
    for stage, end in ("stepping", "stepped"), ("training", "trained"):
        job.expect(stage)
        until = time.monotonic() + 2 * STALL_AFTER
        wait_for(lambda: job.ask().ok() and time.monotonic() > until)
        (site.folder / f"{job.id}.{end}").touch()
    wait_for(lambda: site.run("squeue", "--noheader", "--jobs", job.id).out, "", within=60)
    assert job.log.lines == [] and "Traceback" not in job.log.err, job


def check_shapes(site, torch, pairs):
    jobs = [(submit(site, torch, launcher, shape, SHAPES[shape][0]), shape)
            for launcher, shape in pairs]
    try:
        for job, shape in jobs:
            if shape == "loader":
                check_loader(site, job)
            else:
                check_hang(job, shape)
    finally:
        for job, _ in jobs:
            job.cancel()


def test_why_gives_both_lines_of_two_ranks_before_the_timeout(cluster):
    job = DEBIAN.submit(cluster, "slurm", install(cluster, PROGRAM), "validation", 0, per_node=1)
    lines = (f"rank 0 on .* in DistributedDataParallel.forward at {LINES['validation']}; "
             f"rank 1 on .* in barrier at {LINES['barrier']}$")
    try:
        wait_for(lambda: [finding["code"] for finding in job.ask()["findings"]
                          if re.match(lines, finding["summary"])], ["hang.waiting"], within=100)
        assert job.log.lines == []
    finally:
        job.cancel()


def test_the_rank_that_is_elsewhere_is_named_with_its_line_and_a_slow_one_is_not(site):
    slow = DEBIAN.submit(site, "srun", install(site, PROGRAM), "slow", 0, per_node=1)
    check_shapes(site, DEBIAN, [("slurm", "validation"), ("standalone", "loader")])
    wait_for(lambda: any(finding["evidence"].get("waited", 0) >= 2000 * STALL_AFTER
                         for finding in slow.ask()["findings"]) or slow, True, within=90)
    assert slow.ask().finding("hang.waiting")["ranks"] == "0" and slow.log.lines == []
    slow.cancel()


ALL_TORCHES = [pytest.param(DEBIAN, marks=pytest.mark.thorough), CONDA_FORGE]


@pytest.mark.parametrize("shapes", [("skip", "alone", "validation", "uneven"),
                                    ("loader", "before", "group")], ids="-".join)
@pytest.mark.parametrize("launcher", ["srun", "torchrun"])
@pytest.mark.parametrize("torch", ALL_TORCHES, ids=str)
def test_each_hang_gets_its_rank_and_line(site, torch, launcher, shapes):
    check_shapes(site, torch, itertools.product([launcher], shapes))


@pytest.mark.parametrize("torch", ALL_TORCHES, ids=str)
def test_a_slow_first_step_a_long_checkpoint_and_healthy_steps_print_nothing(site, torch):
    jobs = [submit(site, torch, launcher, "slow", 0) for launcher in ("srun", "torchrun")]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda job: check_slow_job(site, job), jobs))
