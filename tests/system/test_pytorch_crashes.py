"""Which rank of a PyTorch job failed first, how, and on which line."""
import pytest

from harness import CHECKOUT, USER, wait_for
from pytorch import DEBIAN, TORCHES, install

PROGRAM = "torch_crash.py"


def line(mark):
    lines = (CHECKOUT / "tests/programs" / PROGRAM).read_text().splitlines()
    return next(f"{PROGRAM}:{n}" for n, text in enumerate(lines, 1) if text.endswith(f"# {mark}"))


EXPECTED = {
    "raise": ("crash.exit", f"raised ValueError (bad batch \\x1b[2J) at {line('raises')}"),
    "kill": ("crash.signal", "died of SIGKILL"),
    "exit": ("crash.exit", "exited with status 3"),
    "oom": ("crash.oom", "was killed for want of memory"),
}


def submit(cluster, torch, launcher, how, per_node=None, **layout):
    per_node = per_node or (2 if launcher == "standalone" else 1)
    return torch.submit(cluster, launcher, install(cluster, PROGRAM), how, per_node=per_node,
                        **layout)


def finish(job):
    wait_for(lambda: job.cluster.run("squeue", "--noheader", "--jobs", job.id).ok().out, "",
             within=90)
    wait_for(lambda: "running" not in job.cluster.steps(job.id).values())
    return job.ask()


def told(job):
    """Ranks that share a node may also be told of their binding."""
    return [text for text in job.log.lines if text.endswith("]") and "[binding." not in text]


def check(job, how, rank="1"):
    code, words = EXPECTED[how]
    why = finish(job)
    failures = [finding["code"] for finding in why["findings"] if finding["severity"] == "fail"]
    assert failures == [code] and len(told(job)) == 1, (job, why)
    assert all(part in told(job)[0] for part in (f"rollcall: rank {rank} ", words, code)), job
    finding = why.finding(code)
    assert finding["ranks"] == rank, why
    assert how != "kill" or f"waiting at {line('waits')}" in finding["summary"], why


@pytest.mark.parametrize("torch", TORCHES, ids=str)
def test_the_rank_that_failed_first_is_named_with_its_line(cluster, torch):
    cases = [("torchrun", "raise"), ("standalone", "kill"), ("srun", "raise"), ("srun", "kill")]
    for job, how in [(submit(cluster, torch, *case), case[1]) for case in cases]:
        check(job, how)


def test_without_the_hub_a_node_shows_its_own_exception_and_not_a_lost_peer(boot):
    cluster = boot(nodes=2)
    cluster.kill("hub")
    jobs = [submit(cluster, DEBIAN, launcher, "raise") for launcher in ("srun", "torchrun")]
    wait_for(lambda: cluster.run("squeue", "--noheader").ok().out, "", within=90)
    for job in jobs:
        [text] = told(job)
        assert f"rank 1 on n2 {EXPECTED['raise'][1]}" in text and "only what n2 saw" in job.log.err


@pytest.mark.thorough
@pytest.mark.parametrize("torch", TORCHES, ids=str)
def test_a_restart_that_succeeds_is_a_job_that_succeeded(cluster, torch):
    job = submit(cluster, torch, "standalone", "once", options="--max_restarts=1")
    why = finish(job)
    assert "ValueError" in job.log.err and told(job) == [], job
    assert why.status == 0 and [step["state"] for step in why["steps"]] == ["completed"], why


@pytest.mark.thorough
@pytest.mark.parametrize("torch", TORCHES, ids=str)
def test_the_other_launchers_and_failures(cluster, torch):
    wide = submit(cluster, torch, "torchrun", "kill", per_node=2)
    cases = [("standalone", "raise"), ("srun", "exit"), ("torchrun", "exit")]
    for job, how in [(submit(cluster, torch, *case), case[1]) for case in cases]:
        check(job, how)
    check(wide, "kill", rank="3")


@pytest.mark.thorough
def test_a_cancelled_torchrun_is_no_crash(cluster):
    job = submit(cluster, DEBIAN, "torchrun", "wait").expect("waiting")
    cluster.run("scancel", job.id, user=USER).ok()
    assert finish(job).codes == [] and told(job) == [], job


@pytest.mark.thorough
def test_an_oom_kill_under_torchrun_is_given_its_global_rank(boot):
    cluster = boot(nodes=2)
    cluster.on_each(cluster.nodes, "chmod 666 /var/tmp/root/dev/kmsg")
    check(submit(cluster, DEBIAN, "standalone", "oom"), "oom")
