"""Rollcall works among other releases of Slurm and of itself, and on nodes that keep nothing."""
import re
import shutil
from pathlib import Path

import pytest

from harness import CHECKOUT, HOME, SLOW_HEARTBEAT, call, sandbox, wait_for
from wire import send_to_hub, signed

PLUGSTACK = HOME / "etc/plugstack.conf"
NEW = {"colour": {"of": ["magic", 8]}}


def add_plugin_for_another_release(prefix, scratch):
    """As the manual says, against the headers of this Slurm with the number of 40.11."""
    headers, slurm = HOME / "slurm/include/slurm", scratch / "slurm"
    shutil.copytree(headers if headers.exists() else "/usr/include/slurm", slurm / "include/slurm")
    version = slurm / "include/slurm/slurm_version.h"
    version.write_text(re.sub(r"(define SLURM_VERSION_NUMBER) \w+", r"\1 0x280b00",
                              version.read_text()))
    (slurm / "lib").symlink_to(HOME / "slurm/lib")
    build = scratch / "build"
    call("meson", "setup", build, CHECKOUT, f"--prefix={prefix}", f"-Dslurm_prefix={slurm}",
         "--buildtype=plain", within=300).ok()
    call("ninja", "-C", build, "spank/rollcall.so.40.11", within=300).ok()
    call("meson", "install", "-C", build, "--no-rebuild", "--tags=plugin").ok()


def sees_a_missing_library(cluster):
    return cluster.srun("-N2", "./solver").shown == ["launch.missing-library"]


@pytest.mark.thorough
def test_plugins_for_two_releases_lie_side_by_side_and_the_wrong_one_harms_no_job(
        cluster, boot, tmp_path):
    [plugin_dir] = re.findall(r"^PluginDir += (\S+)", cluster.run("scontrol", "show", "config").out,
                              re.MULTILINE)
    own_dir = cluster.folder.with_name("plugins")
    own_dir.mkdir()
    cluster = boot(nodes=2, slurm=[f"PluginDir={plugin_dir}:{own_dir}"])
    prefix = Path(shutil.copytree(HOME / "prefix", cluster.folder / "prefix", symlinks=True))
    usual = prefix / "lib/rollcall/rollcall.so"
    right, wrong = usual.resolve(), usual.with_name("rollcall.so.40.11")
    add_plugin_for_another_release(prefix, tmp_path)
    assert wrong.is_file() and usual.resolve() == right

    PLUGSTACK.write_text(f"optional {wrong}\n")
    strict = {"ROLLCALL": "strict"}
    for job in (cluster.srun("-N2", "--mpi=pmi2", "./sum-mpich", env=strict),
                cluster.salloc("-N2", "srun", "--mpi=pmi2", "./sum-mpich", env=strict),
                cluster.sbatch("-N2", script="srun --mpi=pmi2 ./sum-mpich", env=strict)):
        assert (job.status, job.out, job.lines) == (0, "2 of 2 ranks answered\n", [])
        assert "Incompatible" in job.err
    assert cluster.drained() == set()

    (own_dir / "rollcall.so").symlink_to(right)
    PLUGSTACK.write_text("optional rollcall.so\n")
    assert sees_a_missing_library(cluster)
    assert cluster.srun("-N2", "printenv", "LD_PRELOAD").ok().out.split() == [
        str(usual.with_name("librollcall-mpi.so"))] * 2
    assert cluster.srun("-N2", "true").ok().err == ""


def test_the_hub_takes_what_it_knows_from_a_later_daemon_and_needs_little_from_an_earlier(boot):
    cluster = boot(nodes=2, drain_limit="100%", drain_rate="100%", heartbeat=SLOW_HEARTBEAT)
    cluster.kill("n1")
    unknown = {"code": "aura.dim", "severity": "warn", "blame": "node", "summary": "it is dim"}
    known = {"code": "memory.low", "severity": "fail", "blame": "node", "summary": "it is low"}
    events = [{"type": "omen", "stream": "later", "number": 1} | NEW,
              {"type": "health", "stream": "later", "number": 2, "readings": {"aura_lux": 3} | NEW,
               "checks": [{"name": "aura", "status": "warn"} | NEW],
               "findings": [unknown | NEW, known | NEW]} | NEW]
    assert send_to_hub(signed("POST", "/v1/report", {"node": "n1", "events": events} | NEW)) == 200
    for beat in ({}, {"version": "9.0.0", "health": "later-2"} | NEW):
        assert send_to_hub(signed("POST", "/v1/heartbeat", {"node": "n1"} | beat)) == 200
    wait_for(cluster.reasons, {"n1": "rollcall: memory.low: it is low"})
    node = cluster.rollcall("node", "n1")
    assert node["version"] == "9.0.0" and {"aura.dim", "memory.low"} <= set(node.codes)
    assert not [entry for entry in node["past"] if "missing" in entry["text"]]
    assert "it is dim [aura.dim]" in cluster.run("rollcall", "node", "n1").out

    cluster.restart("n1")
    wait_for(cluster.drained, set())


def test_a_daemon_passes_over_what_a_later_hub_adds_and_obeys_the_rest(boot):
    cluster = boot(nodes=1)
    pid = sandbox("pid", "n1").ok().out
    cluster.kill("hub")
    answer = cluster.run("timeout", 30, "/usr/bin/python3", "-I",
                         Path(__file__).with_name("later_hub.py")).ok()
    assert (answer["node"], answer["request"]) == ("n1", 77)
    cluster.restart("hub")
    wait_for(cluster.unhealthy, {})
    assert sandbox("pid", "n1").ok().out == pid


@pytest.mark.thorough
def test_configless_nodes_explain_jobs_end_strict_steps_and_are_drained(boot):
    cluster = boot(nodes=2, options=["--configless"])
    assert cluster.on("n1", "ls /etc/slurm; echo $SLURM_CONF").split() == ["rollcall.conf"]
    assert "rollcall.so" in cluster.on("n1", "cat /run/slurm/conf/plugstack.conf")
    job = cluster.sbatch("-N2", script="srun --mpi=pmi2 ./sum-mpich && rollcall status >/dev/null")
    assert (job.status, job.out, job.err) == (0, "2 of 2 ranks answered\n", "")

    cluster.give_library({"n1"})
    job = cluster.sbatch("-N2", script="srun ./solver")
    assert job.shown == ["launch.missing-library"] and "n2" in job.lines[0], job
    cluster.write("n1", "/var/tmp/program", "#!/bin/sh\nexec sleep 600\n")
    cluster.on("n1", "chmod 755 /var/tmp/program")
    job = cluster.srun("-N2", "--rollcall=strict", "/var/tmp/program")
    assert job.status not in (0, 124) and job.shown == ["launch.not-found"], job

    cluster.starve("n2")
    wait_for(cluster.drained, {"n2"})


@pytest.mark.thorough
def test_a_node_that_loses_its_state_at_each_boot_stays_drained_until_it_is_well(boot):
    cluster = boot(nodes=2)

    def reboot():
        cluster.kill("n1")
        cluster.on("n1", "rm -r /var/tmp/rollcall /run/rollcall")
        cluster.restart("n1")

    cluster.fragment("n1")
    wait_for(cluster.drained, {"n1"})
    reboot()
    cluster.starve("n1")
    wait_for(lambda: cluster.check("n1", "memory"), "fail")
    assert cluster.check("n1", "bigphys") == "fail" and cluster.drained() == {"n1"}
    assert "return" not in dict(cluster.actions())

    cluster.kill("n1")
    cluster.heal("n1")
    reboot()
    wait_for(cluster.drained, set())
    assert sees_a_missing_library(cluster)
