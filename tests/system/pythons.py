"""The Python interpreters whose stacks are read, and py-spy.

scripts/lib/packages.sh installs them: Debian's in /usr, and conda-forge's in environments.
"""
from pathlib import Path

import pytest

from mpis import ENVIRONMENTS

# A final t means free-threaded.
VERSIONS = ["debian", "3.10", "3.11", "3.12", "3.13", "3.14", "3.13t", "3.14t"]
NOT_IN_CI = {"3.11", "3.13t"}


def each(versions):
    """Parameters for pytest."""
    return [pytest.param(version, marks=[pytest.mark.stacks, pytest.mark.thorough]
                         if version in NOT_IN_CI else []) for version in versions]


def environment(name: str) -> Path:
    """Skips the test if it is absent."""
    if not (ENVIRONMENTS / f"{name}.installed").exists():
        reason = ENVIRONMENTS / f"{name}.skipped"
        pytest.skip(reason.read_text().strip() if reason.exists()
                    else f"{name} is not installed; scripts/test installs it")
    return ENVIRONMENTS / name


def prefix(version: str) -> Path:
    return Path("/usr") if version == "debian" else environment(f"python{version}")


def interpreter(version: str) -> Path:
    return prefix(version) / "bin/python3"
