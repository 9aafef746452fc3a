"""The tracker gets into the containers that can load it, and the others cannot tell that it was
there. These tests need no cluster: each runs a container with and without it, and compares."""
import json
import os
import shutil
import socket
import struct
import tempfile
from pathlib import Path

import pytest

from containers import ENVIRONMENTS, RUNTIMES, copy_of, image, inside, runtime_path
from harness import CHECKOUT, USER, Process, call, wait_for

BUILD = Path(os.environ.get("ROLLCALL_BUILD", CHECKOUT / "build")) / "spank/tracker"
TRACKER = "librollcall-mpi.so"
UNWATCHED, IN_CONTAINER = 34, 37
ENTERED, LEFT_OUT = [UNWATCHED, IN_CONTAINER], [UNWATCHED]
HELLO = ("sh", "-c", "/opt/hello && /opt/hello")
VARIABLES = ("sh", "-c", "echo ${LD_PRELOAD-unset} ${NCCL_PROFILER_PLUGIN-unset}")
thorough = pytest.mark.thorough
# Apptainer takes a second to start.
EACH_RUNTIME = [pytest.param("apptainer", marks=thorough), "charliecloud"]


class Host:
    """The trackers, the daemon's socket and the variables that a step has."""

    def __init__(self, folder):
        self.folder, self.libraries = folder, folder / "lib"
        for name in ("lib", "run"):
            (folder / name).mkdir()
        for name in (TRACKER, "librollcall-nccl.so", "apptainer-env.sh", "enroot-hook.sh"):
            shutil.copy(BUILD / name, self.libraries)
        self.daemon = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self.daemon.bind(str(folder / "run/guest"))
        call("chmod", "-R", "a+rwX", folder).ok()

    def run(self, *command, tracked=True, **own):
        env = {"USER": USER, "HOME": self.folder, "PATH": "/usr/bin:/usr/sbin", **own}
        if tracked:
            preload = filter(None, [own.get("LD_PRELOAD"), f"{self.libraries}/{TRACKER}"])
            env = {"SLURM_ROLLCALL_SOCKET": self.folder / "run/guest",
                   "SLURM_ROLLCALL_TRACKERS": self.libraries, "SLURM_ROLLCALL_NCCL": "calls",
                   "NCCL_PROFILER_PLUGIN": self.libraries / "librollcall-nccl.so",
                   **env, "LD_PRELOAD": ":".join(preload)}
        return call("timeout", 60, "setpriv", f"--reuid={USER}", "--regid=65534", "--clear-groups",
                    "env", "-i", *(f"{name}={value}" for name, value in env.items()), *command,
                    cwd=self.folder)

    def messages(self):
        """The types of those that the daemon has got since the last call."""
        types = []
        try:
            while True:
                types.append(struct.unpack_from("HH", self.daemon.recv(4096))[1])
        except BlockingIOError:
            return types

    def compare(self, *command, **own):
        """Returns the messages, once the runs have succeeded with the same output."""
        bare, tracked = (self.run(*command, tracked=on, **own).ok() for on in (False, True))
        assert (tracked.out, tracked.err) == (bare.out, bare.err) and bare.out
        return self.messages()


@pytest.fixture
def host():
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="rollcall-containers-") as folder:
        made = Host(Path(folder))
        with made.daemon:
            yield made


def apptainer(root, *options, before=()):
    """Without --silent, which would hide a warning."""
    return [runtime_path("apptainer"), *before, "exec", "--no-home", *options, root]


def start(runtime, root):
    root = image(root) if isinstance(root, str) else root
    return apptainer(root) if runtime == "apptainer" else inside(runtime, root)


@pytest.mark.parametrize("name", ["glibc", "old", "musl", "static"])
@pytest.mark.parametrize("runtime", EACH_RUNTIME)
def test_an_image_with_any_c_library_runs_alike(host, runtime, name):
    expected = LEFT_OUT if name == "static" else ENTERED
    assert host.compare(*start(runtime, name), "/opt/hello") == expected


