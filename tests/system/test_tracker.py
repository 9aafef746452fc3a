"""The tracker is preloaded where it is wanted, and changes nothing."""
import re
import shutil

import pytest

from batch import INTERFACES, Batch, launch
from harness import CONFIG, OTHER_USER, USER, wait_for
from hpcc import hpcc_verifies, prepare_hpcc

SHOW = ("sh", "-c", "echo ${LD_PRELOAD-unset}")
LIBRARY = "libm.so.6"


def test_it_comes_after_the_users_own_preload_and_only_once(cluster):
    job = cluster.sbatch(script="srun sh -c 'echo $LD_PRELOAD'", env={"LD_PRELOAD": LIBRARY}).ok()
    assert re.fullmatch(rf"{LIBRARY}:/[^:]+/librollcall-mpi.so\n", job.out), job


@pytest.mark.parametrize("option", ["--rollcall=off", "--rollcall-hang=off"])
def test_a_step_that_turns_it_off_does_not_inherit_it(cluster, option):
    job = cluster.sbatch(script=f"srun {option} sh -c 'echo ${{LD_PRELOAD-unset}}'").ok()
    assert job.out == "unset\n"


def test_the_site_can_limit_it_and_switch_it_off_at_once(boot):
    cluster = boot(nodes=1, tracker_users=USER)
    assert "librollcall-mpi" in cluster.srun(*SHOW).out
    assert cluster.srun(*SHOW, user=OTHER_USER).out == "unset\n"
    CONFIG.write_text(CONFIG.read_text().replace("tracker = on", "tracker = off"))
    wait_for(lambda: cluster.srun(*SHOW).out, "unset\n")


def test_a_container_that_cannot_have_it_does_not_inherit_it(cluster):
    shutil.copy("/usr/bin/env", cluster.folder / "shifter")
    job = cluster.sbatch(script="./shifter", env={"LD_PRELOAD": LIBRARY}).ok()
    assert f"LD_PRELOAD={LIBRARY}" in job.out.splitlines()
    assert cluster.srun(*SHOW, env={"PYXIS_CONTAINER_IMAGE": "debian"}).out == "unset\n"


def test_it_confirms_a_mismatch_that_a_script_hides(cluster):
    cluster.srun("-N2", "sh", "-c", "true; ./sum-mpich; true").ok()
    assert cluster.why().finding("launch.mpi-mismatch")["nodes"] == "n[1-2]"


@pytest.mark.thorough
def test_a_rank_that_scribbles_on_its_page_harms_nothing(cluster):
    job = Batch(cluster, launch("openmpi", "srun", "scribble", "scribbled") + "; echo status $?",
                "--rollcall-hang=cancel").expect("begun")
    for _ in range(20):
        assert job.ask("watch")["worlds"][0]["states"][:2] == "oo"
    (cluster.folder / "scribbled").touch()
    assert job.expect("status").log.err == "begun\nstatus 0\n"
    assert cluster.unhealthy() == {}


def run_random_programs(cluster, seeds, broken):
    """Starts the programs of these seeds, under the two MPIs in turn."""
    mpis = list(INTERFACES)
    return [Batch(cluster, launch(mpis[seed % 2], "srun", "random", seed,
                                  "broken" if broken else f"go-{seed}") + "; echo status $?",
                  "--rollcall-hang=cancel") for seed in seeds]


@pytest.mark.thorough
def test_random_correct_programs_are_never_called_deadlocked(boot):
    cluster = boot(nodes=12)
    seeds = range(6)
    jobs = run_random_programs(cluster, seeds, broken=False)
    for seed, job in zip(seeds, jobs):
        job.expect("computing").held_for(7)
        (cluster.folder / f"go-{seed}").touch()
    for job in jobs:
        assert job.expect("status").log.shown == [] and "status 0" in job.log.err, job


@pytest.mark.thorough
def test_hpcc_verifies_and_raises_nothing(cluster):
    prepare_hpcc(cluster.folder)
    job = cluster.srun("-N1", "-n2", "--mpi=pmix", "--rollcall-hang=cancel", "hpcc").ok()
    assert job.lines == [] and hpcc_verifies(cluster.folder), job
    assert cluster.why()["steps"][0]["progress_watched"]


@pytest.mark.parametrize("wrapper, reason", [
    ("prlimit --fsize=4096 env UCX_TLS=self", "limits on file size"),
    ("env -u LD_PRELOAD", "saw no MPI_Init")])
def test_why_says_when_an_mpi_job_was_not_watched(cluster, wrapper, reason):
    assert cluster.srun("--mpi=pmi2", *wrapper.split(), "./sum-mpich").ok().lines == []
    assert reason in cluster.why()["steps"][0]["not_watched"]
