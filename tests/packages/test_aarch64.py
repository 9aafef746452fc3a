"""The build for aarch64, under qemu-user. That has no ptrace or seccomp, and no test here registers
it with the kernel, so an emulated program cannot itself start another."""
import json
import pwd
import re
import subprocess

import pytest

from built import WORK
from harness import CHECKOUT, USER, call, wait_for

SYSROOT = WORK / "sysroot"
LIBRARIES = SYSROOT / "usr/lib/aarch64-linux-gnu"
BUILD = WORK / "aarch64/build"
QEMU = ("/usr/bin/qemu-aarch64", "-cpu", "neoverse-n1", "-L", SYSROOT)
# The launch check needs the loader at its own path. Only the command that follows sees it there.
WITH_LOADER = ("unshare", "--mount", "sh", "-ec",
               'mount -t overlay -o "ro,lowerdir=/usr/lib:$0/lib" lib /usr/lib; exec "$@"', SYSROOT)
TRACKER = BUILD / "spank/tracker/librollcall-mpi.so"
PROGRAMS = CHECKOUT / "tests/programs"
SHARED = ("-shared", "-fPIC")
MPIS = {"mpich": (f"-I{SYSROOT}/usr/include/aarch64-linux-gnu/mpich", "-lmpich"),
        "openmpi": (f"-I{LIBRARIES}/openmpi/include", f"{LIBRARIES}/libmpi.so.40")}
SINGLETON = {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_btl": "self", "OMPI_MCA_pml": "ob1",
             "UCX_TLS": "self"}
# Ways to link, which differ in their relocations and in what the loader makes read-only.
LINKS = {"lazy": (), "now": ("-fno-plt", "-Wl,-z,now,-z,relro,--hash-style=sysv"),
         "pac-bti": ("-mbranch-protection=standard", "-Wl,-z,now,-z,pac-plt")}
# The programs that unit tests start. Each is replaced by a script that runs it under qemu.
STARTED_BY = {"container": BUILD / "spank/rollcall-check",
              "nccl_tracker": BUILD / "tests/unit/nccl-job"}
# Cases of the unit tests that need what qemu-user lacks.
BEYOND_QEMU = {
    "child": ["the_jobs_output_is_not_held_open_on_a_kernel_without_close_range"],  # seccomp
    "out_of_memory": ["no_node_that_has_answered_is_reported_absent",  # process_vm_readv
                      "a_missing_library_is_reported_whole_or_not_at_all"],  # starts the loader
    "pidfd": ["a_reused_pid_is_not_signalled_on_any_kernel"],  # seccomp
    # posix_spawn learns of a failed exec through memory that it shares with the child.
    "spawn": ["a_program_that_cannot_start_is_an_error_and_leaves_no_child"],
    "worker": ["test_a_timeout_and_a_missing_program_are_failures"],
}


def unit_tests():
    return {test["name"]: test
            for test in json.loads((BUILD / "meson-info/intro-tests.json").read_text())}


def build(folder, name, source, *flags):
    call("aarch64-linux-gnu-gcc", f"--sysroot={SYSROOT}", "-O1", "-D_GNU_SOURCE", "-I",
         CHECKOUT / "common", "-o", name, PROGRAMS / source, "-L.",
         "-Wl,-rpath,$ORIGIN,--no-as-needed,--allow-shlib-undefined", *flags, cwd=folder).ok()
    return f"./{name}"


def compare(folder, *command):
    """Returns the run with the tracker, once it has given the same status and output."""
    bare, tracked = (
        call(*QEMU, "-E", f"LD_PRELOAD={preload}", *command, cwd=folder, within=300,
             env=SINGLETON | {"SLURM_ROLLCALL_SOCKET": str(folder / "no-daemon")}).ok()
        for preload in ("", TRACKER))
    assert tracked.out == bare.out and bare.out
    return tracked


def write_emulating_script(path, program):
    path.write_text(f'#!/bin/sh\nexec {" ".join(map(str, (*QEMU, program)))} "$@"\n')
    path.chmod(0o755)
    return path


def run_unit_test(name, **variables):
    test = unit_tests()[name]
    run = call(*WITH_LOADER, *QEMU, *test["cmd"], env=test["env"] | variables, cwd=BUILD,
               within=1200)
    failed = re.findall(r"^not ok \d+ - (\w+)", run.out, re.MULTILINE)
    assert re.search(r"^# (not )?ok - ", run.out, re.MULTILINE), run
    assert set(failed) <= set(BEYOND_QEMU.get(name, ())), run
    assert failed or run.status == 0, run


@pytest.mark.parametrize("name", sorted(set(unit_tests()) - {"lookup", "exception_hook"}))
def test_a_unit_test_passes(name):
    started = STARTED_BY.get(name)
    if started and not started.with_suffix(".aarch64").exists():
        write_emulating_script(started, started.rename(started.with_suffix(".aarch64")))
    run_unit_test(name)


def test_the_lookups_unit_test_passes(tmp_path):
    """It preloads a library into getent, which is the machine's own."""
    library = tmp_path / "hung_lookups.so"
    call("gcc", *SHARED, "-D_GNU_SOURCE", "-o", library,
         CHECKOUT / "tests/unit/hung_lookups.c").ok()
    run_unit_test("lookup", HUNG_LOOKUPS=str(library))


