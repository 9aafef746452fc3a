"""Held nodes and Slurm's own doings: maintenance, the Epilog, power saving and DOWN nodes."""
import pytest

from harness import HOME, wait_for

SITE = "/var/tmp/site-script"


@pytest.fixture(scope="module")
def site(stage):
    """One cluster for all of these tests. Each uses a node of its own."""
    script = stage.folder.parent / "site-script"
    script.write_text(f'#!/bin/sh\ntest ! -e {SITE}-fails-$SLURM_SCRIPT_CONTEXT\n')
    script.chmod(0o755)
    return stage.boot(
        nodes=6, module_size=0, drain_limit="100%", drain_rate="100%",
        notify_command=f"{script}-notify", notify_gather="200ms",
        slurm=[f"Epilog={script}", "ReturnToService=1", "SlurmdTimeout=6", "SuspendTime=3600",
               "SuspendProgram=/bin/true", "ResumeProgram=/bin/true", "SuspendTimeout=1",
               "SuspendExcNodes=n[1-4,6]"])


def state(cluster, node):
    words = cluster.run("scontrol", "show", "node", node).ok().out.split()
    return next(word for word in words if word.startswith("State="))[6:].split("+")


def verbs(cluster, node):
    return [action["verb"] for action in cluster.history(node) if action["outcome"] == "done"]


@pytest.mark.thorough
def test_no_job_starts_on_a_node_that_still_fails_when_its_maintenance_ends(site):
    messages = site.folder / "messages"
    notify = site.folder.parent / "site-script-notify"
    notify.write_text(f"#!/bin/sh\ncat >>{messages}\n")
    notify.chmod(0o755)
    site.run("scontrol", "create", "reservation", "ReservationName=work", "StartTime=now",
             "Duration=60", "Users=root", "Flags=maint", "Nodes=n[1-2]").ok()
    wait_for(lambda: site.rollcall("node", "n1")["absent"])
    site.fragment("n1", "n2")
    wait_for(site.drained, {"n1", "n2"})
    assert site.unhealthy() == {"n1": "fail", "n2": "fail"}
    site.heal("n2")
    wait_for(site.drained, {"n1"})

    job = site.run("sbatch", "--parsable", "-w", "n1", "--wrap=touch started").ok().out.strip()
    site.run("scontrol", "delete", "ReservationName=work").ok()
    wait_for(lambda: messages.exists() and "n1" in messages.read_text())
    assert "n2" not in messages.read_text() and "n[" not in messages.read_text()
    assert site.run("squeue", "--noheader", "--format=%T", "--jobs", job).out == "PENDING\n"
    site.heal("n1")
    wait_for((site.folder / "started").exists)


def test_a_held_node_stays_out_only_if_the_sites_epilog_failed_on_it(site):
    job = site.start_job("srun", "-w", "n[3-4]", "sh", "-c", "touch on-$SLURMD_NODENAME; cat")
    wait_for(lambda: len(list(site.folder.glob("on-n*"))), 2)
    port = "/var/tmp/root/sys/class/infiniband/mlx5_0/ports/1/state"
    site.write_each(["n3", "n4"], port, "4: ACTIVE\n")
    for node in "n3", "n4":
        wait_for(lambda: site.rollcall("node", node)["readings"].get("fabric_ports_active"), 1)
    site.write_each(["n3", "n4"], port, "1: DOWN\n")
    wait_for(lambda: {"n3", "n4"} <= site.drained())
    site.on("n3", f"touch {SITE}-fails-epilog_slurmd")
    job.finish().ok()
    wait_for(lambda: site.run("squeue", "--noheader", "-w", "n[3-4]").out, "")
    site.write_each(["n3", "n4"], port, "4: ACTIVE\n")
    wait_for(lambda: "n4" not in site.drained())
    wait_for(lambda: "node.script-failed: Epilog error" in site.reasons()["n3"])
    assert "return" not in verbs(site, "n3")
    site.rollcall("resume", "n3").ok()
    assert "n3" not in site.drained()


@pytest.mark.thorough
def test_a_suspended_node_reads_fail_is_powered_up_and_returns(site):
    site.fragment("n5")
    wait_for(lambda: "n5" in site.drained())
    config = HOME / "etc/slurm.conf"
    config.write_text(config.read_text().replace("SuspendTime=3600", "SuspendTime=1"))
    site.run("scontrol", "reconfigure").ok()
    wait_for(lambda: site.rollcall("node", "n5")["absent"])
    assert site.rollcall("node", "n5")["health"] == "fail"
    wait_for(lambda: "POWERING_UP" in state(site, "n5"))
    assert "power-up" in verbs(site, "n5")
    site.heal("n5")
    site.on("n5", "pid=$(cat /run/slurmd.own-pid); kill -KILL $pid; slurmd -b")  # as after a boot
    wait_for(lambda: verbs(site, "n5")[-1], "return")
    assert "DRAIN" not in state(site, "n5")


@pytest.mark.thorough
def test_a_held_node_that_stopped_responding_returns_with_return_to_service_1(site):
    site.fragment("n6")
    wait_for(lambda: "n6" in site.drained())
    site.on("n6", "kill -STOP $(cat /run/slurmd.own-pid)")
    wait_for(lambda: "DOWN" in state(site, "n6"))
    site.on("n6", "pid=$(cat /run/slurmd.own-pid); kill -CONT $pid; kill -HUP $pid")
    wait_for(lambda: "NOT_RESPONDING" not in state(site, "n6"))
    site.heal("n6")
    wait_for(lambda: state(site, "n6"), ["IDLE"])
    assert verbs(site, "n6") == ["drain", "return"]
