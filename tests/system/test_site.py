"""Filesystems, what the site expects, and its scripts, through the daemons to Slurm."""
import pytest

from harness import CONFIG, wait_for

MOUNT = "/var/tmp/shared"


def expect(cluster, text):
    CONFIG.with_suffix(".new").write_text(CONFIG.read_text() + text)
    CONFIG.with_suffix(".new").replace(CONFIG)
    wait_for(lambda: all("reloaded" in cluster.log(node) for node in cluster.nodes))


def probes(cluster, node):
    return cluster.on(node, "cat /proc/[0-9]*/stat 2>/dev/null || true").count("(rollcall-probe) D")


@pytest.mark.thorough
def test_a_stalled_mount_drains_none_of_half_the_nodes_and_then_the_last_one(boot):
    cluster = boot(nodes=4, probe_timeout="500ms", mount_grace="2s", drain_limit="100%",
                   drain_rate="100%")
    cluster.on_each(cluster.nodes, f"mkdir {MOUNT}; mount -t tmpfs none {MOUNT}")
    expect(cluster, f"mount {MOUNT} {{ }}\n")
    cluster.on_each(["n1", "n2"], f"./stall {MOUNT} >/dev/null 2>&1 </dev/null &"
                                  "echo $! >/var/tmp/stall.pid")
    wait_for(cluster.unhealthy, {"n1": "fail", "n2": "fail"})
    wait_for(lambda: [(finding["code"], finding["blame"], finding["nodes"])
                      for finding in cluster.rollcall("status")["findings"]],
             [("fs.stale", "site", "n[1-2]")])
    assert "[fs.stale]" in cluster.on("n1", "rollcall check 2>&1 || true")
    assert cluster.decide("n4") == set()
    assert probes(cluster, "n2") <= 1

    cluster.on("n1", "kill $(cat /var/tmp/stall.pid)")
    wait_for(cluster.drained, {"n2", "n4"})
    assert cluster.reasons()["n2"].startswith(f"rollcall: fs.stale: {MOUNT} ")
    cluster.on("n2", "kill $(cat /var/tmp/stall.pid)")


@pytest.mark.thorough
def test_each_group_is_held_to_its_own_blocks_and_only_its_faults_drain(boot):
    cluster = boot(nodes=4, drain_limit="100%", drain_rate="100%", daemon_cpus="0")
    cluster.on("n3", f"mkdir {MOUNT}; mount -t tmpfs -o size=1M,nr_inodes=2 none {MOUNT};"
                     f"head -c 1M /dev/zero >{MOUNT}/all")
    expect(cluster, f"""
        hardware big {{ nodes = n1
                        memory = 32G }}
        script fan {{ nodes = n2
                      command = /bin/sh -c "test -e /var/tmp/fixed || exit 2"
                      interval = 200ms }}
        mount {MOUNT} {{ nodes = n3
                         inodes_min = 1 }}
        script slow {{ nodes = n4
                       command = /bin/sleep 60
                       timeout = 200ms }}
        service slurmd {{ }}
        """)
    wait_for(cluster.unhealthy, {"n1": "fail", "n2": "fail", "n3": "warn", "n4": "warn"})
    wait_for(cluster.drained, {"n1", "n2"})
    assert sorted(cluster.rollcall("status").codes) == [
        "check.unknown", "fs.full", "fs.inodes", "hardware.memory", "script.failed"]
    daemon = cluster.on("n1", "cat /proc/$(cat /run/rollcalld.pid)/status")
    assert "Cpus_allowed_list:\t0\n" in daemon
    cluster.on("n2", "touch /var/tmp/fixed")
    wait_for(cluster.drained, {"n1"})
