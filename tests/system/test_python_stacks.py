"""Python stacks. These tests run rollcall-stacks itself, with no sandbox."""
import json
import os
import pwd
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import CHECKOUT, OTHER_USER, USER, call, wait_for
from pythons import VERSIONS, each, environment, interpreter, prefix

HELPER = (Path(os.environ.get("ROLLCALL_BUILD", CHECKOUT / "build"))
          / "daemon/stacks-helper/rollcall-stacks")
PROGRAMS = CHECKOUT / "tests/programs"
THREADS = 8  # of frames.py
# Python frames stay the same from the write on.
PARK = "import os\ndef park(): os.write(1, b'[]\\n'), os.read(0, 1)\n"


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@contextmanager
def parked(*command, lines=1, user=USER, env=None):
    """Yields the pid and the first lines that it prints."""
    with subprocess.Popen(command, user=user, cwd="/", stdin=subprocess.PIPE, env=env or {},
                          stdout=subprocess.PIPE) as child:
        try:
            yield child.pid, [json.loads(child.stdout.readline()) for _ in range(lines)]
        finally:
            child.kill()


def ask(pid, user=USER, **options):
    request = {"uid": pwd.getpwnam(user).pw_uid, **options,
               "steps": [{"name": "1.0", "has_ranks": True, "tasks": [{"pid": pid, "rank": 0}]}]}
    done = subprocess.run(HELPER, input=json.dumps(request).encode(), capture_output=True,
                          timeout=60, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def python_lines(pid, **options):
    """On a very busy machine, the helper may give up on a process."""
    def look():
        lines = ask(pid, python=True, **options)
        return all(line["threads"] for line in lines) and lines
    return wait_for(look)


def stack_of(thread):
    return [[frame["function"], frame["file"], frame["line"]] for frame in thread["frames"]]


def shown(pid, **options):
    """The functions in a tree, once the process has blocked. Python's have their lines."""
    def look():
        frames = ask(pid, **options)[-1]["frames"]
        return frames[-1]["function"].startswith("(waiting in the kernel") and frames[:-1]
    return [f"{frame['function']}:{frame['line']}" if frame.get("object") == "python"
            else frame["function"] for frame in wait_for(look)]


def is_read(function):
    return function.endswith("read")


@pytest.mark.parametrize("version", each(VERSIONS))
def test_every_thread_has_the_stack_that_python_and_py_spy_give(version, folder):
    script = shutil.copy(PROGRAMS / "frames.py", folder)
    with parked(interpreter(version), script, lines=THREADS) as (pid, own):
        line, = python_lines(pid, threads=True)
        stacks = [stack_of(thread) for thread in line["threads"]]
        assert sorted(stacks) == sorted(own)
        assert all(thread["whole"] for thread in line["threads"])
        assert line["threads"][0]["main"] and stacks[0][0][0] == "<module>"
        assert line["threads"][0].get("tid") == (None if line["python"] == "3.10" else pid)
        assert [stack_of(thread) for thread in python_lines(pid)[0]["threads"]] == stacks[:1]
        if version.endswith("t"):
            return  # py-spy cannot read a free-threaded build
        dump = call(environment("py-spy") / "bin/py-spy", "dump", "--json", "--nonblocking",
                    "--pid", pid).ok().out
    theirs = [[[frame["name"], frame["filename"], frame["line"]]
               for frame in reversed(thread["frames"])] for thread in json.loads(dump)]
    if line["python"] >= "3.13":
        # There py-spy 0.4.2 differs from Python itself: it shows the interpreter's own frame before
        # a constructor, and gives a call of several lines the line of its last argument.
        stacks, theirs = ([[frame for frame in stack if frame[1] != "__init__"] for stack in side
                           if "with_long_line_table" not in str(stack)]
                          for side in (stacks, theirs))
    assert sorted(stacks) == sorted(theirs)


@pytest.mark.parametrize("version", each(VERSIONS))
def test_native_frames_stay_in_their_place_and_the_interpreters_are_folded(version):
    script = PARK + ("import ctypes\n"
                     "@ctypes.CFUNCTYPE(ctypes.c_int)\n"
                     "def compare(): park()\n"
                     "def sort(): ctypes.CDLL(None).qsort(b'ba', 2, 1, compare)\n"
                     "sort()")
    with parked(interpreter(version), "-c", script) as (pid, _):
        functions = shown(pid)
    assert functions[:2] == ["<module>:7", "sort:6"] and "ffi_call" in functions
    below = functions[functions.index("compare:5"):]
    assert below[1] == "park:2" and is_read(below[-1])
    assert not [name for name in functions if name.startswith(("_Py", "PyObject", "PyEval"))]


def test_a_full_stack_has_the_interpreters_frames_too():
    with parked(interpreter("debian"), "-c", PARK + "park()") as (pid, _):
        functions = shown(pid, full=True)
    at = functions.index("<module>:3")
    assert functions[0] == "_start" and is_read(functions[-1])
    assert functions[at - 1:at + 2] == ["_PyEval_EvalFrameDefault", "<module>:3", "park:2"]


@pytest.mark.parametrize("version, flags", [
    ("debian", "-pie"), ("debian", "-no-pie"), ("3.14", "-pie")])
def test_a_program_that_embeds_a_shared_libpython_keeps_its_own_frames(version, flags, folder):
    home = prefix(version)
    library = min(home.glob("lib/*-linux-gnu/libpython3.*.so.1.0" if version == "debian"
                            else "lib/libpython3.*.so.1.0"))
    call("gcc", "-g", flags, PROGRAMS / "embed.c", library, f"-Wl,-rpath,{library.parent}",
         "-o", folder / "embed").ok()
    with parked(folder / "embed", "-c", PARK + "park()", env={"PYTHONHOME": home}) as (pid, _):
        assert shown(pid)[:4] == ["main", "run_script", "<module>:3", "park:2"]


def test_an_interpreter_in_a_container_needs_no_file(folder):
    """It has its own process ids, and its program is in a mount that only it has, and deleted."""
    inside = (f"mount -t tmpfs none {folder}; cp {interpreter('debian')} {folder}/trainer; "
              f"chown {USER} {folder}/trainer; "
              f"exec setpriv --reuid={USER} {folder}/trainer -c \"$0\"")
    script = PARK + f"os.unlink('{folder}/trainer'); park()"
    with parked("unshare", "--mount", "--pid", "--kill-child", "sh", "-c", inside, script,
                user="root", env={"PATH": os.defpath}) as (outer, _):
        pid = int(Path(f"/proc/{outer}/task/{outer}/children").read_text())
        thread, = python_lines(pid)[0]["threads"]
    assert stack_of(thread) == [["<module>", "<string>", 3], ["park", "<string>", 2]]


def test_a_deep_stack_keeps_both_ends():
    script = PARK + "def down(n): down(n - 1) if n else park()\ndown(900)"
    with parked(interpreter("debian"), "-c", script) as (pid, _):
        functions = shown(pid)
    assert functions[:2] == ["<module>:4", "down:3"] and functions.count("(more calls)") == 1
    assert "park:2" in functions and is_read(functions[-1]) and len(functions) < 256


def test_python_frames_alone_are_read_without_waking_the_process():
    def switches():
        return re.findall(r"ctxt_switches:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    script = "import os, time; os.write(1, b'[]\\n'); time.sleep(600)"
    with parked(interpreter("debian"), "-c", script) as (pid, _):
        wait_for(lambda: Path(f"/proc/{pid}/syscall").read_text()[0].isdigit())
        before = switches()
        python_lines(pid)
        assert switches() == before
        wait_for(lambda: ask(pid) and switches() != before)  # a native stack does wake it


def test_a_forked_worker_is_listed_below_its_rank():
    script = PARK + "def worker(): park()\npark() if os.fork() else worker()"
    with parked(interpreter("debian"), "-c", script, lines=2) as (pid, _):
        rank, child = python_lines(pid, children=True)
    assert (rank["pid"], child["parent"], child["rank"]) == (pid, pid, 0) and "parent" not in rank
    assert [frame[0] for frame in stack_of(child["threads"][0])] == ["<module>", "worker", "park"]


def test_another_users_python_is_not_read():
    with parked(interpreter("debian"), "-c", PARK + "park()") as (pid, _):
        wait_for(lambda: ask(pid, OTHER_USER, python=True)[0]["note"], "(not the owner's to read)")
        assert "park" not in str(ask(pid, OTHER_USER, python=True) + ask(pid, OTHER_USER))


def members_in_headers(minor):
    """For each row of the table in layout.c that this version uses, its value as C."""
    if minor >= 13:
        names = {
            "RUNTIME_INTERPRETERS": "runtime_state.interpreters_head",
            "INTERPRETER_NEXT": "interpreter_state.next",
            "INTERPRETER_THREADS": "interpreter_state.threads_head",
            "THREAD_NEXT": "thread_state.next",
            "THREAD_NATIVE_ID": "thread_state.native_thread_id",
            "THREAD_FRAME": "thread_state.current_frame",
            "FRAME_PREVIOUS": "interpreter_frame.previous",
            "FRAME_CODE": "interpreter_frame.executable",
            "FRAME_INSTRUCTION": "interpreter_frame.instr_ptr",
            "FRAME_OWNER": "interpreter_frame.owner",
            "FRAME_TLBC_INDEX": minor >= 14 and "interpreter_frame.tlbc_index",
            "CODE_TLBC": minor >= 14 and "code_object.co_tlbc",
            "CODE_FILENAME": "code_object.filename",
            "CODE_NAME": "code_object.name",
            "CODE_LINETABLE": "code_object.linetable",
            "CODE_FIRSTLINENO": "code_object.firstlineno",
            "CODE_BYTECODE": "code_object.co_code_adaptive",
            "OBJECT_TYPE": "pyobject.ob_type",
            "BYTES_SIZE": "bytes_object.ob_size",
            "BYTES_DATA": "bytes_object.ob_sval",
            "UNICODE_LENGTH": "unicode_object.length",
            "UNICODE_STATE": "unicode_object.state",
            "UNICODE_ASCII_DATA": "unicode_object.asciiobject_size"}
        return {row: f"offsetof(_Py_DebugOffsets, {name}) / 8"
                for row, name in names.items() if name}
    old = minor == 10
    frame, cframe = ("PyFrameObject", "CFrame") if old else ("_PyInterpreterFrame", "_PyCFrame")
    names = {
        "RUNTIME_INTERPRETERS": "_PyRuntimeState, interpreters.head",
        "INTERPRETER_NEXT": "PyInterpreterState, next",
        "INTERPRETER_THREADS": "PyInterpreterState, " + ("tstate_head" if old else "threads.head"),
        "THREAD_NEXT": "PyThreadState, next",
        "THREAD_NATIVE_ID": not old and "PyThreadState, native_thread_id",
        "THREAD_FRAME": old and "PyThreadState, frame",
        "THREAD_CFRAME": "PyThreadState, cframe",
        "CFRAME_FRAME": not old and f"{cframe}, current_frame",
        "CFRAME_PREVIOUS": minor <= 11 and f"{cframe}, previous",
        "FRAME_PREVIOUS": f"{frame}, " + ("f_back" if old else "previous"),
        "FRAME_CODE": f"{frame}, f_code",
        "FRAME_INSTRUCTION": f"{frame}, " + ("f_lasti" if old else "prev_instr"),
        "FRAME_IS_ENTRY": minor == 11 and f"{frame}, is_entry",
        "FRAME_OWNER": minor == 12 and f"{frame}, owner",
        "CODE_FILENAME": "PyCodeObject, co_filename",
        "CODE_NAME": "PyCodeObject, co_name",
        "CODE_LINETABLE": "PyCodeObject, co_linetable",
        "CODE_FIRSTLINENO": "PyCodeObject, co_firstlineno",
        "CODE_BYTECODE": not old and "PyCodeObject, co_code_adaptive",
        "OBJECT_TYPE": "PyObject, ob_type",
        "BYTES_SIZE": "PyVarObject, ob_size",
        "BYTES_DATA": "PyBytesObject, ob_sval",
        "UNICODE_LENGTH": "PyASCIIObject, length",
        "UNICODE_STATE": "PyASCIIObject, state",
        "UNICODE_ASCII_DATA": "PyCompactUnicodeObject, utf8_length"}
    return {row: f"offsetof({name})" for row, name in names.items() if name}


@pytest.mark.parametrize("version", each(name for name in VERSIONS if not name.endswith("t")))
def test_the_table_of_offsets_matches_the_versions_headers(version):
    include = min(prefix(version).glob("include/python3.??"))
    minor = int(include.name[-2:])
    table = (CHECKOUT / "daemon/stacks-helper/python/layout.c").read_text()
    rows, members = re.findall(r"\[(\w+)\] += \{(.*)\},", table), members_in_headers(minor)
    assert members.keys() <= dict(rows).keys()
    headers = ["stddef.h", "Python.h", "frameobject.h", "internal/pycore_runtime.h",
               "internal/pycore_interp.h", *["internal/pycore_frame.h"] * (minor > 10)]
    source = "".join(f"#include <{header}>\n" for header in headers) + "".join(
        f'_Static_assert({members.get(row, 0)} == {values.split(",")[minor - 10]}, "{row}");\n'
        for row, values in rows)
    done = subprocess.run(["gcc", "-fsyntax-only", "-w", "-DPy_BUILD_CORE", "-xc", "-",
                           f"-I{include}"],
                          input=source, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