@pytest.mark.parametrize("runtime", EACH_RUNTIME)
def test_a_glibc_that_is_too_old_for_the_tracker_is_left_alone(host, runtime):
    root = copy_of("old", host.folder)
    libc = root / "usr/lib64/libc.so.6"
    libc.write_bytes(libc.read_bytes().replace(b"\0GLIBC_2.16\0", b"\0GLIBC_2.XX\0"))
    assert host.compare(*start(runtime, root), *HELLO) == LEFT_OUT
    assert host.compare(*start(runtime, root), *VARIABLES) == LEFT_OUT


@pytest.mark.parametrize("runtime", EACH_RUNTIME)
def test_an_image_for_another_architecture_is_left_alone(host, runtime):
    root = copy_of("glibc", host.folder)
    (root / "lib64/ld-linux-x86-64.so.2").rename(root / "lib/ld-linux.so.2")
    assert host.compare(*start(runtime, root), *VARIABLES) == LEFT_OUT


@pytest.mark.parametrize("runtime", EACH_RUNTIME)
def test_the_users_preload_comes_first_and_the_users_profiler_stays(host, runtime):
    show = (*start(runtime, "glibc"), *VARIABLES)
    preload, profiler = host.run(*show).ok().out.split()
    assert profiler == preload.replace("mpi", "nccl") and str(host.folder) not in preload
    own = host.run(*show, LD_PRELOAD="libc.so.6", NCCL_PROFILER_PLUGIN="own").ok()
    assert own.out == f"libc.so.6:{preload} own\n"


@pytest.mark.parametrize("options, expected", [
    (["--private-tmp"], ENTERED), (["--unset-env=*"], ENTERED), (["--write"], LEFT_OUT),
    (["--uid=0", "--gid=0"], ENTERED), (["--bind=/tmp:/mnt"], ENTERED)])
def test_charliecloud_options(host, options, expected):
    root = copy_of("glibc", host.folder)
    assert host.compare(*inside("charliecloud", root, *options), "/opt/hello") == expected


def test_charliecloud_hides_no_file_of_the_image(host):
    root = copy_of("glibc", host.folder)
    for name in ("mnt", "run"):
        (root / name / "data").touch()
    assert host.compare(*inside("charliecloud", root), "ls", "/mnt", "/run") == LEFT_OUT


def test_each_process_that_joins_a_charliecloud_container_gets_it(host):
    join = inside("charliecloud", "glibc", "--join-ct=2", f"--join-tag={host.folder.name}")
    # The first must outlive the second's joining.
    script = 'mkfifo fifo; "$@" /opt/wait <fifo | { read line; "$@" /opt/hello; } 3>fifo'
    assert host.run("sh", "-c", script, "sh", *join).ok().out == "hello\n"
    assert host.messages() == 2 * ENTERED


@thorough
@pytest.mark.parametrize("options, expected", [
    (["--cleanenv"], ENTERED), (["--containall"], ENTERED), (["--compat"], ENTERED),
    (["--underlay"], ENTERED), (["--writable-tmpfs"], ENTERED), (["--no-eval"], ENTERED),
    (["--writable"], LEFT_OUT), (["-ew"], LEFT_OUT), (["--pwd", "/", "-w"], LEFT_OUT)], ids=str)
def test_apptainer_options(host, options, expected):
    root = copy_of("glibc", host.folder)
    assert host.compare(*apptainer(root, *options), "/opt/hello", "-w") == expected


@thorough
@pytest.mark.parametrize("settings, expected", [
    ({"user bind control": "no"}, LEFT_OUT), ({"enable overlay": "no"}, ENTERED),
    ({"enable overlay": "no", "enable underlay": "no"}, LEFT_OUT)], ids=str)
def test_apptainer_is_asked_for_no_bind_that_the_site_forbids(host, settings, expected):
    text = (ENVIRONMENTS / "apptainer/etc/apptainer/apptainer.conf").read_text()
    for key, value in settings.items():
        text = text.replace(f"\n{key} = yes", f"\n{key} = {value}")
    config = host.folder / "apptainer.conf"
    config.write_text(text)
    command = apptainer(image("glibc"), before=["--config", config])
    assert host.compare(*command, "/opt/hello") == expected


