"""One sandbox runs at a time. Tests that leave no mark on it share one through `cluster`; a test
that drains, kills or reconfigures gets its own from `boot`."""
import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import (HOME, SANITIZED, SLOW_HEARTBEAT, open_stage, sandbox_is_up,  # noqa: E402
                     wait_for)


def pytest_collection_modifyitems(items):
    """Tests that share a cluster come first, so that it is booted once. The last of them is any
    that goes on to boot another."""
    items.sort(key=lambda item: (False, "boot" in item.fixturenames)
               if "cluster" in item.fixturenames else (True, False))


@pytest.fixture(scope="session")
def stage():
    if os.geteuid() != 0:
        pytest.exit("the system tests need root: sudo scripts/test system", 2)
    if sandbox_is_up():
        pytest.exit("a sandbox is already up; end it first with: scripts/sandbox down", 2)
    with open_stage() as stage:
        yield stage


@pytest.fixture
def boot(stage):
    """Boots a cluster for this test alone. Keywords are keys of rollcall.conf."""
    return stage.boot


@pytest.fixture
def cluster(stage):
    """Eight healthy nodes in two modules, to be left that way."""
    if not stage.shared:
        stage.shared = stage.boot(heartbeat=SLOW_HEARTBEAT)
    # Slurm would place this test's jobs around a job of the last one that is still ending.
    wait_for(lambda: stage.shared.run("squeue", "--noheader").out, "")
    stage.shared.remove_gpus()
    return stage.shared


@pytest.fixture
def no_sandbox(stage):
    stage.clear()


@pytest.fixture(autouse=bool(SANITIZED))
def sanitizers_say_nothing():
    yield
    reports = ""
    for report in Path(SANITIZED).iterdir():
        reports += report.read_text(errors="replace")
        report.unlink()
    if reports:
        pytest.fail(reports, pytrace=False)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """A failure shows the daemons' logs, and does not spoil the next test's cluster."""
    report = (yield).get_result()
    if report.failed and "stage" in item.funcargs:
        item.funcargs["stage"].shared = None
        lines = [f"{log.stem}: {line}" for log in sorted(HOME.glob("log/rollcall*.log"))
                 for line in log.read_text(errors="replace").splitlines()[-12:]]
        report.sections.append(("the daemons' logs", "\n".join(lines)))
