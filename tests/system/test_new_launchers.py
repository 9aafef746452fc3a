"""Launches under Open MPI 5's prterun and MPICH 4.3's hydra are judged as under Debian's MPIs."""
import pytest

from batch import GO, Batch, launch
from mpis import MPIS

pytestmark = [pytest.mark.stacks, pytest.mark.thorough]


@pytest.fixture(params=["openmpi5", "mpich43"])
def mpi(request, cluster):
    MPIS[request.param].build_programs(cluster.folder)
    return MPIS[request.param]


def test_srun_with_the_wrong_pmi_is_reported_the_right_one(cluster, mpi):
    needed = mpi.launcher("srun")
    for given in {"none", "pmi2", "pmix"} - {needed.partition("=")[2]}:
        job = cluster.srun("-N2", f"--mpi={given}", f"./sum-{mpi.name}")
        assert job.shown == ["launch.mpi-mismatch"] and needed in job.lines[1], job
        assert ("MPI_Init fails" if job.status else "each runs alone") in job.lines[0], job


def test_another_mpis_mpirun_is_named(cluster, mpi):
    other = {"openmpi": "mpich", "mpich": "openmpi"}[mpi.family]
    for launcher, program in [(mpi.name, other), (other, mpi.name)]:
        cluster.salloc("-N2", *MPIS[launcher].launcher("mpirun").split(), f"./sum-{program}")
        assert "mpirun that came with" in cluster.why().finding("launch.mpi-mismatch")["advice"]


def test_a_library_is_missed_behind_mpirun_only_where_ranks_run(cluster, mpi):
    mpirun = mpi.launcher("mpirun").split()
    cluster.give_library({"n1"})
    assert cluster.salloc("-wn[1-2]", *mpirun, "./solver").status != 0
    assert cluster.why().finding("launch.missing-library")["nodes"] == "n2"
    assert cluster.salloc("-wn[1-2]", *mpirun, "-n", 1, "./solver").ok().lines == []
    assert cluster.why().codes == []
    cluster.give_library({"n2"})
    cluster.sbatch("-wn[1-2]", script=f"{mpi.launcher('mpirun')} ./solver; true")
    assert cluster.why().finding("launch.missing-library")["nodes"] == "n1"


def test_oversubscribed_open_mpi_5_is_not_blamed_for_a_node_that_it_leaves_empty(cluster):
    cluster.give_library({"n1"})
    job = cluster.salloc("-wn[1-2]", *MPIS["openmpi5"].launcher("mpirun").split(),
                         "--oversubscribe", "./solver")
    if job.status:
        pytest.skip("this Open MPI has put a rank on the second node")
    assert job.lines == [] and cluster.why().codes == [], job


@pytest.mark.parametrize("rank", [0, 3])
def test_the_first_rank_to_crash_under_mpirun_is_named(cluster, mpi, rank):
    job = Batch(cluster, launch(mpi.name, "mpirun", "crash", rank, 11, GO)).crash_once_tracked()
    assert job.shown == ["crash.signal"] and f"rank {rank} on" in job.lines[0], job
