"""A program cannot tell that the tracker is there. These tests need no cluster: each runs a program
with and without the preloaded library, and compares."""
import itertools
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import CHECKOUT, call
from mpis import ENVIRONMENTS

SOURCES = CHECKOUT / "tests/programs/loader"
BUILD = Path(os.environ.get("ROLLCALL_BUILD", CHECKOUT / "build"))
TRACKER = BUILD / "spank/tracker/librollcall-mpi.so"
LIBRARIES = {"openmpi": "libmpi.so.40", "mpich": "libmpich.so.12"}
SINGLETON = {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_btl": "self", "OMPI_MCA_pml": "ob1",
             "UCX_TLS": "self"}
SHARED = ("-shared", "-fPIC")


class Programs:
    def __init__(self, folder):
        self.folder = folder

    def build(self, name, source, *flags, compiler="gcc"):
        call(compiler, "-O1", "-D_GNU_SOURCE", "-I", CHECKOUT / "common", "-o", name,
             SOURCES / source, "-L.", "-Wl,-rpath,$ORIGIN,--no-as-needed", *flags,
             cwd=self.folder).ok()
        return f"./{name}"

    def compare(self, *command, preload=()):
        """Returns the run with the tracker, once it has given the same status and output."""
        bare, tracked = (
            call("timeout", 30, "env", f"LD_PRELOAD={':'.join(map(str, libraries))}", *command,
                 cwd=self.folder,
                 env=SINGLETON | {"SLURM_ROLLCALL_SOCKET": str(self.folder / "no-daemon")}).ok()
            for libraries in (preload, (*preload, TRACKER)))
        assert tracked.out == bare.out and bare.out
        return tracked


@pytest.fixture
def programs(tmp_path):
    return Programs(tmp_path)


@pytest.mark.parametrize("linked", [(), ("-lmpi",), ("-lmpich",), ("-lmpi", "-Wl,-z,now")])
def test_weak_references_dlsym_and_dladdr_give_the_same_answers(programs, linked):
    probe = programs.build("probe", "probe.c", *linked)
    assert programs.compare(probe, *LIBRARIES.values(), *LIBRARIES.values()).err == ""


@pytest.mark.parametrize("mpi", LIBRARIES)
@pytest.mark.parametrize("flags", [(), ("-fno-plt", "-Wl,-z,now,--hash-style=sysv")])
def test_every_call_to_a_real_mpi_is_seen_and_serial_stubs_keep_theirs(programs, mpi, flags):
    real = programs.build("real.so", "module_mpi.c", *SHARED, *flags, compiler=f"mpicc.{mpi}")
    serial = programs.build("serial.so", "module_serial.c", *SHARED, *flags)
    run = programs.compare(programs.build("modules", "modules.c"),
                           serial, f"unload:{real}", real, serial, real)
    assert run.out == "serial barrier on 7\nreal MPI of 1, type error 1\nserial barrier on 7\n"
    assert run.err == "counted 4\n"


@pytest.mark.parametrize("mpi", LIBRARIES)
def test_a_failed_allocation_changes_no_result_and_leaves_no_wrong_count(programs, mpi):
    failer = programs.build("fail.so", "fail_allocation.c", *SHARED)
    program = programs.build("allocating", "allocating.c", compiler=f"mpicc.{mpi}")
    page, exact = "kind 0, last MPI_Waitall, main is helper 0\n", "sent 300, received 300\n"
    for number in itertools.count(1):
        run = programs.compare(f"FAIL_ALLOCATION={number}", program, preload=[failer])
        assert run.out == "result 0, in order 300\n"
        if not run.err.startswith("failed\n"):
            break
        assert run.err in (f"failed\n{page}{exact}", f"failed\n{page}inexact\n"), number
    assert number > 5 and run.err == page + exact


@pytest.mark.parametrize("preloaded", [False, True])
def test_a_tool_that_defines_pmpi_init_and_the_tracker_both_work(programs, preloaded):
    tool = programs.build("libtool.so", "tool.c", *SHARED)
    real = programs.build("real.so", "module_mpi.c", *SHARED, compiler="mpicc.mpich")
    modules = programs.build("modules", "modules.c", *(() if preloaded else ["-ltool"]), "-lmpich")
    run = programs.compare(modules, real, real, preload=[tool] if preloaded else [])
    assert "the tool saw MPI_Init" in run.out and run.err == "counted 4\n"


@pytest.mark.parametrize("core, watched", [("open_mpi", True), ("other", False)])
def test_open_mpi_6s_layout_is_watched_and_an_unknown_mpi_is_left_alone(programs, core, watched):
    programs.build(f"lib{core}.so", "layout.c", *SHARED, "-DCORE")
    programs.build("libmpi6.so", "layout.c", *SHARED, f"-l{core}")
    run = programs.compare(programs.build("user", "layout.c", "-DPROGRAM", "-lmpi6", f"-l{core}"))
    assert ("/memfd:rollcall-mpi" in run.err) == watched


@pytest.mark.parametrize("flags", [
    (), ("-no-pie",), ("-pg",), ("-fsanitize=address",), ("-fsanitize=address", "-DOWN_OPTIONS")])
def test_a_program_without_mpi_does_not_notice_it(programs, flags):
    assert programs.compare(programs.build("bystander", "bystander.c", *flags)).err == ""


def test_it_needs_no_glibc_after_2_17_and_no_other_library():
    versions = re.findall(r"Name: (\S+)", call("readelf", "--version-info", TRACKER).ok().out)
    assert versions and all(re.fullmatch(r"GLIBC_2\.([0-9]|1[0-7])(\.\d+)?", name)
                            for name in versions), versions
    assert re.findall(r"NEEDED.*\[(.*)\]", call("readelf", "-d", TRACKER).out) == ["libc.so.6"]


@pytest.mark.stacks
def test_a_program_with_the_loader_of_glibc_2_17_runs(programs):
    root = ENVIRONMENTS / "glibc217/x86_64-conda-linux-gnu/sysroot"
    if not root.exists():
        pytest.skip("conda-forge's glibc 2.17 is not installed; that takes micromamba")
    program = programs.build(
        "bystander", "bystander.c", f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64",
        f"-L{root}/usr/lib64", f"-Wl,--dynamic-linker={root}/lib64/ld-2.17.so,-rpath,{root}/lib64")
    assert programs.compare(program).err == ""


def test_a_program_with_musls_loader_runs(programs):
    if not shutil.which("musl-gcc"):
        pytest.skip("musl-gcc is not installed")
    program = programs.build("bystander", "bystander.c", compiler="musl-gcc")
    assert programs.compare(program).err == ""
