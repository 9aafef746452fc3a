"""MPI programs under the right and the wrong launcher."""
import pytest

MISMATCH = ["launch.mpi-mismatch"]


@pytest.mark.parametrize("mpi, given, needed", [
    ("mpich", "none", "pmi2"), ("mpich", "pmix", "pmi2"),
    ("openmpi", "none", "pmix"), ("openmpi", "pmi2", "pmix"),
])
def test_srun_with_the_wrong_pmi_is_reported_the_right_one(cluster, mpi, given, needed):
    job = cluster.srun("-N2", f"--mpi={given}", "env", f"./sum-{mpi}")
    assert job.shown == MISMATCH, job
    assert f"srun --mpi={needed}" in job.lines[1]


def test_one_task_needs_no_pmi(cluster):
    assert cluster.srun("-n1", "./sum-mpich").ok().err == ""
    assert cluster.salloc("-N2", "mpirun.openmpi", "-n", "1", "./sum-mpich").ok().err == ""


def test_a_program_that_only_links_mpi_needs_no_pmi(cluster):
    assert cluster.srun("-N2", "mpichversion").ok().err == ""


def test_the_components_of_a_heterogeneous_step_count_together(cluster):
    job = cluster.salloc("-N2", "srun", "-N1", "-n1", "./sum-mpich", ":", "-N1", "-n1",
                         "./sum-mpich")
    assert job.shown == MISMATCH, job


@pytest.mark.parametrize("launcher, mpi", [("openmpi", "mpich"), ("mpich", "openmpi")])
def test_another_mpis_mpirun_is_named(cluster, launcher, mpi):
    cluster.salloc("-N2", f"mpiexec.{launcher}", f"./sum-{mpi}")
    assert "mpirun that came with" in cluster.why().finding("launch.mpi-mismatch")["advice"]


@pytest.mark.thorough
@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_a_library_is_missed_behind_mpirun_only_where_ranks_run(cluster, mpi):
    cluster.give_library({"n1"})
    cluster.salloc("-wn[1-2]", f"mpiexec.{mpi}", "./solver")
    assert cluster.why().finding("launch.missing-library")["nodes"] == "n2"
    assert cluster.salloc("-wn[1-2]", f"mpiexec.{mpi}", "-n", "1", "./solver").ok().err == ""
    assert cluster.why().codes == []


def test_the_node_that_runs_open_mpis_mpirun_is_checked_too(cluster):
    cluster.give_library({"n2"})
    cluster.sbatch("-wn[1-2]", script="mpirun.openmpi ./solver; true")
    assert cluster.why().finding("launch.missing-library")["nodes"] == "n1"
