"""rollcall preflight, with no Slurm, held against the kernel and the loader themselves."""
import os
import random
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from files import TRUE, as_32_bit, compile_c, for_another_cpu, layered_program, library, put
from harness import CHECKOUT, Result

ROLLCALL = Path(os.environ.get("ROLLCALL_BUILD", CHECKOUT / "build")) / "cli/rollcall"


def run(*command, cwd=None, **env):
    done = subprocess.run(command, cwd=cwd, env={"PATH": "/usr/bin:/bin"} | env, text=True,
                          errors="replace", capture_output=True, timeout=120)
    return Result(done.returncode, done.stdout, done.stderr)


def preflight(*command, **options):
    return run(ROLLCALL, "preflight", "--json", *command, **options)


def test_a_sound_program_passes_and_is_not_run(tmp_path):
    answer = preflight("touch", "--no-dereference", "mark", cwd=tmp_path).ok()
    assert (answer["verdict"], answer["path"], answer.codes) == ("starts", "/usr/bin/touch", [])
    assert not (tmp_path / "mark").exists()
    assert "should start" in run(ROLLCALL, "preflight", "ls", "--help").ok().out


def test_a_wrong_call_gets_status_2_and_help_has_examples():
    assert [preflight(*words).status for words in ([], [""], ["--novel", "ls"])] == [2, 2, 2]
    assert "rollcall preflight ./" in run(ROLLCALL, "preflight", "--help").ok().out


