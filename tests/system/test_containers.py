"""A job gets the same verdict inside a container as outside."""
import shlex
import shutil

import pytest

from batch import Batch
from containers import RUNTIMES, image, inside
from harness import CHECKOUT, SLOW_HEARTBEAT, USER, wait_for
from pytorch import DEBIAN, Torch, install
from pyxis import pyxis
from test_gloo_hangs import LINES, PROGRAM, STALL_AFTER
from test_pytorch_crashes import EXPECTED, finish
from test_stacks import running

thorough = pytest.mark.thorough
EACH_RUNTIME = [pytest.param("apptainer", marks=thorough), "charliecloud"]


def prefix(cluster, runtime, name="full", *options):
    """Empty for no runtime."""
    return shlex.join(inside(runtime, name, *options, folder=cluster.folder)) if runtime else ""


def verdict(finding):
    return [finding[key] for key in ("code", "ranks", "severity", "blame")]


def deadlock(cluster, script, size=("-N4", "-n4")):
    return Batch(cluster, script, "--rollcall-hang=cancel", size=size)


def test_an_mpi_deadlock(cluster):
    jobs = [deadlock(cluster, f"srun --mpi=pmi2 {prefix(cluster, runtime)} ./shapes-mpich mismatch")
            for runtime in RUNTIMES]
    for job in jobs:
        assert job.culprits("hang.deadlock") == "2" and job.log.shown == ["hang.deadlock"], job
        assert "not watched" not in job.ask().out


@thorough
@pytest.mark.parametrize("runtime, options", [
    ("apptainer", []), ("apptainer", ["--containall", "--bind=/tmp"]), ("charliecloud", [])])
def test_a_deadlock_under_an_mpirun_inside_the_container(cluster, runtime, options):
    mpirun = f"{prefix(cluster, runtime, 'full', *options)} env " \
             "OMPI_MCA_orte_tmpdir_base=/tmp OMPI_MCA_ras=^slurm OMPI_MCA_plm=isolated " \
             "mpiexec.openmpi --oversubscribe --bind-to none -n 4"
    jobs = [deadlock(cluster, f"{mpirun} {program}", size=("-N1", "-n2"))
            for program in ("./shapes-openmpi mismatch", "python3 mismatch.py")]
    for job in jobs:
        assert job.culprits("hang.deadlock") == "2", job


@pytest.mark.parametrize("runtime", EACH_RUNTIME)
def test_a_bad_binding(cluster, runtime):
    jobs = [Batch(cluster, f"srun {prefix(cluster, where)} taskset -c 0 ./threads",
                  size=("-N1", "-n1", "-c2"), env={"OMP_NUM_THREADS": "2"})
            for where in (None, runtime)]
    try:
        outside, within = (
            wait_for(lambda: [verdict(finding) for finding in job.ask("binding")["findings"]
                              if finding["code"] == "binding.oversubscribed"])
            for job in (job.expect("busy") for job in jobs))
        assert within == outside
    finally:
        for job in jobs:
            job.cancel()


@pytest.mark.parametrize("runtime, name", [
    ("charliecloud", "old"), *(pytest.param(*pair, marks=thorough) for pair in [
        ("charliecloud", "static"), ("apptainer", "old"), ("apptainer", "static")])])
def test_stacks_are_read_from_the_images_files(cluster, runtime, name):
    script = f"exec {prefix(cluster, runtime, name)} /opt/wait >&2"
    with running(cluster, "srun", "sh", "-c", script, says="waiting") as job:
        wait_for(lambda: "wait_in_the_image" in cluster.rollcall("stacks", job, user=USER).out)


@pytest.mark.parametrize("runtime", EACH_RUNTIME)
def test_a_crash(cluster, runtime):
    job = cluster.srun("-N2", "sh", "-c", f"exec {prefix(cluster, runtime, 'glibc')} /opt/wait "
                       "$([ $SLURM_PROCID = 0 ] || echo crash)")
    assert job.shown == ["crash.signal"] and "died of SIGSEGV" in job.lines[0], job
    assert cluster.why().finding("crash.signal")["ranks"] == "1"


@pytest.mark.parametrize("runtime", EACH_RUNTIME)
def test_why_says_what_was_not_watched_in_an_image_with_no_c_library(cluster, runtime):
    for name in ("static", "glibc"):
        job = cluster.sbatch(script=f"{prefix(cluster, runtime, name)} /opt/hello").ok()
        assert (job.out, job.err) == ("hello\n", "")
        assert ("could not be loaded in its container" in cluster.why().out) == (name == "static")


@thorough
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_nccl_is_watched(cluster, runtime):
    job = Batch(cluster, f"mkdir $SLURM_JOB_ID; srun --cpu-bind=none {prefix(cluster, runtime)} "
                "./nccl-job $SLURM_JOB_ID different")
    try:
        assert job.culprits("hang.deadlock") == "1"
    finally:
        job.cancel()


def install_hook(cluster):
    """Returns enroot's configuration folder."""
    folder = cluster.folder / "enroot"
    trackers = cluster.srun("printenv", "SLURM_ROLLCALL_TRACKERS").ok().out.strip()
    for name in ("hooks.d", "bin"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    shutil.copy(f"{trackers}/enroot-hook.sh", folder / "hooks.d/90-rollcall.sh")
    shutil.copy(CHECKOUT / "tests/programs/pyxis/enroot-mount", folder / "bin")
    return folder


@pytest.mark.parametrize("first", [True, pytest.param(False, marks=thorough)])
def test_pyxis_brings_the_tracker_in_with_enroots_hook_and_is_quiet_without(cluster, first):
    for enroot in ("", install_hook(cluster)):
        with pyxis(cluster, first, enroot):
            job = cluster.srun(f"--container-image={image('old')}", "--container-remap-root",
                               "/opt/hello").ok()
        assert (job.out, job.err) == ("hello\n", "")
        assert ("could not be loaded in its container" in cluster.why().out) == (not enroot)


@thorough
def test_an_mpi_deadlock_under_pyxis(cluster):
    with pyxis(cluster, True, install_hook(cluster)):
        job = deadlock(cluster, f"srun --mpi=pmi2 --container-image={image('glibc')} "
                       "--container-remap-root --container-mounts=/usr,/etc/alternatives,/tmp "
                       "--container-workdir=$PWD ./shapes-mpich mismatch")
        assert job.culprits("hang.deadlock") == "2", job


def torch_in(cluster, runtime):
    """Debian's PyTorch, with a command that starts a container as its interpreter."""
    class Contained(Torch):
        python = f"{prefix(cluster, runtime)} {DEBIAN.python}"
    return Contained("Debian")


@thorough
@pytest.mark.parametrize("launcher", ["slurm", "standalone"])
def test_a_pytorch_hang(boot, launcher):
    cluster = boot(nodes=6, heartbeat=SLOW_HEARTBEAT, stall_after=f"{STALL_AFTER}s")
    jobs = [torch_in(cluster, runtime).submit(cluster, launcher, install(cluster, PROGRAM),
                                              "validation", 0, per_node=1 + (launcher != "slurm"))
            for runtime in (None, *RUNTIMES)]
    outside, *within = (job.expect("[hang.stalled]").ask().finding("hang.stalled") for job in jobs)
    for finding in within:
        assert verdict(finding) == verdict(outside) and LINES["validation"] in finding["summary"]


@thorough
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_python_exception(cluster, runtime):
    job = torch_in(cluster, runtime).submit(cluster, "standalone",
                                            install(cluster, "torch_crash.py"), "raise")
    code, text = EXPECTED["raise"]
    assert text in finish(job).finding(code)["summary"]
