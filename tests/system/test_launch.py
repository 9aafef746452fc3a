"""What a user is told when a job starts: nothing, unless something is wrong."""
import pytest

from harness import OTHER_USER, USER, nodes, wait_for

SHARED_CPU = ("-N1", "-n2", "--cpu-bind=map_cpu:0,0")


@pytest.mark.parametrize("mpi, interface", [("openmpi", "pmix"), ("mpich", "pmi2")])
def test_a_healthy_mpi_job_prints_nothing(cluster, mpi, interface):
    job = cluster.srun("-N8", "-n16", f"--mpi={interface}", f"./sum-{mpi}").ok()
    assert (job.out, job.err) == ("16 of 16 ranks answered\n", "")
    # Silence counts only if Rollcall was looking.
    number = cluster.last_job()
    wait_for(lambda: list(cluster.steps(number).values()), ["completed"])
    why = cluster.rollcall("why", number).ok()
    assert (why.codes, why["steps"][0]["nodes"], why["steps"][0]["tasks"]) == ([], "n[1-8]", 16)
    assert why["steps"][0]["ruled_out"]


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_a_healthy_batch_job_with_mpirun_prints_nothing(cluster, mpi):
    job = cluster.sbatch("-N8", script=f"mpiexec.{mpi} ./sum-{mpi}").ok()
    assert (job.out, job.err) == ("8 of 8 ranks answered\n", "")


def test_a_healthy_allocation_prints_nothing(cluster):
    job = cluster.salloc("-N2", "srun", "hostname").ok()
    assert (len(job.out.split()), job.err) == (2, "")


def test_a_programs_own_failure_keeps_its_status(cluster):
    job = cluster.srun("-N2", "sh", "-c", "exit 42")
    assert job.status == 42
    assert not [code for code in job.shown if code.startswith("launch.")]


def test_a_missing_library_is_named_once_with_its_nodes(cluster):
    cluster.give_library(cluster.nodes - {"n3", "n7"})
    job = cluster.srun("-N8", "./solver")
    assert job.shown == ["launch.missing-library"], job
    assert "libmesh.so.1" in job.lines[0] and "n[3,7]" in job.lines[0]
    assert (job.status, job.out.count("solved")) == (127, 6)
    assert cluster.drained() == set()


@pytest.mark.thorough
def test_a_batch_job_finds_the_missing_library_in_its_output(cluster):
    cluster.give_library(cluster.nodes - {"n3", "n7"})
    job = cluster.sbatch("-N8", script="srun ./solver")
    assert job.shown == ["launch.missing-library"], job
    assert "libmesh.so.1" in job.lines[0] and "n[3,7]" in job.lines[0]


def test_a_library_that_is_missing_everywhere_is_one_finding(cluster):
    cluster.give_library(set())
    job = cluster.srun("-N8", "-n16", "./solver")
    assert job.shown == ["launch.missing-library"], job
    assert "n[1-8]" in job.lines[0]


def test_a_library_is_looked_for_in_the_jobs_own_environment(cluster):
    cluster.give_library(set())
    job = cluster.srun("-N8", "./solver", env={"LD_LIBRARY_PATH": str(cluster.folder)}).ok()
    assert job.err == ""


def test_a_program_that_one_node_lacks_is_named_with_that_node(cluster):
    for node in nodes(1, 3):
        cluster.on(node, "cp /bin/true /var/tmp/local-tool")
    job = cluster.srun("-w", "n[1-4]", "/var/tmp/local-tool")
    assert job.shown == ["launch.not-found"], job
    assert "/var/tmp/local-tool" in job.lines[0] and "n4" in job.lines[0]


def test_ranks_that_share_a_cpu_while_another_idles_are_reported(cluster):
    job = cluster.srun(*SHARED_CPU, "--mpi=pmix", "./sum-openmpi").ok()
    assert job.shown == ["binding.shared-core"], job
    assert "ranks 0-1 share CPU 0" in job.lines[0]
    assert job.out == "2 of 2 ranks answered\n"


def test_ranks_that_outnumber_their_cpus_on_purpose_are_left_alone(cluster):
    assert cluster.srun("-N1", "-n4", "--overcommit", "true").ok().err == ""


def test_why_explains_my_last_job(cluster):
    cluster.give_library(cluster.nodes - {"n3", "n7"})
    cluster.srun("-N8", "./solver")
    number = cluster.last_job()
    cluster.srun("true", user=OTHER_USER).ok()
    wait_for(lambda: list(cluster.steps(number).values()), ["failed"])

    why = cluster.rollcall("why", user=USER)
    assert (why.status, str(why["job"])) == (1, str(number))
    finding = why.finding("launch.missing-library")
    assert (finding["severity"], finding["blame"]) == ("fail", "job")
    assert (finding["nodes"], finding["ranks"]) == ("n[3,7]", "2,6")
    assert finding["evidence"]["library"] == "libmesh.so.1"
    assert finding["summary"] in cluster.run("rollcall", "why", user=USER).out


def test_a_user_cannot_see_anothers_job(cluster):
    cluster.give_library(set())
    cluster.srun("./solver")
    number = cluster.last_job()
    wait_for(lambda: cluster.steps(number))
    assert "libmesh" in cluster.rollcall("why", number, user=USER).out

    for form in (["--json"], []):
        for job in (number, f"{number}.0"):
            why = cluster.run("rollcall", "why", job, *form, user=OTHER_USER)
            assert why.status in (2, 3), why
            assert "libmesh" not in why.out + why.err and "solver" not in why.out + why.err


def test_why_admits_that_it_does_not_know_a_job(cluster):
    why = cluster.rollcall("why", 999999)
    assert (why.status, why.codes) == (3, [])
    assert "999999" in why["error"]
