"""One sandbox runs at a time. Tests that leave no mark on it share one through `cluster`; a test
that drains, kills or reconfigures gets its own from `boot`."""
import os
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import CHECKOUT, HOME, QUICK, Cluster, call, sandbox  # noqa: E402


class Stage:
    """Owns the sandbox, and a folder for the jobs that run in it."""

    def __init__(self, top):
        self.programs, self.folder = top / "programs", top / "jobs"
        self.shared = None
        self.programs.mkdir()
        call(CHECKOUT / "tests/programs/build", self.programs).ok()

    def clear(self):
        self.shared = None
        sandbox("down").ok()

    def boot(self, nodes=8, module_size=4, slurm=(), quick=True, **settings):
        self.clear()
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(self.programs, self.folder)
        self.folder.chmod(0o1777)
        settings = QUICK | settings if quick else settings
        sandbox("up", "--nodes", nodes, "--module-size", module_size,
                *(f"--set={key}={value}" for key, value in settings.items()),
                *(f"--slurm={line}" for line in slurm), within=600).ok()
        return Cluster(self.folder, nodes)


@pytest.fixture(scope="session")
def stage():
    if os.geteuid() != 0:
        pytest.exit("the system tests need root: sudo scripts/test system", 2)
    if sandbox("run", "true").status == 0:
        pytest.exit("a sandbox is already up; end it first with: scripts/sandbox down", 2)
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="rollcall-tests.", dir="/tmp") as top:
        os.chmod(top, 0o755)
        stage = Stage(Path(top))
        yield stage
        stage.clear()


@pytest.fixture
def boot(stage):
    """Boots a cluster for this test alone. Keywords are keys of rollcall.conf."""
    return stage.boot


@pytest.fixture
def cluster(stage):
    """Eight healthy nodes in two modules, to be left that way."""
    if not stage.shared:
        stage.shared = stage.boot()
    return stage.shared


@pytest.fixture
def no_sandbox(stage):
    stage.clear()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """A failure shows the daemons' logs, and does not spoil the next test's cluster."""
    report = (yield).get_result()
    if report.failed and "stage" in item.funcargs:
        item.funcargs["stage"].shared = None
        lines = [f"{log.stem}: {line}" for log in sorted(HOME.glob("log/rollcall*.log"))
                 for line in log.read_text(errors="replace").splitlines()[-12:]]
        report.sections.append(("the daemons' logs", "\n".join(lines)))
