"""Adds the stand-in for pyxis, tests/programs/pyxis/stand_in.c, to a running sandbox."""
from contextlib import contextmanager

from harness import CHECKOUT, HOME, call

PLUGSTACK = HOME / "etc/plugstack.conf"


@contextmanager
def pyxis(cluster, first, enroot=""):
    """Lists it in plugstack.conf, before Rollcall if `first`. srun and slurmstepd read that file
    each time. `enroot` is a folder with a hooks.d."""
    plugin = cluster.folder / "spank_pyxis.so"
    if not plugin.exists():
        call("gcc", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o", plugin,
             CHECKOUT / "tests/programs/pyxis/stand_in.c").ok()
    before, line = PLUGSTACK.read_text(), f"required {plugin} {enroot}\n"
    PLUGSTACK.write_text(line + before if first else before + line)
    try:
        yield
    finally:
        PLUGSTACK.write_text(before)
