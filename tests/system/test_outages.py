"""With a daemon or the hub dead, frozen or cut off, jobs run. test_chaos.py mixes such outages."""
import pytest

from harness import nodes, wait_for
from outages import cut_off, frozen, killed


def see_that_jobs_run(cluster):
    jobs = [cluster.srun("-N4", "--mpi=pmix", "./sum-openmpi"),
            cluster.sbatch("-N4", "--rollcall=strict", script="srun --mpi=pmi2 ./sum-mpich")]
    for job in jobs:
        assert (job.status, job.out, job.err) == (0, "4 of 4 ranks answered\n", "")


def test_with_daemons_killed_frozen_or_cut_off_jobs_run_and_silence_drains_nothing(boot):
    cluster = boot(nodes=4, drain_limit="100%", drain_rate="100%")
    with killed(cluster, "n1"), frozen(cluster, "n2"), cut_off(cluster, "n3"):
        see_that_jobs_run(cluster)
        failure = cluster.srun("-w", "n[1-3]", "./solver")
        assert (failure.status, set(failure.shown)) == (127, {"launch.missing-library"}), failure

        wait_for(cluster.unhealthy, dict.fromkeys(nodes(1, 3), "silent"))
        assert cluster.rollcall("status").finding("node.silent")["nodes"] == "n[1-3]"
        assert cluster.decide(spare="n4") == set()
    wait_for(cluster.unhealthy, {"n4": "fail"})
    assert cluster.actions() == [("drain", "n4")]


@pytest.mark.thorough
def test_without_the_hub_jobs_run_and_nothing_is_drained(boot):
    cluster = boot(nodes=4)
    cluster.give_library(cluster.nodes - {"n1"})
    for outage in (frozen, killed):
        with outage(cluster, "hub"):
            failure = cluster.start_job("srun", "-N4", "./solver")
            see_that_jobs_run(cluster)
            failure = failure.finish()
            assert (failure.status, failure.shown) == (127, ["launch.missing-library"]), failure
    wait_for(cluster.unhealthy, {})
    assert (cluster.drained(), cluster.actions()) == (set(), [])


def test_the_command_admits_that_the_hub_is_away(boot):
    cluster = boot(nodes=1)
    cluster.kill("hub")
    for command in (["status"], ["node", "n1"], ["history"], ["why"], ["drain", "n1"]):
        answer = cluster.rollcall(*command)
        assert (answer.status, answer.codes) == (3, []), answer
        assert "head" in answer["error"]


def test_a_hub_that_was_away_catches_up_and_remembers_its_drains(boot):
    cluster = boot(nodes=2)
    with killed(cluster, "hub"):
        cluster.fragment("n2")
        wait_for(lambda: "bigphys.fragmented" in cluster.log("n2"))
    wait_for(lambda: [action["outcome"] for action in cluster.history()], ["done"])
    assert cluster.drained() == {"n2"}
    with killed(cluster, "hub"):
        cluster.heal("n2")
    wait_for(cluster.drained, set())
    assert cluster.actions() == [("drain", "n2"), ("return", "n2")]


@pytest.mark.thorough
def test_a_running_step_survives_a_restart_of_its_daemon(boot):
    cluster = boot(nodes=2)
    srun = cluster.start_job("srun", "-N2", "sh", "-c", "touch started; read line; echo $line")
    wait_for((cluster.folder / "started").exists)
    job = cluster.last_job()
    wait_for(lambda: list(cluster.steps(job).values()), ["running"])
    for node in cluster.nodes:
        cluster.kill(node)
        cluster.restart(node)
    # Each slurmstepd finds the new daemon by itself.
    wait_for(lambda: all("node.sock" in cluster.on(node, "ss --unix") for node in cluster.nodes))

    result = srun.finish("go on\n").ok()
    assert (result.out, result.err) == ("go on\n" * 2, "")
    wait_for(lambda: list(cluster.steps(job).values()), ["completed"])


@pytest.mark.thorough
def test_the_hub_answers_while_slurmctld_is_frozen_and_drains_afterwards(boot):
    cluster = boot(nodes=4)
    with frozen(cluster, "slurmctld"):
        cluster.fragment("n2")
        wait_for(cluster.unhealthy, {"n2": "fail"})
    wait_for(cluster.drained, {"n2"})
