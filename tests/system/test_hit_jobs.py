"""The jobs that a fault hit: who is told, and who may see their names."""
import re

import pytest

from harness import HOME, OTHER_USER, SLOW_HEARTBEAT, USER, nodes, wait_for
from test_draining import PORT

TOLD = "The machine is at fault, not your program."
FALL_OFF_THE_BUS = ("echo '3,9,9,-;NVRM: Xid (PCI:0000:44:00): 79, GPU has fallen off the bus'"
                    " >>/var/tmp/root/dev/kmsg")


def submit(cluster, *options, command="", user=USER):
    script = f"{command} sh -c 'touch $SLURM_JOB_ID.up; exec sleep 170'"
    return cluster.run("sbatch", "--parsable", "-t3", "--output=%j.out", *options,
                       f"--wrap={script}", user=user).ok().out.strip()


def output(cluster, job):
    return (cluster.folder / f"{job}.out").read_text()


def named(cluster, user="root"):
    return {job["job"]: job["user"] for action in cluster.rollcall("history", user=user)["actions"]
            for job in action["jobs"]}


def past(cluster, node, user="root"):
    return [entry["text"] for entry in cluster.rollcall("node", node, user=user)["past"]]


@pytest.mark.thorough
def test_a_job_is_told_and_named_with_no_step_on_the_node_or_on_a_modules_healthy_member(boot):
    cluster = boot(drain="off", drain_limit="100%", drain_rate="100%", hold="1h",
                   heartbeat=SLOW_HEARTBEAT)
    cluster.write_each(["n5", "n6"], PORT, "4: ACTIVE\n")
    idle = submit(cluster, "-N2", "-wn[1-2]")
    spanning = submit(cluster, "-N2", "-wn[6-7]", command="srun")
    healthy = submit(cluster, "-wn8", "--array=4", user=OTHER_USER)
    elsewhere = submit(cluster, "-N2", "-wn[3-4]")
    wait_for(lambda: len(list(cluster.folder.glob("*.up"))), 4)
    for node in ("n5", "n6"):
        wait_for(lambda: cluster.rollcall("node", node)["readings"].get("fabric_ports_active"), 1)
    cluster.on("n2", FALL_OFF_THE_BUS)
    cluster.write("n6", PORT, "1: DOWN\n")
    wait_for(lambda: TOLD in output(cluster, spanning))
    cluster.write("n5", PORT, "1: DOWN\n")
    wait_for(cluster.unhealthy, {"n2": "fail", "n5": "fail", "n6": "fail"})
    cluster.configure(drain="on")
    wait_for(cluster.drained, {"n2"} | nodes(5, 8))

    wait_for(lambda: named(cluster), {idle: USER, spanning: USER, f"{healthy}_4": OTHER_USER})
    wait_for(lambda: all(TOLD in output(cluster, job) for job in (idle, spanning, healthy)))
    assert " on n2 [hardware.gpu]" in output(cluster, idle)
    assert "module m2 fails as one" in output(cluster, healthy)
    assert [output(cluster, job).count(TOLD) for job in (idle, spanning, healthy, elsewhere)] == [
        1, 1, 1, 0]
    assert past(cluster, "n2")[-1] == f"drained for hardware.gpu; the fault hit job {idle} ({USER})"
    assert past(cluster, "n8")[-1].startswith("drained: module.failing: module m2 fails as one")
    assert f"{healthy}_4 ({OTHER_USER})" in cluster.run("rollcall", "history", user=USER).out

    with (HOME / "etc/slurm.conf").open("a") as config:
        config.write("PrivateData=jobs\n")
    cluster.run("scontrol", "reconfigure").ok()
    wait_for(lambda: named(cluster, OTHER_USER), {f"{healthy}_4": OTHER_USER})
    assert past(cluster, "n2", OTHER_USER)[-1] == "drained for hardware.gpu"


@pytest.mark.thorough
def test_a_nodes_past_has_dry_runs_and_what_an_admin_did_with_scontrol_once(boot):
    cluster = boot(nodes=4, module_size=0, drain="dry-run", hold="1h", drain_limit="100%",
                   drain_rate="100%")
    cluster.starve("n1")
    wait_for(lambda: past(cluster, "n1")[2:], ["dry run: would have been drained for memory.low"])
    cluster.configure(drain="on")
    wait_for(lambda: past(cluster, "n1")[3:], ["drained for memory.low"])
    for node in ("n1", "n2"):
        cluster.scontrol_update(node, "drain", "reason=fan")
    wait_for(lambda: past(cluster, "n1")[4:], ["drain taken over: fan"])
    wait_for(lambda: past(cluster, "n2")[1:], ["drained in Slurm: fan"])
    cluster.scontrol_update("n[1-2]", "resume")
    wait_for(lambda: past(cluster, "n2")[2:], ["resumed in Slurm"])
    assert [text.partition(":")[0] for text in past(cluster, "n1")[5:]] == ["resumed"]


@pytest.mark.thorough
def test_a_notification_that_is_not_gathered_still_waits_for_its_jobs(boot):
    cluster = boot(nodes=4, module_size=0, notify_gather="0s", heartbeat=SLOW_HEARTBEAT)
    mail = cluster.folder / "mail"
    cluster.configure(notify_command=f"cat >{mail}.new; mv {mail}.new {mail}")
    job = submit(cluster, "-N2", "-wn[1-2]")
    wait_for(lambda: list(cluster.folder.glob("*.up")))
    cluster.on("n2", FALL_OFF_THE_BUS)
    wait_for(mail.exists)
    assert f"[hardware.gpu]\n  The fault hit job {job} ({USER}).\n" in mail.read_text()


def test_an_salloc_is_told_once_with_or_without_a_step_unless_it_has_rollcall_off(boot):
    cluster = boot(nodes=12, module_size=0, drain_limit="100%", drain_rate="100%",
                   heartbeat=SLOW_HEARTBEAT, slurm=["SchedulerParameters=bf_interval=1"])

    def salloc(*options, command=""):
        shell = cluster.start_job("salloc", *options, "sh", "-c", f"{command} sh -c "
                                  "'echo up $SLURM_JOB_ID >&2; exec cat'").expect("up ")
        return shell, re.search(r"up (\d+)", shell.received)[1]

    idle, idle_id = salloc("-wn4", ":", "-wn5")
    off, _ = salloc("-wn1", "--rollcall=off")
    elsewhere, _ = salloc("-wn2")
    busy, busy_id = salloc("-wn3", command="srun")
    wait_for(lambda: cluster.run("pgrep", "-f", "^rollcall untold").out, "")
    for node in ("n1", "n3", "n5"):
        cluster.on(node, FALL_OFF_THE_BUS)
    idle.expect(TOLD)
    wait_for(lambda: named(cluster), {idle_id: USER, busy_id: USER})
    told = [shell.finish().err for shell in (idle, busy, off, elsewhere)]
    assert [text.count(TOLD) for text in told] == [1, 1, 0, 0], told
    assert " on n5 [hardware.gpu]" in told[0]
