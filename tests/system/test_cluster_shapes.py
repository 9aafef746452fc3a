"""Configless hosts, and nodes that join or leave while the hub runs."""
import json
import shlex

import pytest

from harness import HOME, USER, sandbox, wait_for

SLURM_CONF = HOME / "etc/slurm.conf"
DYNAMIC = ("-Z", "--conf", "CPUs=2 RealMemory=16000")
SEGFAULT = ("sh", "-c", "kill -SEGV $$")


def on_login_host(cluster, script):
    """Runs on n1 as on a host without slurmd, which has no copy of Slurm's files."""
    return sandbox("on", "n1", "unshare", "--mount", "sh", "-ec",
                   "mount -t tmpfs none /run/slurm; SLURM_CONF_SERVER=head "
                   f"exec setpriv --reuid {USER} timeout 30 sh -c {shlex.quote(script)}",
                   cwd=cluster.folder)


def plugin_advice(result):
    return " ".join(finding["advice"] for finding in json.loads(result.out)["findings"]
                    if finding["code"] == "doctor.plugin")


def health(cluster):
    return {node["name"]: node["health"] for node in cluster.rollcall("status")["nodes"]}


def stop_slurmd(cluster, node):
    cluster.on(node, "pid=$(cat /run/slurmd.own-pid); kill $pid; "
                     "while kill -0 $pid 2>/dev/null; do sleep 0.05; done")


def start_slurmd(cluster, node, *options):
    cluster.on(node, f"slurmd {shlex.join(options)} </dev/null >/dev/null 2>&1")
    wait_for(lambda: cluster.run("sinfo", "-h", "-n", node, "-o", "%t").out.strip()
             in ("idle", "drain"))


@pytest.mark.thorough
def test_a_configless_login_host_explains_jobs_and_doctor_names_the_controllers_file(boot):
    cluster = boot(nodes=2, options=["--configless"])
    assert on_login_host(cluster, "srun -wn2 ./gone").shown == ["launch.not-found"]
    assert on_login_host(cluster, "rollcall why --json").codes == ["launch.not-found"]
    assert on_login_host(cluster, "srun -N2 true").ok().err == ""
    assert "srun loads it" in on_login_host(cluster, "rollcall doctor").ok().out

    (HOME / "etc/plugstack.conf").write_text("# none\n")
    cluster.run("scontrol", "reconfigure").ok()
    for doctor in (lambda: on_login_host(cluster, "rollcall doctor --json"),
                   lambda: sandbox("on", "n2", "rollcall", "doctor", "--json")):
        wait_for(lambda: "the controller's plugstack.conf" in plugin_advice(doctor()))


def boot_without_n3(boot, *slurm):
    """n3's host and rollcalld run, but Slurm does not have the node."""
    cluster = boot(nodes=3, module_size=0, slurm=slurm, drain_partitions="all")
    stop_slurmd(cluster, "n3")
    reconfigure(cluster, "n[1-3]", "n[1-2]")
    wait_for(lambda: set(health(cluster)), {"n1", "n2"})
    return cluster


def reconfigure(cluster, old, new):
    cluster.kill("slurmctld", "TERM")
    SLURM_CONF.write_text(SLURM_CONF.read_text().replace(f"NodeName={old}", f"NodeName={new}"))
    cluster.restart("slurmctld")


def is_served(cluster, node):
    wait_for(lambda: health(cluster).get(node), "ok")
    assert cluster.srun("-w", node, *SEGFAULT).shown == ["crash.signal"]
    assert cluster.why().finding("crash.signal")["nodes"] == node
    cluster.starve(node)
    wait_for(cluster.drained, {node})


@pytest.mark.thorough
def test_a_dynamic_node_is_served_and_is_drained_again_when_it_is_added_again(boot):
    cluster = boot_without_n3(boot, "MaxNodeCount=8", "TreeWidth=65533")
    start_slurmd(cluster, "n3", *DYNAMIC)
    is_served(cluster, "n3")

    stop_slurmd(cluster, "n3")
    cluster.run("scontrol", "delete", "NodeName=n3").ok()
    wait_for(lambda: set(health(cluster)), {"n1", "n2"})
    start_slurmd(cluster, "n3", *DYNAMIC)
    wait_for(cluster.drained, {"n3"})
    assert "resume" not in dict(cluster.actions())
    cluster.heal("n3")
    wait_for(cluster.drained, set())


@pytest.mark.thorough
def test_a_node_that_is_added_to_slurm_conf_is_served(boot):
    cluster = boot_without_n3(boot)
    reconfigure(cluster, "n[1-2]", "n[1-3]")
    start_slurmd(cluster, "n3")
    is_served(cluster, "n3")


@pytest.mark.thorough
def test_a_cloud_node_is_served_once_it_is_powered_up(boot):
    cluster = boot_without_n3(boot, "MaxNodeCount=8", "TreeWidth=65533", "SuspendTime=3600",
                              "SuspendProgram=/bin/true", "ResumeProgram=/bin/true")
    cluster.kill("n3")
    cluster.run("scontrol", "create", "NodeName=n3", "CPUs=2", "RealMemory=16000",
                "State=CLOUD").ok()
    cluster.scontrol_update("n3", "POWER_UP")
    wait_for(lambda: "POWERING_UP" in cluster.run("scontrol", "show", "node", "n3").out)
    cluster.restart("n3")
    start_slurmd(cluster, "n3", "-b", *DYNAMIC)
    is_served(cluster, "n3")
