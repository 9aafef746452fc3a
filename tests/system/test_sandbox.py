"""The sandbox and the demo keep their promises, and leave the machine as it was."""
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import CHECKOUT, HOME, USER, Process, call, sandbox, wait_for

DEMO = CHECKOUT / "scripts/demo"


def namespaces_of(host):
    links = [f"/proc/self/ns/{kind}" for kind in ("net", "mnt", "pid", "uts", "ipc")]
    return set(sandbox("on", host, "readlink", *links).ok().out.split())


def namespaces_in_use():
    return set(call("sh", "-c", "readlink /proc/[0-9]*/ns/*").out.split())


def footprint():
    """What the sandbox must not change on the machine."""
    own_files = call("find", "/etc/slurm", "/etc/munge", "/etc/hosts", "/run/munge", "/run/netns",
                     "/run/rollcall", "/var/lib/rollcall", "/var/lib/slurm", "/var/log/slurm",
                     "-printf", "%p %T@\n").out
    return (own_files, Path("/proc/self/mounts").read_text(), os.uname().nodename,
            call("ip", "-brief", "link").out)


def test_run_passes_on_folder_environment_input_user_and_status(cluster):
    result = cluster.run("sh", "-c", 'hostname; pwd; id -un; echo "$WORDS"; cat; exit 7',
                         user=USER, env={"WORDS": "two words"}, stdin="typed\n")
    assert result.out.splitlines() == ["head", str(cluster.folder), USER, "two words", "typed"]
    assert result.status == 7


def test_hosts_share_tmp_and_the_checkout_and_nothing_else(cluster):
    cluster.on("n1", "touch shared /var/tmp/own /dev/shm/own /run/own")
    assert cluster.on("n2", f"ls shared {DEMO} /var/tmp/own /dev/shm/own /run/own || true"
                      ).split() == sorted(["shared", str(DEMO)])
    assert cluster.on("n2", "df --output=size -m /dev/shm").split()[-1] == "256"
    wait_for(lambda: cluster.on("n2", "cat /proc/[0-9]*/comm || true").split().count("slurmd"), 1)


def test_the_sandbox_has_no_route_out_and_no_cgroups(cluster):
    for host in ("head", "n1"):
        assert [route.split()[0] for route in cluster.on(host, "ip route").splitlines()] == [
            "10.77.0.0/24"]
        assert cluster.on(host, "ls /sys/fs/cgroup") == ""


def test_pmix_uses_the_fence_that_waits_for_every_node(cluster):
    job = cluster.srun("-N2", "--mpi=pmix", "--slurmd-debug=debug2", "./sum-openmpi", user="root")
    assert set(re.findall(r"COLL_FENCE_\w+", job.ok().err)) == {"COLL_FENCE_RING"}


def test_up_over_a_running_sandbox_says_so_and_leaves_it_running(cluster):
    for refusal in (sandbox("up"), call(DEMO)):
        assert refusal.status != 0 and "already up" in refusal.err
    assert cluster.unhealthy() == {}


@pytest.mark.thorough
def test_a_killed_daemon_is_reaped_and_can_be_started_again(boot):
    cluster = boot(nodes=1)
    for name, host in (("n1", "n1"), ("hub", "head")):
        pid = sandbox("pid", name).ok().out.strip()
        sandbox("kill", name).ok()
        assert pid not in cluster.on(host, "ls /proc").split()
        assert sandbox("pid", name).status != 0
        sandbox("start", name).ok()
        assert sandbox("pid", name).ok().out.strip() != pid


@pytest.mark.thorough
def test_sixty_four_nodes_boot_and_run_a_job(boot):
    cluster = boot(nodes=64, module_size=16, quick=False)
    assert cluster.unhealthy() == {}
    assert [node["name"] for node in cluster.rollcall("status", "m4")["nodes"]] == [
        f"n{number}" for number in range(49, 65)]
    job = cluster.srun("-N64", "hostname").ok()
    assert (set(job.out.split()), job.err) == (cluster.nodes, "")


