"""Takes the plugin out of a running cluster. srun and slurmstepd read plugstack.conf each time."""
from contextlib import contextmanager
from typing import Iterator

from harness import HOME, Cluster

PLUGSTACK = HOME / "etc/plugstack.conf"


@contextmanager
def plugin(wanted: bool) -> Iterator[None]:
    line = PLUGSTACK.read_text()
    PLUGSTACK.write_text(line if wanted else "")
    try:
        yield
    finally:
        PLUGSTACK.write_text(line)


def see_that_the_switch_works(cluster: Cluster) -> None:
    """A Slurm that kept the file in memory would give a perfect ratio."""
    for wanted in (False, True):
        with plugin(wanted):
            maps = cluster.srun("sh", "-c", "cat /proc/$PPID/maps", user="root").ok().out
        assert ("rollcall.so" in maps) == wanted, "slurmstepd does not follow plugstack.conf"
