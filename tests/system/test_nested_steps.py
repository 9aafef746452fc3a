"""An srun inside a step: blocked by the steps that it runs in, or only queued.

Each case takes at least 5 s, so the jobs of a test run side by side."""
import pytest

from batch import Batch
from harness import wait_for

CODE = "launch.step-blocked"
ONE_NODE = ("-N1", "-n2")
NESTED = "srun -n1 -c2 srun -n2 -c1 hostname"


@pytest.fixture
def submit(cluster):
    jobs = []

    def start(script, *options, size=ONE_NODE):
        jobs.append(Batch(cluster, script, "--time=2", *options, size=size))
        return jobs[-1]

    yield start
    cluster.run("scancel", "--signal=KILL", "--full", *(job.id for job in jobs))
    wait_for(lambda: cluster.run("squeue", "--noheader").ok().out, "")


def until_file(name):
    return f"until [ -e {name} ]; do sleep 0.2; done"


def finding_of(job):
    wait_for(lambda: (answer := job.ask()).status < 2 and CODE in answer.codes or job, True)
    return job.ask().finding(CODE)


def assert_blocked(job, resource):
    finding = finding_of(job.expect(f"[{CODE}]"))
    assert (finding["severity"], finding["blame"]) == ("fail", "job")
    assert finding["evidence"]["resource"] == resource
    assert job.log.shown == [CODE] and "--overlap" in job.log.err


def test_a_step_blocked_by_its_parent_is_reported_but_a_queued_one_is_not(cluster, submit):
    (cluster.folder / "queue.sh").write_text(
        f"srun -n1 --exact sh -c 'touch sibling; {until_file('go')}' &\n{until_file('sibling')}\n"
        "srun -n1 --exact srun -n1 --exact --cpu-bind=none echo ran\n")
    queued = submit("sh queue.sh")
    overlapping = submit("srun -n1 -c2 srun --overlap --mem=0 -n2 -c1 echo ran")
    background = submit(f"srun -n1 -c2 sh -c 'srun -n1 true & {until_file('wait')}; wait'")
    blocked = submit(NESTED)
    from_each_rank = submit("srun sh -c 'srun -N1 -n1 true 2>/dev/null; true'", size=("-N2", "-n4"))

    assert_blocked(blocked, "CPUs")
    assert_blocked(from_each_rank, "CPUs")
    assert finding_of(background)["severity"] == "info" and not background.log.lines
    assert not queued.ask().codes
    (cluster.folder / "go").touch()
    assert not queued.expect("ran\n").log.lines and not overlapping.expect("ran\n").log.lines

    blocked.cancel()
    wait_for(lambda: "running" not in cluster.steps(blocked.id).values())
    assert CODE in blocked.ask().codes


@pytest.mark.thorough
def test_wrappers_memory_and_grandparents_hide_no_blocked_step(cluster, submit):
    (cluster.folder / "run.py").write_text(
        "import subprocess\nsubprocess.run(['srun', 'true'], capture_output=True)\n")
    jobs = [(submit("srun -n1 -c2 /usr/bin/python3 run.py"), "CPUs"),
            (submit("srun -n1 -c2 bash -c 'timeout 100 env srun true | cat'"), "CPUs"),
            (submit("srun -n1 -c2 sh -c 'srun -n1 true & srun -n2 true & wait'"), "CPUs"),
            (submit("srun -n1 -c2 srun --overlap --mem=0 -n1 srun -n1 true", "--array=3"), "CPUs"),
            (submit("srun -n1 -c1 srun -n1 -c1 true", "--mem=100M"), "memory")]
    strict = submit(f"{NESTED}; echo went on", "--rollcall=strict")
    shell = cluster.start_job("salloc", "--quiet", *ONE_NODE, *NESTED.split())
    array = jobs[3][0]
    for job, resource in jobs:
        assert_blocked(job, resource)
    assert array.ask().finding(CODE)["evidence"]["holder"] == f"{array.id}.0"
    assert strict.expect("went on").log.shown == [CODE]
    assert cluster.cancel(shell.expect(f"[{CODE}]")).shown == [CODE]


@pytest.mark.thorough
def test_mpirun_inside_a_step_is_reported_although_it_hides_its_srun(submit):
    ranks = "-np 2 --map-by node --oversubscribe true"
    jobs = [submit(f"srun sh -c '[ $SLURM_PROCID != 0 ] && exec sleep 100; {mpirun}'",
                   size=("-N2", "-n4"))
            for mpirun in (f"mpirun.openmpi {ranks}", "mpiexec.mpich -n 4 true")]
    advised = submit("srun sh -c '[ $SLURM_PROCID != 0 ] && exec sleep 100; export SLURM_OVERLAP=1;"
                     " unset SLURM_MEM_PER_CPU; mpiexec.mpich -n 4 echo ran'", size=("-N2", "-n4"))
    for job in jobs:
        assert_blocked(job, "CPUs")
    assert CODE not in advised.expect("ran\n").log.shown


@pytest.mark.thorough
def test_a_step_that_starts_after_all_is_no_longer_called_blocked(cluster, submit):
    # The sandbox's proctrack/linuxproc lets an orphaned srun outlive its step.
    (cluster.folder / "parent.sh").write_text(
        "echo $$ >parent.pid\nsetsid srun -n1 touch started >/dev/null 2>&1 </dev/null &\nwait\n")
    job = submit(f"srun -n1 -c2 sh parent.sh; {until_file('never')}", "--nodelist=n1")
    assert_blocked(job, "CPUs")
    cluster.on("n1", "kill -TERM $(cat parent.pid)")
    wait_for((cluster.folder / "started").exists)
    wait_for(lambda: CODE not in job.ask().codes)


@pytest.mark.thorough
def test_any_gres_blocks_and_the_user_is_reported_without_the_hub(boot):
    cluster = boot(nodes=1, slurm=["GresTypes=scratch"])
    cluster.run("scontrol", "update", "NodeName=n1", "Gres=scratch:1").ok()
    job = Batch(cluster, "srun -n1 -c1 srun -n1 -c1 true", "--gres=scratch:1", size=ONE_NODE)
    assert_blocked(job, "resources")
    job.cancel()
    cluster.kill("hub")
    assert Batch(cluster, NESTED, size=ONE_NODE).expect(f"[{CODE}]").log.shown == [CODE]
