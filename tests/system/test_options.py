"""--rollcall and --rollcall-report, on srun, sbatch and salloc, and as variables."""
import shlex

import pytest

SHARED_CPU = ["--cpu-bind=map_cpu:0,0", "true"]


@pytest.fixture(params=["srun", "sbatch", "salloc"])
def launch(request, cluster):
    """Runs one step. The options go to the command under test, which must pass them on."""
    def run(options, step, env=None):
        if request.param == "srun":
            return cluster.srun(*options, *step, env=env)
        if request.param == "salloc":
            return cluster.salloc(*options, "srun", *step, env=env)
        return cluster.sbatch(*options, script=shlex.join(["srun", *step]), env=env)
    return run


def test_warn_is_the_default_and_leaves_the_outcome_alone(launch):
    for options in ([], ["--rollcall=warn"]):
        job = launch(["-N1", "-n2", *options], SHARED_CPU).ok()
        assert job.shown == ["binding.shared-core"], job


def test_off_prints_nothing(launch):
    assert launch(["-N1", "-n2", "--rollcall=off"], SHARED_CPU).ok().err == ""


def test_the_variable_does_what_the_option_does(launch):
    assert launch(["-N1", "-n2"], SHARED_CPU, env={"ROLLCALL": "off"}).ok().err == ""


def test_the_option_beats_the_variable(launch):
    job = launch(["-N1", "-n2", "--rollcall=warn"], SHARED_CPU, env={"ROLLCALL": "off"}).ok()
    assert job.shown == ["binding.shared-core"], job


def test_strict_ends_the_whole_step_when_one_node_cannot_start(cluster, launch):
    cluster.give_library(cluster.nodes - {"n2"})
    # The other ranks would wait for longer than the test does.
    job = launch(["-w", "n[1-4]", "--rollcall=strict"], ["./solver", "600"])
    assert job.status not in (0, 124), job
    assert job.shown == ["launch.missing-library"], job
    assert "n2" in job.lines[0]
    assert cluster.drained() == set()


def test_strict_lets_a_step_with_only_a_warning_run(launch):
    job = launch(["-N1", "-n2", "--rollcall=strict"], SHARED_CPU).ok()
    assert job.shown == ["binding.shared-core"], job


def test_the_report_shows_where_each_rank_runs(launch):
    job = launch(["-w", "n[1-2]", "-n4", "--rollcall-report"], ["--cpu-bind=map_cpu:1,0", "true"])
    assert job.ok().shown == ["binding.ok"]
    assert job.lines[1:4] == ["rollcall: on n[1-2]:", "rollcall:   ranks 0,2  [./B]  CPU 1",
                              "rollcall:   ranks 1,3  [B/.]  CPU 0"]
    assert sum("has 4 tasks on 2 nodes" in line for line in job.lines) == 1


def test_the_report_can_be_asked_for_with_a_variable(cluster):
    job = cluster.srun("true", env={"ROLLCALL_REPORT": "1"}).ok()
    assert job.shown == ["binding.ok"], job


def test_off_prints_nothing_when_a_step_fails(cluster):
    cluster.give_library(set())
    job = cluster.srun("-N2", "--rollcall=off", "./solver")
    assert (job.status, job.lines) == (127, [])


def test_a_step_can_override_its_allocations_option(cluster):
    job = cluster.salloc("-N1", "-n2", "--rollcall=off", "srun", "--rollcall=warn", *SHARED_CPU)
    assert job.ok().shown == ["binding.shared-core"], job


def test_the_variable_counts_when_the_environment_is_not_exported(cluster):
    job = cluster.srun("-N1", "-n2", "--export=NONE", SHARED_CPU[0], "/bin/true",
                       env={"ROLLCALL": "off"})
    assert job.ok().err == ""


@pytest.mark.parametrize("command", [["srun"], ["salloc"], ["sbatch", "--wrap"]], ids=" ".join)
def test_a_wrong_option_is_refused_with_the_choices(cluster, command):
    job = cluster.start_job(command[0], "--rollcall=loud", *command[1:], "hostname").finish()
    assert job.status != 0 and job.out == ""
    assert "off|warn|strict" in job.lines[0]


def test_a_wrong_variable_is_mentioned_and_the_job_runs(cluster):
    job = cluster.srun("echo", "ran", env={"ROLLCALL": "loud"}).ok()
    assert job.out == "ran\n"
    assert len(job.lines) == 1 and "$ROLLCALL" in job.lines[0]
