"""Does each node have the memory and the fabric that a step needs?"""
import pytest

from harness import BIGPHYS, MEMINFO, meminfo, wait_for

ADAPTER = "/var/tmp/root/sys/class/infiniband/hfi1_0"
MPI = ("--mpi=pmi2", "./sum-mpich")


@pytest.fixture
def pair(boot):
    """Two nodes that stay in service whatever is wrong with them."""
    return boot(nodes=2, drain="off", memlock_min="1M")


def test_nodes_with_less_memory_than_was_granted_are_one_finding(boot):
    cluster = boot(nodes=4, drain="off")
    for node in ("n2", "n4"):
        cluster.write(node, MEMINFO, meminfo(available_mb=1000))
        cluster.write(node, "/var/tmp/root/proc/sys/vm/overcommit_memory", "2\n")
    job = cluster.srun("-N4", "--mem=1500", "true").ok()
    assert job.shown == ["launch.memory"], job
    assert "n[2,4]" in job.lines[0] and "overcommit is set to 2" in job.lines[1]
    assert cluster.srun("-N4", "--mem=500", "true").ok().err == ""


def test_a_fragmented_pool_concerns_mpi_between_nodes_alone(pair):
    pair.fragment("n2")
    job = pair.srun("-N2", *MPI).ok()
    assert job.shown == ["launch.fabric"] and "96 MB on n2" in job.lines[0], job
    assert pair.srun("-N2", "hostname").ok().err == ""
    assert pair.srun("-wn2", "-n2", *MPI).ok().err == ""

    strict = pair.srun("-N2", "--rollcall=strict", *MPI)
    assert (strict.shown, strict.out) == (["launch.fabric"], "") and strict.status
    # A task that the kill does not reach gives up by itself, seconds later.
    assert "Exited with exit code" not in strict.err, strict


@pytest.mark.thorough
@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
@pytest.mark.parametrize("node", ["n1", "n2"])
def test_ranks_under_mpirun_get_the_resource_checks(pair, mpi, node):
    pair.fragment(node)
    job = pair.sbatch("-N2", script=f"mpiexec.{mpi} ./sum-{mpi}").ok()
    assert job.shown.count("launch.fabric") == 1, job
    assert pair.why().finding("launch.fabric")["nodes"] == node


@pytest.mark.thorough
def test_each_thing_that_the_fabric_lacks_is_named(pair):
    def lacking(*options):
        job = pair.srun("-N2", "-n4", *options, *MPI).ok()
        subjects = [finding["subject"] for finding in pair.why()["findings"]]
        assert set(job.shown) == ({"launch.fabric"} if subjects else set()), job
        return subjects

    pair.write("n1", f"{ADAPTER}/ports/1/state", "4: ACTIVE\n")
    pair.write("n1", f"{ADAPTER}/nfreectxts", "2\n")
    assert lacking() == []
    pair.write("n1", f"{ADAPTER}/nfreectxts", "0\n")
    assert lacking() == ["contexts"]
    pair.on("n1", f"rm {ADAPTER}/nfreectxts")
    pair.write("n1", f"{ADAPTER}/ports/1/state", "1: DOWN\n")
    assert lacking() == ["link"]
    pair.write("n1", f"{ADAPTER}/ports/1/state", "4: ACTIVE\n")

    limited = pair.start_job("sh", "-c", "ulimit -l 64; srun -N2 " + " ".join(MPI)).finish()
    assert limited.shown == ["launch.fabric"] and "memlock limit is 64 kB" in limited.err, limited

    pair.on("n2", "head -c 235M /dev/zero >/dev/shm/hog")
    assert lacking() == ["shm"]


def test_a_sites_limit_on_ranks_needs_a_fabric(boot):
    cluster = boot(nodes=2, fabric_max_ranks=1)
    assert cluster.srun("-N2", "-n2", *MPI).ok().err == ""
    assert cluster.srun("-N2", "-n4", *MPI).ok().shown == ["launch.fabric"]
    for node in cluster.nodes:
        cluster.on(node, f"rm {BIGPHYS}")
    assert cluster.srun("-N2", "-n4", *MPI).ok().err == ""


@pytest.mark.thorough
def test_an_allocation_is_reported_of_its_unhealthy_nodes(pair):
    pair.fragment("n2")
    wait_for(pair.unhealthy, {"n2": "fail"})
    shell = pair.start_job("salloc", "--quiet", "-N2", "cat").expect("[bigphys.fragmented]")
    assert shell.finish().ok().shown == ["bigphys.fragmented"]
    assert pair.sbatch("-wn2", script="true").ok().shown == ["bigphys.fragmented"]
    job = pair.sbatch("-N2", script="until grep -q bigphys $SLURM_JOB_ID.err; do sleep .1; done")
    assert job.shown == ["bigphys.fragmented"] and "n2" in job.lines[0]

    assert pair.salloc("-wn1", "srun", "true").ok().err == ""
    assert pair.sbatch("-wn1", script="srun true").ok().err == ""
