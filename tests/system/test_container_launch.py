"""The launch check sees a container's files, and not the host's."""
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from containers import RUNTIMES, copy_of, image, inside, runtime_path
from harness import USER, call, wait_for
from pyxis import pyxis

LOGIN = {"USER": USER}
SOON = {"ROLLCALL_CHECK_IN": "3s"}
# The host has gcc and perl.
FAULTS = {"/usr/bin/gcc": "launch.not-found", "/opt/solver": "launch.missing-library",
          "/opt/script": "launch.bad-interpreter"}


def side_by_side(run, cases):
    with ThreadPoolExecutor(4) as pool:
        return dict(zip(cases, pool.map(run, cases)))


def faulty_image(name, cluster, tmp_path):
    """An image with programs that were built for the host."""
    folder = cluster.folder / tmp_path.name
    folder.mkdir(exist_ok=True)
    root = copy_of(name, folder)
    shutil.copy(cluster.folder / "solver", root / "opt")
    shutil.copy(image("glibc") / "opt/hello", root / "opt/newer")
    (root / "opt/script").write_text("#!/usr/bin/perl\n")
    (root / "opt/script").chmod(0o755)
    return root


def run_in(cluster, start, *command):
    if start == "srun":
        return cluster.srun(*command, env=LOGIN)
    return cluster.sbatch(script=" ".join(command), env=LOGIN)


@pytest.mark.parametrize("runtime, start", [
    ("charliecloud", "srun"),
    *(pytest.param(*pair, marks=pytest.mark.thorough) for pair in
      [("charliecloud", "sbatch"), ("apptainer", "srun"), ("apptainer", "sbatch")])])
def test_a_fault_in_an_image_gets_the_verdict_that_it_gets_outside(cluster, tmp_path, runtime,
                                                                   start):
    roots = {name: faulty_image(name, cluster, tmp_path) for name in ("glibc", "old", "static")}
    expected = {("glibc", program): [code] for program, code in FAULTS.items()} | {
        ("old", "/opt/newer"): ["launch.missing-version"],
        ("static", "/opt/newer"): ["launch.bad-interpreter"],
        ("old", "false"): []}
    jobs = side_by_side(
        lambda case: run_in(cluster, start, *inside(runtime, roots[case[0]]), case[1]), expected)
    assert {case: job.shown for case, job in jobs.items()} == expected, jobs
    assert ("in the container, libmesh.so.1, needed by /opt/solver, is missing"
            in jobs["glibc", "/opt/solver"].err)
    assert not any("--bcast" in job.err for job in jobs.values())


@pytest.mark.thorough
def test_apptainers_binds_and_the_images_environment_count(cluster, tmp_path):
    root = faulty_image("glibc", cluster, tmp_path)
    scripts = root / ".singularity.d/env"
    scripts.mkdir(parents=True)
    (scripts / "90-environment.sh").write_text("echo welcome; export PATH=/mnt:/opt:/bin\n")
    job = run_in(cluster, "sbatch",
                 *inside("apptainer", root, "--containall", f"--bind={cluster.folder}:/mnt"),
                 "solver")
    assert job.shown == ["launch.missing-library"], job
    assert "There is one in /mnt, where the loader does not look" in job.err
    assert job.out == "welcome\n"
    assert cluster.why().finding("launch.missing-library")["blame"] == "job"


@pytest.mark.thorough
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_library_in_the_images_cache_is_found_and_musl_is_asked_too(cluster, tmp_path, runtime):
    root, musl = (faulty_image(name, cluster, tmp_path) for name in ("glibc", "musl"))
    shutil.copy(cluster.folder / "libmesh.so.1", root / "opt")
    call("ldconfig", "-r", root, "/opt").ok()
    job = run_in(cluster, "srun", *inside(runtime, root), "sh", "-ec", "/opt/solver; /opt/gone")
    assert (job.out[:6], job.shown) == ("solved", ["launch.not-found"]), job

    sources = Path(__file__).parents[1] / "programs"
    library = tmp_path / "libmesh.so.1"
    call("musl-gcc", "-shared", "-fPIC", "-Wl,-soname,libmesh.so.1", "-o", library,
         sources / "mesh.c").ok()
    call("musl-gcc", "-o", musl / "opt/solver", sources / "solver.c", library).ok()
    assert run_in(cluster, "srun", *inside(runtime, musl), "/opt/solver").shown == [
        "launch.missing-library"]