def test_the_exception_hooks_unit_test_passes(tmp_path):
    """The loader expands $PLATFORM, so that the shell and qemu preload an empty library instead."""
    for platform in ("aarch64", "x86_64", "haswell", "xeon_phi"):
        (tmp_path / platform).symlink_to(TRACKER.parent if platform == "aarch64" else tmp_path)
    call("gcc", *SHARED, "-xc", "/dev/null", "-o", tmp_path / TRACKER.name).ok()
    python = write_emulating_script(tmp_path / "python", SYSROOT / "usr/bin/python3")
    call("/usr/bin/python3", "-B", CHECKOUT / "tests/unit/test_exception_hook.py",
         tmp_path / "$PLATFORM" / TRACKER.name, BUILD / "tests/unit/libfake_torch.so",
         env={"PYTHONS": str(python)}, within=1200).ok()


@pytest.mark.parametrize("mpi", MPIS)
@pytest.mark.parametrize("link", LINKS)
def test_the_tracker_sees_every_call_to_a_real_mpi_and_none_to_serial_stubs(tmp_path, mpi, link):
    real = build(tmp_path, "real.so", "loader/module_mpi.c", *SHARED, *LINKS[link], *MPIS[mpi])
    serial = build(tmp_path, "serial.so", "loader/module_serial.c", *SHARED, *LINKS[link])
    run = compare(tmp_path, build(tmp_path, "modules", "loader/modules.c"),
                  serial, f"unload:{real}", real, serial, real)
    assert run.out == "serial barrier on 7\nreal MPI of 1, type error 1\nserial barrier on 7\n"
    assert run.err == "counted 4\n"


@pytest.mark.parametrize("mpi", MPIS)
@pytest.mark.parametrize("flags", [(), ("-no-pie",)], ids=["pie", "no-pie"])
def test_the_tracker_counts_a_linked_programs_messages(tmp_path, mpi, flags):
    program = build(tmp_path, "allocating", "loader/allocating.c", *flags, *MPIS[mpi])
    run = compare(tmp_path, program)
    assert run.err == "kind 0, last MPI_Waitall, main is helper 0\nsent 300, received 300\n"


def test_weak_references_dlsym_and_dladdr_give_the_same_answers(tmp_path):
    probe = build(tmp_path, "probe", "loader/probe.c", "-lmpich")
    assert compare(tmp_path, probe, "libmpi.so.40", "libmpich.so.12").err == ""


def test_a_program_without_mpi_does_not_notice_the_tracker(tmp_path):
    assert compare(tmp_path, build(tmp_path, "bystander", "loader/bystander.c")).err == ""


@pytest.mark.parametrize("library", ["mpi", "nccl"])
def test_a_tracker_needs_no_glibc_after_2_17_and_no_other_library(library):
    dynamic = call("readelf", "--dynamic", "--version-info",
                   TRACKER.with_name(f"librollcall-{library}.so")).ok().out
    assert set(re.findall(r"Name: (\S+)", dynamic)) == {"GLIBC_2.17"}
    assert re.findall(r"NEEDED.*\[(.*)\]", dynamic) == ["libc.so.6"]


@pytest.mark.parametrize("flags", [
    "-O0", "-O2 -fomit-frame-pointer", "-O2 -mbranch-protection=pac-ret+leaf"])
def test_the_unwinder_gets_from_a_leaf_through_the_c_library_to_the_start(tmp_path, flags):
    objects = BUILD / "daemon/stacks-helper/rollcall-stacks.p"
    program = build(tmp_path, "unwind", "aarch64/unwind_self.c", *flags.split(),
                    "-I", CHECKOUT / "daemon", f"-I{SYSROOT}/usr/include/json-c",
                    objects / "unwind.c.o", objects / "objects.c.o", "-Wl,--gc-sections,-(",
                    *BUILD.glob("libcommon_*.a"), "-Wl,-)", "-ldw", "-lelf", "-ljson-c")
    run = call(*QEMU, "-cpu", "max", program, cwd=tmp_path).ok()  # it signs return addresses
    names = [json.loads(line)[0]["function"] for line in run.out.splitlines()]
    assert names[0] == "_start" and names[-1] == "leaf"
    assert names[names.index("main") + 1] == "sort" and "qsort_r" in names


def test_every_python_thread_has_the_stack_that_python_gives():
    """qemu maps an emulated program at the addresses that the program itself sees."""
    def read():
        request = {"uid": pwd.getpwnam(USER).pw_uid, "python": True, "threads": True, "steps": [
            {"name": "1.0", "has_ranks": True, "tasks": [{"pid": python.pid, "rank": 0}]}]}
        threads = call(*QEMU, BUILD / "daemon/stacks-helper/rollcall-stacks",
                       stdin=json.dumps(request)).ok()["threads"]
        return sorted([[frame["function"], frame["file"], frame["line"]]
                       for frame in thread["frames"]] for thread in threads)

    script = WORK / "aarch64/source/tests/programs/frames.py"
    with subprocess.Popen([*QEMU, SYSROOT / "usr/bin/python3", script], user=USER, cwd="/", env={},
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as python:
        try:
            wait_for(read, sorted(json.loads(python.stdout.readline()) for _ in range(8)))
        finally:
            python.kill()
