"""Hung jobs name the ranks that hold them up, and jobs that only look hung are left alone.

Most tests run many small jobs side by side, since each must wait some seconds to be found out.
"""
import re
from itertools import product

import pytest

from batch import GO, INTERFACES, Batch, launch
from mpis import MPIS

PROVEN = {"mismatch": "2", "root": "2", "op": "2", "skip": "2", "finalize": "2", "ring": "0-3",
          "pair": "1-2", "waitall": "1-2", "iallreduce": "2", "tag": "2"}
HEALTHY = ["loop", "serial", "master", "polling", "slow", "root-first", "own-comm", "threads"]


@pytest.fixture
def built(stage, mpi):
    """Builds the test programs with this MPI, or skips the test if it is not installed."""
    MPIS[mpi].build_programs(stage.programs)


def ways(*usual):
    """Each MPI under each launcher. CI runs the `usual` pairs."""
    pairs = [pytest.param(*way, marks=[] if "-".join(way) in usual else pytest.mark.thorough)
             for way in product(MPIS, ["srun", "mpirun"])]
    return lambda test: pytest.mark.stacks(pytest.mark.usefixtures("built")(
        pytest.mark.parametrize("mpi, launcher", pairs)(test)))


@ways("openmpi-srun")
def test_each_proven_shape_names_its_culprits_and_can_be_ended(boot, mpi, launcher):
    cluster = boot(nodes=20)
    # MPICH notices another size by itself, and aborts.
    culprits = {shape: PROVEN[shape] for shape in PROVEN
                if (MPIS[mpi].family, shape) != ("mpich", "op")}
    jobs = {shape: Batch(cluster, launch(mpi, launcher, "shapes", shape) + "; echo went on",
                         "--rollcall-hang=cancel") for shape in culprits}
    for job in jobs.values():
        job.expect("went on")
        assert job.log.shown == ["hang.deadlock"], job
    assert {shape: job.culprits("hang.deadlock") for shape, job in jobs.items()} == culprits


@ways()
def test_every_language_is_watched(boot, mpi, launcher):
    cluster = boot(nodes=10)
    scripts = [launch(mpi, launcher, f"mismatch-{language}")
               for language in ["cxx", "mpif", "f90", "f08"]]
    if "mpi4py" in MPIS[mpi].packages:
        python = MPIS[mpi].prefix("mpi4py") / "bin/python3"
        scripts.append(f"{MPIS[mpi].launcher(launcher)} {python} mismatch.py")
    for job in [Batch(cluster, script, "--rollcall-hang=cancel") for script in scripts]:
        assert job.culprits("hang.deadlock") == "2", job


@pytest.mark.thorough
def test_a_deadlock_in_mpi4py_is_told_with_its_lines(cluster):
    mpi = MPIS["openmpi"]
    job = Batch(cluster, f"{mpi.launcher('srun')} {mpi.prefix('mpi4py')}/bin/python3 mismatch.py",
                "--rollcall-hang=cancel").expect("[hang.deadlock]")
    assert "; rank 2 is at mismatch.py:13; ranks 0-1,3 are at mismatch.py:15" in job.log.err


@pytest.mark.thorough
@ways("openmpi-mpirun")
def test_healthy_shapes_raise_nothing(boot, mpi, launcher):
    cluster = boot(nodes=16)
    # Over TCP, MPICH 4.0 itself hangs if a rank finalizes long before the others: see finalize.h.
    jobs = {shape: Batch(cluster, launch(mpi, launcher, "shapes", shape, "enough") + "; echo $?",
                         "--rollcall-hang=cancel")
            for shape in HEALTHY if (mpi, shape) != ("mpich", "root-first")}
    for shape in ("serial", "master", "polling", "threads"):
        jobs[shape].expect("begun").held_for(8)
    assert jobs["loop"].ask("watch")["worlds"][0]["states"] == "oooo"
    assert jobs["master"].ask("watch")["worlds"][0]["states"] == ".RRR"
    assert jobs["serial"].ask().ok().finding("hang.waiting")["ranks"] == "0"
    (cluster.folder / "enough").touch()
    for job in jobs.values():
        job.expect("\n0\n")
        assert not [code for code in job.log.shown + job.ask().codes if "hang." in code], job