def test_a_strangers_loader_is_not_run_and_leaves_the_answer_open(tmp_path):
    loader = put(tmp_path / "ld-linux.so", f"#!/bin/sh\ntouch {tmp_path}/mark\n")
    answer = preflight(compile_c(tmp_path / "app", "int main(void) {}", f"-Wl,-I{loader}"))
    assert (answer.status, answer["verdict"]) == (3, "unknown")
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize("content, code, words", [
    ("", "not-executable", "empty"),
    ("echo hi\n", "not-executable", "#!"),
    ("\ufeff#!/bin/sh\n", "not-executable", "byte order mark"),
    (next(Path("/usr/lib").glob("*/libm.so.6")).read_bytes(), "not-executable", "library"),
    ("#!/opt/gone/sh\n", "bad-interpreter", "There is /usr/bin/sh"),
    ("#!/bin/sh\r\n", "bad-interpreter", "CRLF"),
    ("#!/usr/bin/env sh\r\n", "bad-interpreter", "CRLF"),
    ("#!/usr/bin/env gone\n", "bad-interpreter", "gone"),
    ("#!/usr/bin/env sh -e\n", "bad-interpreter", "env -S"),
    (for_another_cpu(TRUE), "wrong-arch", "POWER"),
    (TRUE[:40], "corrupt", "cut short"),
    (TRUE[:len(TRUE) // 2], "corrupt", "cut short"),
    (TRUE[:54] + b"\xff" * 4 + TRUE[58:], "corrupt", "segments"),
], ids=lambda value: value if isinstance(value, str) else "elf")
def test_a_file_that_cannot_start_gets_a_clear_finding(tmp_path, content, code, words):
    answer = preflight(put(tmp_path / "app", content))
    assert (answer.status, answer.codes) == (1, [f"launch.{code}"])
    assert words in answer["findings"][0]["summary"] + answer["findings"][0]["advice"]


@pytest.mark.parametrize("command, found", [
    (["./solvr"], "./solver"), (["hostnme"], "/usr/bin/hostname"), (["./uname"], "/usr/bin/uname"),
    (["env", "solver"], "./solver"), (["python3", "solver.p"], "./solver"),
])
def test_a_program_that_is_not_found_is_pointed_to(tmp_path, command, found):
    put(tmp_path / "solver", TRUE)
    assert found in preflight(*command, cwd=tmp_path).finding("launch.not-found")["advice"]


@pytest.mark.parametrize("wrapper", [
    "env -u A B=1", "env -i", "numactl --localalloc -C 0", "taskset -c 0", "time -f %e", "nice -5",
    "timeout -k1 5 stdbuf -oL", "mpirun.openmpi -np 2 --mca a b -x A", "mpiexec.mpich -genv A 1",
])
def test_a_wrapper_is_followed_to_its_program(tmp_path, wrapper):
    put(tmp_path / "good", TRUE)
    put(tmp_path / "bad", TRUE, 0o644)
    assert preflight(*wrapper.split(), "./good", "-x", cwd=tmp_path).ok()["program"] == "./good"
    assert preflight(*wrapper.split(), "./bad", cwd=tmp_path).codes == ["launch.not-executable"]


def test_a_damaged_library_is_named_at_any_length(tmp_path):
    app, deep = layered_program(tmp_path), tmp_path / "new/libdeep.so"
    whole = deep.read_bytes()
    for length in (0, 3, 60, 300, 1000, 4097, 9000):
        put(deep, whole[:length])
        answer = preflight("--quick", app, LD_LIBRARY_PATH=deep.parent)
        assert answer.finding("launch.corrupt")["subject"] == "libdeep.so", length


def test_a_library_for_this_cpu_is_preferred_as_the_loader_prefers_it(tmp_path):
    app, env = layered_program(tmp_path), {"LD_LIBRARY_PATH": tmp_path / "new"}
    put(tmp_path / "new/glibc-hwcaps/x86-64-v2/libdeep.so",
        (tmp_path / "old/libdeep.so").read_bytes())
    assert preflight("--quick", app, **env).status == run(app, **env).status


def test_a_program_with_random_damage_always_gets_an_answer(tmp_path):
    dice = random.Random(3)
    for _ in range(60):
        damaged = bytearray(TRUE)
        for _ in range(6):
            damaged[dice.randrange(4, 1500)] = dice.randrange(256)
        answer = preflight(dice.choice(["--", "--quick"]), put(tmp_path / "app", damaged))
        assert (answer.status, bool(answer.codes)) in [(0, False), (1, True), (3, False)], answer


@pytest.mark.parametrize("every", [8, pytest.param(1, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("mode", ["--", "--quick"])
def test_preflight_agrees_with_the_loader_on_the_programs_in_usr_bin(mode, every):
    def is_elf(path):
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    programs = sorted({str(path.resolve()) for path in Path("/usr/bin").iterdir()
                       if path.is_file() and is_elf(path)})
    # What a container's runtime would start is unknown, and preflight says so.
    programs = [path for path in programs
                if Path(path).name not in ("ch-run", "apptainer", "singularity")]
    assert len(programs) > 100
    programs = programs[::every]
    with ThreadPoolExecutor(2) as pool:
        ldd = pool.submit(run, "ldd", *programs)
        answers = list(pool.map(lambda path: preflight(mode, path), programs))
    listings = dict(re.findall(r"^(/.*):\n((?:\t.*\n)*)", ldd.result().out, re.MULTILINE))
    for path, answer in zip(programs, answers):
        missing = set(re.findall(r"(\S+) => not found", listings[path]))
        count = len(re.findall(r"/\S* \(0x", listings[path]))
        said = {finding["subject"] for finding in answer["findings"]}
        assert (answer.status, said, answer["libraries"]) == (bool(missing), missing, count), path


FOLDERS = ["a", "b", "c"]


def search_flags(dice, top, up):
    """An RPATH, a RUNPATH or neither, with or without $ORIGIN."""
    folders = [dice.choice([f"{top}/{name}", f"$ORIGIN/{up}{name}"])
               for name in dice.sample(FOLDERS, dice.choice([0, 1, 2, 3, 3]))]
    tags = dice.choice(["--enable-new-dtags", "--disable-new-dtags"])
    return [f"-Wl,{tags},-rpath,{':'.join(folders)}"] if folders else []


def caller(name, callees):
    names = [path.stem.removeprefix("lib") for path in callees]
    return ("".join(f"int {callee}(void);" for callee in names)
            + f"int {name}(void) {{ return 0{''.join(f' + {callee}()' for callee in names)}; }}")


def build_graph(dice, top):
    """Builds top/app over four libraries. Returns the forms that each library may take."""
    built, forms = [], {}
    for number in range(4):
        name, needs = f"libl{number}.so", [path for path in built if dice.random() < 0.6]
        flags = [*needs, *search_flags(dice, top, "../")]
        source = caller(f"l{number}", needs)
        built.append(library(top / "new" / name, "V2", *flags, source=source))
        new = built[-1].read_bytes()
        old = library(top / "old" / name, "V1", *flags, source=source).read_bytes()
        forms[name] = [new] * 12 + [None] * 5 + [old, as_32_bit(new), for_another_cpu(new)]
    needs = built[-1:] + [path for path in built[:-1] if dice.random() < 0.3]
    compile_c(top / "app", caller("main", needs), *needs, f"-Wl,-rpath-link,{top}/new",
              *search_flags(dice, top, ""))
    (top / "far").mkdir()
    (top / "far/link").symlink_to("../app")
    return forms


@pytest.mark.thorough
def test_preflight_agrees_with_the_loader_on_generated_library_graphs(tmp_path):
    seen = set()
    for seed in range(8):
        dice, top = random.Random(seed), tmp_path / str(seed)
        forms = build_graph(dice, top)
        for layout in range(25):
            for path in (top / folder / name for folder in FOLDERS for name in forms):
                path.unlink(missing_ok=True)
                if content := dice.choice(forms[path.name]):
                    put(path, content)
            folders = dice.sample(FOLDERS, dice.randrange(3))
            env = {"LD_LIBRARY_PATH": ":".join(f"{top}/{folder}" for folder in folders)}
            app = top / dice.choice(["app", "far/link"])
            real, answer = run(app, **env), preflight(app, **env)
            case = (seed, layout, real, answer)
            assert answer.status == (real.status != 0), case
            assert preflight("--quick", app, **env).out == answer.out, case
            if real.status:
                code = "missing-version" if "version `" in real.err else "missing-library"
                name = re.search(r"libl\d\.so", real.err)[0]
                assert (f"launch.{code}", name) in [
                    (finding["code"], finding["subject"]) for finding in answer["findings"]], case
            seen.add(code if real.status else "starts")
    assert seen == {"starts", "missing-library", "missing-version"}