@thorough
@pytest.mark.parametrize("built", [False, True])
def test_apptainer_keeps_the_variables_and_binds_of_the_user_and_the_image(host, built):
    root = image("glibc")
    if built:
        root = host.folder / "built"
        host.run(runtime_path("apptainer"), "build", "--sandbox", root, image("glibc")).ok()
        (root / ".singularity.d/env/91-environment.sh").write_text("export OWN=image\n")
    show = "/opt/hello; env | sort | grep -v -e ROLLCALL -e ^LD_PRELOAD -e ^NCCL_; ls /mnt"
    command = apptainer(root, "--env", "GIVEN=1", "-B", "/etc/hosts:/opt/hosts")
    assert host.compare(*command, "sh", "-c", show, APPTAINERENV_SET="2",
                        SINGULARITY_BIND=f"{host.libraries}:/mnt") == ENTERED


@thorough
@pytest.mark.parametrize("outer", RUNTIMES)
def test_a_nested_container_gets_it_too(host, outer):
    root = copy_of("glibc", host.folder)
    command = (*inside(outer, "full", folder=host.folder), *inside("charliecloud", root))
    assert host.compare(*command, "/opt/hello") == ENTERED + ENTERED


@pytest.mark.parametrize("options", [[], pytest.param(["--containall"], marks=thorough)], ids=str)
def test_stacks_are_those_of_the_program_and_not_of_apptainer(options):
    job = Process("setpriv", f"--reuid={USER}", "--regid=65534", "--clear-groups",
                  *inside("apptainer", "static", *options), "sh", "-c", "exec /opt/wait >&2",
                  cwd="/tmp")
    request = json.dumps({"uid": 65534, "steps": [
        {"name": "1.0", "has_ranks": True, "tasks": [{"pid": job.child.pid, "rank": 0}]}]})
    try:
        job.expect("waiting")
        helper = BUILD.parents[1] / "daemon/stacks-helper/rollcall-stacks"
        wait_for(lambda: "wait_in_the_image" in call(helper, stdin=request).ok().out, within=10)
    finally:
        job.finish()


def test_apptainer_brings_it_into_an_image_with_an_older_glibc(host):
    run = host.run(*apptainer(image("old"), "--containall"), "/opt/hello").ok()
    assert (run.out, host.messages()) == ("hello\n", ENTERED) and "ld.so" not in run.err


@pytest.mark.parametrize("name, expected", [("podman", LEFT_OUT), ("bwrap", [])])
def test_other_runtimes_do_not_pass_it_on(host, name, expected):
    (host.folder / name).write_text(f"#!/bin/bash\n{VARIABLES[2]}\n")
    (host.folder / name).chmod(0o755)
    assert host.compare(f"./{name}", "run") == expected


@pytest.mark.parametrize("name", ["glibc", "old", "musl", "static"])
def test_enroot_with_the_hook(host, name):
    if not shutil.which("enroot"):
        pytest.skip("enroot is not on the PATH; Debian and conda-forge do not package it")
    data, config = host.folder / "data", host.folder / "config"
    (config / "hooks.d").mkdir(parents=True)
    (config / "hooks.d/90-rollcall.sh").symlink_to(host.libraries / "enroot-hook.sh")
    root = copy_of(name, data)
    for file in ("environment", "fstab"):
        (root / "etc" / file).touch()
    call("chown", "-R", USER, data).ok()
    messages = host.compare(
        "enroot", "start", root.name, "/opt/hello", PATH=os.environ["PATH"], ENROOT_DATA_PATH=data,
        ENROOT_CONFIG_PATH=config, ENROOT_RUNTIME_PATH=host.folder / "runtime")
    assert messages == (ENTERED if name in ("glibc", "old") else LEFT_OUT)
