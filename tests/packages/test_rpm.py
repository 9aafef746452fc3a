"""The RPMs, as Debian's rpmbuild makes them. No RPM system is at hand to install them on."""
import pytest

from built import VERSION, WORK
from harness import call

DAEMONS = {"rollcall-node": "rollcalld", "rollcall-hub": "rollcall-hub"}
NAMES = ["rollcall", *DAEMONS]


def package(name):
    path, = WORK.glob(f"rpm/RPMS/*/{name}-{VERSION}-*.rpm")
    return path


def query(name, option):
    return call("rpm", "--dbpath", WORK / "rpm/db", "--query", option, package(name)).ok().out


def test_the_programs_run_where_the_packages_put_them(tmp_path):
    for name in NAMES:
        call("sh", "-c", 'rpm2archive -n - <"$0" | tar -x', package(name), cwd=tmp_path).ok()
    for program in ("bin/rollcall", "sbin/rollcalld", "sbin/rollcall-hub"):
        assert call(tmp_path / "usr" / program, "--version").ok().out == f"rollcall {VERSION}\n"
    assert (tmp_path / "usr/lib/rollcall/rollcall.so").is_file()


@pytest.mark.parametrize("name", NAMES)
def test_no_package_offers_or_needs_a_private_library(name):
    assert ".so" not in query(name, "--provides")
    needs = query(name, "--requires")
    assert "libc.so.6" in needs and "librollcall" not in needs and "libnvidia" not in needs


def test_only_the_hub_needs_slurms_library():
    assert [name for name in NAMES if "libslurm" in query(name, "--requires")] == ["rollcall-hub"]


@pytest.mark.parametrize("name, daemon", DAEMONS.items())
def test_a_daemons_package_has_its_unit_and_restarts_it(name, daemon):
    assert f"/usr/lib/systemd/system/{daemon}.service" in query(name, "--list").split()
    assert f"postun_with_restart {daemon}.service" in query(name, "--scripts")
    assert f" = {VERSION}-" in query(name, "--requires")
