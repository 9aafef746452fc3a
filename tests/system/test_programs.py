"""Each way in which a program fails to start under Slurm, and a launch that only looks like it."""
import pytest

from files import TRUE, for_another_cpu, layered_program, put
from harness import sandbox, wait_for


def fails_with(job, code, *words):
    __tracebackhide__ = True
    assert job.shown == [f"launch.{code}"], job
    assert all(word in "\n".join(job.lines) for word in words), job


def quiet(job):
    __tracebackhide__ = True
    assert (job.status, job.lines) == (0, []), job


@pytest.fixture
def app(cluster):
    if not (cluster.folder / "layers").exists():
        layered_program(cluster.folder / "layers")
    return "layers/app"


@pytest.mark.parametrize("code, bad, good, words", [
    ("not-executable", "true\n", "#!/bin/sh\n", "#!"),
    ("bad-interpreter", "#!/opt/gone\n", "#! /bin/sh -e\n", "/opt/gone"),
    ("bad-interpreter", "#!/usr/bin/env sh\r\n", "#!/usr/bin/env -S sh -e\n#\r\n", "CRLF"),
    ("wrong-arch", for_another_cpu(TRUE), TRUE, "POWER"),
    ("corrupt", TRUE[:9000], TRUE + b"appended", "cut short"),
], ids=["text", "interpreter", "crlf", "arch", "cut"])
def test_a_file_that_cannot_start_is_explained(cluster, code, bad, good, words):
    put(cluster.folder / "bad", bad)
    put(cluster.folder / "good", good)
    fails_with(cluster.srun("-N2", "./bad"), code, words)
    quiet(cluster.srun("-N2", "./good"))


def test_a_name_is_looked_up_as_slurm_does_and_behind_a_wrapper_as_a_shell_does(cluster):
    put(cluster.folder / "tool", TRUE)
    put(cluster.folder / "shadow/true", TRUE, 0o644)
    put(cluster.folder / "bare", "true\n")
    shadowed = f"--export=PATH={cluster.folder}/shadow:/usr/bin"
    quiet(cluster.srun("tool"))
    fails_with(cluster.srun("env", "tool"), "not-found", "./tool")
    fails_with(cluster.srun(shadowed, "true"), "not-executable", "chmod +x")
    quiet(cluster.srun("--rollcall=strict", shadowed, "nice", "true"))
    quiet(cluster.srun("--rollcall=strict", "nice", "./bare"))
    fails_with(cluster.srun(f"{cluster.folder}/shadow/"), "not-executable", "folder")


def test_a_noexec_mount_is_named(cluster):
    cluster.on("n2", "mkdir -p /var/tmp/m; mount -t tmpfs -o noexec m /var/tmp/m")
    try:
        cluster.on("n2", "cp /bin/true /var/tmp/m")
        fails_with(cluster.srun("-wn2", "/var/tmp/m/true"), "not-executable", "noexec", "n2")
    finally:
        cluster.on("n2", "umount /var/tmp/m")


def test_a_program_on_the_submit_host_alone_is_pointed_to_and_can_be_broadcast(cluster):
    cluster.on("head", "cp /bin/true /var/tmp/head-only")
    fails_with(cluster.srun("-N2", "/var/tmp/head-only"), "not-found", "submit host", "--bcast")
    for option in ("--bcast", "--bcast=/var/tmp/", "--bcast=/var/tmp/copy"):
        quiet(cluster.srun("-N2", "--rollcall=strict", option, "/var/tmp/head-only"))


def test_a_broadcast_program_is_checked_under_its_own_name(cluster, app):
    env = {"LD_LIBRARY_PATH": f"{cluster.folder}/layers/new"}
    fails_with(cluster.srun("-N2", "--bcast=/var/tmp/", app, env=env),
               "missing-library", app, "n[1-2]")
    quiet(cluster.srun("--rollcall=strict", "--bcast=/var/tmp/", "--send-libs", app, env=env))


def test_a_library_or_a_version_is_missed_at_any_depth(cluster, app):
    old, new = ({"LD_LIBRARY_PATH": f"{cluster.folder}/layers/{age}"} for age in ("old", "new"))
    fails_with(cluster.srun("-N2", app), "missing-library", "libdeep.so", "through libtop.so")
    fails_with(cluster.srun("-N2", app, env=old), "missing-version", "V2", "old/libdeep.so")
    fails_with(cluster.srun("--export=NONE", app, env=new), "missing-library", "--export=NONE")
    quiet(cluster.srun("-N2", app, env=new))


def test_export_none_takes_the_path_away(cluster):
    fails_with(cluster.srun("--export=NONE", "uname"), "not-found", "/usr/bin/uname")
    quiet(cluster.srun("--export=NONE", "/usr/bin/uname"))


def test_a_working_directory_that_a_node_lacks_is_a_warning(cluster):
    cluster.on("n1", "mkdir -p /var/tmp/work; cp /bin/true /var/tmp/work/here")
    job = cluster.srun("-wn[1-2]", "--chdir=/var/tmp/work", "true").ok()
    fails_with(job, "no-workdir", "/var/tmp/work", "n2")
    quiet(cluster.srun("-wn1", "--rollcall=strict", "-D", "/var/tmp/work", "./here"))
    quiet(cluster.srun("-N2", "--chdir=/tmp", "true"))