@pytest.mark.thorough
@ways("mpich-srun")
def test_what_cannot_be_proven_is_reported_in_time_and_never_ended(boot, mpi, launcher):
    cluster = boot(nodes=10, stall_after="4s")
    jobs = {shape: Batch(cluster, launch(mpi, launcher, "shapes", shape, "enough") + "; echo $?",
                         "--rollcall-hang=cancel", env={"ROLLCALL_CHECK_IN": "4s"})
            for shape in ("asleep", "skip-io", "poll", "init", "loop")}
    node = cluster.run("squeue", "-h", "-o%N", "-j", jobs["loop"].expect("begun").id).out
    second = "n" + re.findall(r"\d+", node)[-1]
    jobs["loop"].signal_rank(second, "STOP", 3)
    assert jobs["asleep"].culprits("hang.stalled") == "2"
    assert jobs["skip-io"].expect("[hang.").ask()["findings"][0]["ranks"] == "2"
    assert jobs["init"].culprits("launch.no-check-in") == "2"
    assert jobs["loop"].culprits("hang.stopped") == "3"
    jobs["poll"].expect("[hang.stalled]")

    jobs["loop"].signal_rank(second, "CONT", 3)
    jobs["loop"].expect("[hang.recovered]")
    (cluster.folder / "enough").touch()
    for shape in ("asleep", "loop"):
        codes = jobs[shape].expect("\n0\n").ask().ok().codes
        # On a busy machine some rank may well be slow.
        assert [code for code in codes if code != "slow.straggler"] == ["hang.recovered"]
    assert jobs["loop"].log.shown == ["hang.stopped", "hang.recovered"]


@pytest.mark.thorough
def test_who_is_not_taking_part_in_the_collective(boot):
    cluster = boot(nodes=4, stall_after="4s")
    job = Batch(cluster, launch("openmpi", "srun", "shapes", "case5"), size=("-N4", "-n50", "-O"))
    assert job.culprits("hang.stalled") == "0-23,32-49"
    assert re.search(r"ranks 24-31 have waited \d+ s in MPI_Allreduce number \d+ on a communicator "
                     r"of 50; ranks 0-23,32-49 on \S+ have not entered it, and are asleep",
                     job.log.err), job
    assert job.ask("watch")["worlds"][0]["states"] == "z" * 24 + "C" * 8 + "z" * 18
    assert "C stuck in a collective" in cluster.run("rollcall", "watch", job.id).out


@pytest.mark.parametrize("mpi", INTERFACES)
@pytest.mark.parametrize("rank", [0, 3])
def test_the_first_rank_to_crash_under_mpirun_is_named(cluster, mpi, rank):
    job = Batch(cluster, launch(mpi, "mpirun", "crash", rank, 11, GO)).crash_once_tracked()
    assert job.shown == ["crash.signal"] and f"rank {rank} on" in job.lines[0], job


@pytest.mark.thorough
def test_that_rank_is_named_however_its_exit_and_its_reaping_interleave(cluster):
    for _ in range(150):
        job = Batch(cluster, launch("mpich", "mpirun", "crash", 0, 11, GO)).crash_once_tracked()
        assert job.shown == ["crash.signal"] and "rank 0 on" in job.lines[0], job


@pytest.mark.thorough
def test_of_two_mpiruns_in_one_job_only_the_hung_one_is_ended(boot):
    cluster = boot(nodes=1)
    run = "mpiexec.openmpi -n 4 --bind-to none ./shapes-openmpi"
    job = Batch(cluster, f"({run} pair; touch enough) & {run} loop enough; echo status $?",
                "--rollcall-hang=cancel", "--overcommit", size=("-N1", "-n2"))
    assert job.expect("status").log.shown == ["hang.deadlock"] and "status 0" in job.log.err, job


@pytest.mark.thorough
def test_a_restarted_daemon_finds_the_ranks_again(boot):
    cluster = boot(nodes=2)
    cluster.kill("n2")
    job = Batch(cluster, launch("openmpi", "mpirun", "shapes", "pair")).expect("begun")
    cluster.restart("n2")
    assert job.culprits("hang.deadlock") == "1-2"
