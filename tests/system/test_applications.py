"""Real applications give the same status and results with Rollcall as without, under each MPI."""
import fcntl
import re
import shutil
import signal
from contextlib import contextmanager
from itertools import product

import pytest

from applications import APPLICATIONS
from batch import Batch
from harness import wait_for
from mpis import MPIS

pytestmark = pytest.mark.stacks

IN_CI = [("mpi4py", "openmpi5", "srun")]


@contextmanager
def opens_blocked(path):
    """Holds a lease on the file, so that whoever opens it waits, for up to the kernel's
    lease-break-time of 45 s. That keeps an unmodified program running while it is looked at."""
    with open(path) as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # ignored, where SIGIO would be fatal
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield


def submit(cluster, folder, command, ranks, option):
    folder.chmod(0o777)
    return Batch(cluster, f"cd {folder}; {command}; echo exit status $?", option, "--mem=2G",
                 size=("-N2", f"-n{ranks}", f"--ntasks-per-node={ranks // 2}"),
                 env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"})


def exit_status(job):
    wait_for(lambda: "exit status" in job.log.err or job, True, within=120)
    return int(re.search(r"exit status (\d+)", job.log.err)[1])


def expect_states(job, pattern):
    """Waits until `rollcall watch` shows one tracked MPI run, whose letters match."""
    def look():
        assert "exit status" not in job.log.err, job
        answer = job.ask("watch")
        worlds = answer["worlds"] if answer.status < 2 else []
        states = " ".join(world["states"] for world in worlds if world["tracked"])
        return bool(re.fullmatch(pattern, states)) or (worlds, job)
    wait_for(look, True)


@pytest.fixture
def application(name, mpi):
    return APPLICATIONS[name](MPIS[mpi])


@pytest.mark.parametrize("name, mpi, launcher", [
    pytest.param(*case, marks=[] if case in IN_CI else pytest.mark.thorough)
    for case in product(APPLICATIONS, MPIS, ["srun", "mpirun"])])
def test_an_application_is_tracked_and_unharmed(application, cluster, name, mpi, launcher):
    off, on = (cluster.folder / f"{name}-{mpi}-{launcher}-{side}" for side in ("off", "on"))
    off.mkdir()
    command = f"{MPIS[mpi].launcher(launcher, application.package)} {application.prepare(off)}"
    shutil.copytree(off, on)

    without = submit(cluster, off, command, application.ranks, "--rollcall=off")
    with opens_blocked(on / application.held_file):
        job = submit(cluster, on, command, application.ranks, "--rollcall-hang=cancel")
        expect_states(job, f"[.zo]{application.waiting}{{{application.ranks - 1}}}")
    assert (exit_status(without), exit_status(job)) == (0, 0), (without, job)
    expected = application.results(off, without.log.err)
    assert len(expected) == application.result_count, without
    assert application.results(on, job.log.err) == expected
    assert not re.search(r"(?m)^rollcall:|librollcall", job.log.err), job
    assert [found for found in cluster.why()["findings"] if found["severity"] != "info"] == []
    assert not cluster.steps(without.id)