def test_down_leaves_nothing_and_is_safe_to_repeat(no_sandbox, boot):
    before = footprint()
    cluster = boot(nodes=2)
    namespaces = namespaces_of("head") | namespaces_of("n1") | namespaces_of("n2")
    job = cluster.start_job("srun", "-N2", "sh", "-c", "touch started; sleep 600")
    wait_for((cluster.folder / "started").exists)
    cluster.kill("n1", "STOP")
    assert footprint() == before

    sandbox("down").ok()
    assert job.finish().status != 0  # first, since its nsenter is in head's namespaces
    assert not namespaces & namespaces_in_use()
    sandbox("down").ok()
    assert footprint() == before and not HOME.exists()


def test_a_bare_sandbox_has_slurm_and_no_rollcall(no_sandbox):
    sandbox("up", "--bare", "--nodes", 2).ok()
    assert sandbox("run", "timeout", 30, "srun", "-N2", "true", cwd="/tmp").ok().err == ""
    assert "--rollcall" not in sandbox("run", "srun", "--help").ok().out
    assert "rollcalld" not in sandbox("on", "n1", "sh", "-c", "cat /proc/[0-9]*/comm").out


@pytest.mark.parametrize("arguments, complaint", [
    ("--set hodl=3s", 'did you mean "hold"?'),
    ("--set hold", "KEY=VALUE"),
    ("--nodes 65", "from 1 to 64"),
    ("--slurm-prefix /nonexistent", "no sbin/slurmd"),
    ("--installed /nonexistent", "lacks bin/rollcall"),
    ("--slurm NoSuchKey=1", "NoSuchKey"),
])
def test_a_wrong_up_says_why_and_leaves_nothing(no_sandbox, arguments, complaint):
    refusal = sandbox("up", *arguments.split())
    assert refusal.status != 0 and complaint in refusal.err
    assert not HOME.exists()


@pytest.mark.thorough
def test_the_demo_tells_the_story_and_cleans_up(no_sandbox):
    folders = set(Path("/tmp").glob("rollcall-demo.*"))
    story = call(DEMO, within=180).ok().out
    assert re.findall(r"^(\d)\. ", story, re.MULTILINE) == list("12345")
    for words in ("8 of 8 ranks answered", "[launch.missing-library]", "[binding.shared-core]",
                  "rollcall: bigphys.fragmented:", "rollcall: module.failing:", "back in service"):
        assert words in story
    assert int(re.search(r"That took (\d+) s", story)[1]) < 60
    assert not HOME.exists() and set(Path("/tmp").glob("rollcall-demo.*")) == folders


@pytest.mark.thorough
def test_the_training_demo_explains_a_hang_and_a_crash(no_sandbox):
    story = call(CHECKOUT / "scripts/demo-training", within=300).ok().out
    shown = re.findall(r"^rollcall: .* \[(.*)\]$", story, re.MULTILINE)
    assert shown == ["hang.stalled", "crash.exit"]
    assert not HOME.exists()


@pytest.mark.thorough
def test_an_interrupted_demo_cleans_up(no_sandbox):
    demo = Process(DEMO)
    wait_for(lambda: sandbox("on", "n8", "true").status, 0)
    namespaces = namespaces_of("n8")
    demo.child.send_signal(signal.SIGTERM)
    assert demo.finish().status != 0
    assert not HOME.exists() and not namespaces & namespaces_in_use()


def test_an_installed_rollcall_runs_from_wherever_it_lies(cluster, boot, stage):
    moved = shutil.copytree(HOME / "prefix", stage.folder.with_name("moved"), symlinks=True)
    cluster = boot(nodes=1, options=["--installed", moved])
    assert cluster.on("n1", "readlink /proc/$(cat /run/rollcalld.pid)/exe").startswith(str(moved))
    assert cluster.srun("./solver").shown == ["launch.missing-library"]