def test_a_batch_job_is_warned_of_the_folder_in_its_script(cluster):
    script = put(cluster.folder / "lost.sh", "#!/bin/sh\n#SBATCH -D /var/tmp/gone\ntrue\n")
    output = cluster.folder / "lost.out"
    # With NONE, later releases of Slurm hold the job of a user who cannot log in.
    cluster.start_job("sbatch", "--export=NIL", f"--output={output}", script).finish().ok()
    wait_for(lambda: output.exists() and "[launch.no-workdir]" in output.read_text())


def test_multi_prog_blames_only_the_ranks_whose_program_is_missing(cluster):
    cluster.on("n1", "cp /bin/true /var/tmp/first")
    put(cluster.folder / "good.conf", "0-1 /var/tmp/first\n* echo %t\n", 0o644)
    put(cluster.folder / "bad.conf", "0-1,3 true\n2 ./gone-%t\n", 0o644)
    layout = ("-wn[1-2]", "-n4", "--multi-prog")
    quiet(cluster.srun("--rollcall=strict", *layout, "good.conf"))
    fails_with(cluster.srun(*layout, "bad.conf"), "not-found", "./gone-2", "n2")
    assert cluster.why().finding("launch.not-found")["ranks"] == "2"


def test_each_component_of_a_heterogeneous_step_has_its_own_program(cluster):
    def both(second):
        return cluster.salloc("-N2", "srun", "-N1", "-n1", "true", ":", "-N1", "-n1", *second)
    fails_with(both(["./gone"]), "not-found", "./gone")
    fails_with(both(["-D/var/tmp/gone", "true"]), "no-workdir", "/var/tmp/gone")
    quiet(both(["uname"]))


def test_an_array_is_checked_task_by_task(cluster):
    put(cluster.folder / "part1", TRUE)
    script = put(cluster.folder / "array.sh", "#!/bin/sh\nsrun ./part$SLURM_ARRAY_TASK_ID\n")
    cluster.start_job("sbatch", "--array=1-2", "--output=array-%a.out", script).finish().ok()
    wait_for(lambda: cluster.run("squeue", "--noheader").ok().out, "")
    outputs = [(cluster.folder / f"array-{task}.out").read_text() for task in (1, 2)]
    assert outputs[0] == "" and outputs[1].count("[launch.not-found]") == 1, outputs


def test_a_wrapper_is_followed(cluster, app):
    wrappers = ("time", "numactl", "--localalloc", "nice", "env", "A=1")
    fails_with(cluster.srun("-N2", *wrappers, app), "missing-library", "libdeep.so")
    quiet(cluster.srun("--rollcall=strict", *wrappers, "LD_LIBRARY_PATH=layers/new", app))
    quiet(cluster.srun("--rollcall=strict", "numactl", "--show"))
    fails_with(cluster.srun("/usr/bin/python3", "-u", "gone.py"), "not-found", "gone.py")


def test_a_script_is_read_once_it_has_failed(cluster, app):
    put(cluster.folder / "plain.sh", '#!/bin/bash\nexport A=1\nexec "$@"\n')
    put(cluster.folder / "fixes.sh", '#!/bin/bash\nexport LD_LIBRARY_PATH=layers/new\n"$@"\n')
    fails_with(cluster.srun("-N2", "./plain.sh", app), "missing-library", "libdeep.so", "n[1-2]")
    fails_with(cluster.srun("bash", "plain.sh", "./gone"), "not-found", "./gone")
    fails_with(cluster.sbatch(script=f"echo go; {app}"), "missing-library", "libdeep.so")
    quiet(cluster.srun("--rollcall=strict", "./fixes.sh", app))
    assert cluster.srun("sh", "-c", "./gone; exit 127").shown == []


def test_a_task_prolog_may_still_fix_the_launch(cluster, app):
    prolog = put(cluster.folder / "prolog", "#!/bin/sh\necho export LD_LIBRARY_PATH=layers/new\n")
    quiet(cluster.srun(f"--task-prolog={prolog}", app))


def test_a_container_is_left_alone(cluster):
    assert cluster.srun("./gone", env={"PYXIS_CONTAINER_IMAGE": "debian"}).shown == []


@pytest.mark.thorough
def test_a_stuck_filesystem_is_named_and_does_not_hold_the_launch(cluster):
    cluster.on("n2", "mkdir -p /var/tmp/stuck; ./stall /var/tmp/stuck >/dev/null 2>&1 </dev/null &"
                     "echo $! >/var/tmp/stall.pid")
    try:
        wait_for(lambda: "/var/tmp/stuck" in cluster.on("n2", "cat /proc/mounts"))
        quiet(cluster.srun("-wn2", "--export=PATH=/usr/bin:/var/tmp/stuck", "true"))
        # The prolog takes the folder off PATH again, so that only the check meets it.
        prolog = put(cluster.folder / "unstick", "#!/bin/sh\necho export PATH=/usr/bin\n")
        job = cluster.start_job("srun", "-wn[1-2]", "--export=PATH=/var/tmp/stuck:/usr/bin",
                                f"--task-prolog={prolog}", "true")
        answer = sandbox("on", "n2", "rollcall", "preflight", "--json",
                         "env", "LD_LIBRARY_PATH=/var/tmp/stuck", "true")
        fails_with(job.finish().ok(), "stuck-filesystem", "/var/tmp/stuck/true", "n2")
        assert answer.status == 3, answer
        assert "/var/tmp/stuck/" in answer.finding("launch.stuck-filesystem")["summary"]
    finally:
        cluster.on("n2", "kill $(cat /var/tmp/stall.pid)")
    wait_for(lambda: "/var/tmp/stuck" not in cluster.on("n2", "cat /proc/mounts"))