@pytest.mark.thorough
def test_a_sif_image_is_checked_and_nothing_is_left_behind(cluster, tmp_path):
    root = faulty_image("glibc", cluster, tmp_path)
    (root / ".singularity.d").mkdir()
    (root / ".singularity.d/runscript").write_text('#!/bin/sh\nexec /opt/solver "$@"\n')
    (root / ".singularity.d/runscript").chmod(0o755)
    apptainer, sif, scratch = runtime_path("apptainer"), root.parent / "a.sif", root.parent / "tmp"
    env = {"PATH": f"{apptainer.parent}:/usr/bin:/bin"}
    call(apptainer, "build", sif, root, env=env).ok()
    scratch.mkdir()
    scratch.chmod(0o1777)
    # Mounting the image would need /dev/fuse, which not every machine lets users open.
    job = cluster.srun("env", f"PATH={env['PATH']}", apptainer, "run", "--unsquash", sif,
                       env={"APPTAINER_TMPDIR": str(scratch)})
    assert job.shown == ["launch.missing-library"], job
    assert not list(scratch.iterdir())


def test_after_pyxis_the_images_files_are_checked(cluster, tmp_path):
    root = faulty_image("glibc", cluster, tmp_path)
    expected = {(program,): [code] for program, code in FAULTS.items()} | {
        ("--container-remap-root", "/opt/solver"): ["launch.missing-library"],
        ("--container-workdir=/tmp", "/opt/hello"): [],
        ("/bin/sh", "-c", "/opt/hello; /opt/solver"): []}
    with pyxis(cluster, first=True):
        jobs = side_by_side(lambda case: cluster.srun(f"--container-image={root}", *case), expected)
    assert {case: job.shown for case, job in jobs.items()} == expected, jobs
    assert all("in the container, " in job.lines[0] for job in jobs.values() if job.shown)


@pytest.mark.thorough
def test_before_pyxis_the_hosts_files_are_not_checked(cluster):
    option, fails = f"--container-image={image('glibc')}", ("/bin/busybox", "false")
    with pyxis(cluster, first=False):
        jobs = [cluster.srun(option, "/opt/wait", "crash"),
                cluster.srun("--export=NONE", option, "/opt/wait", "crash"),
                cluster.srun(option, *fails),
                cluster.sbatch(option, script="/opt/gone")]
        outside = cluster.srun("/opt/hello")
    assert all(job.status and not re.search(r"\[launch\.", job.err) for job in jobs), jobs
    assert outside.shown == ["launch.not-found"]


@contextmanager
def importing(root, node):
    mark = Path(f"{root}.importing-{node}")
    mark.touch()
    try:
        yield
    finally:
        mark.unlink()


@pytest.mark.parametrize("first", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_a_long_import_is_no_failure_even_in_strict_mode(cluster, tmp_path, first):
    root = faulty_image("static", cluster, tmp_path)
    prolog, release = root.parent / "prolog", root.parent / "release"
    prolog.write_text(f"#!/bin/sh\nuntil [ -e {release} ]; do sleep .1; done\n")
    prolog.chmod(0o755)
    with pyxis(cluster, first):
        with importing(root, "n2"):
            job = cluster.start_job("srun", "-wn[1-2]", "--rollcall=strict",
                                    f"--container-image={root}", "/bin/sh", "-c", "echo up >&2",
                                    env=SOON)
            job.expect("up")
            wait_for(lambda: cluster.steps(cluster.last_job()))
            # A later step on the same node shows that the timeout has passed.
            late = cluster.start_job("srun", "-wn2", f"--task-prolog={prolog}", "true", env=SOON)
            late.expect("[launch.no-check-in]")
            release.touch()
        job = job.finish().ok()
        late.finish().ok()
    assert job.lines == [], job
