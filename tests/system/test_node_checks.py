"""Checks that take more than a look: a node against its peers and against Slurm's RealMemory, and
memory that the daemon compacts."""
import pytest

from harness import MEMINFO, wait_for

RELEASE = "/var/tmp/root/proc/sys/kernel/osrelease"
COMPACT = "/var/tmp/root/proc/sys/vm/compact_memory"


@pytest.mark.thorough
def test_an_odd_node_only_warns_and_one_without_its_memory_drains(boot):
    cluster = boot(nodes=4)
    cluster.write_each(["n1", "n3", "n4"], RELEASE, "6.1.0\n")
    cluster.write("n2", RELEASE, "5.10.0\n")
    cluster.srun("-N4", "true").ok()  # traits are read again when a job ends
    wait_for(cluster.unhealthy, {"n2": "warn"})
    for answer in cluster.rollcall("status"), cluster.rollcall("node", "n2"):
        finding = answer.ok().finding("node.odd-one-out")
        assert finding["nodes"] == "n2" and "5.10.0 on n2" in finding["summary"]
    assert cluster.rollcall("node", "n1").codes == []

    cluster.write("n4", MEMINFO, "MemTotal: 12582912 kB\nMemAvailable: 12000000 kB\n")
    wait_for(cluster.drained, {"n4"})
    assert "memory.missing" in cluster.reasons()["n4"]


@pytest.mark.thorough
def test_a_dimm_lost_at_boot_drains_and_a_node_that_never_had_more_does_not(boot):
    cluster = boot(nodes=4, drain_limit="100%", drain_rate="100%")
    for node in "n1", "n3":
        cluster.kill(node)
        cluster.write(node, MEMINFO, "MemTotal: 15000000 kB\nMemAvailable: 14000000 kB\n")
    saved = "/var/tmp/rollcall"
    cluster.on("n1", f"rm {saved}/health.json")
    cluster.on("n3", f"""sed -i 's/"boot_id":"/&earlier-/' {saved}/health.json""")
    for node in "n1", "n3":
        cluster.restart(node)
        wait_for(lambda: cluster.rollcall("node", node)["readings"]["memory_total_bytes"],
                 15000000 * 1024)
    wait_for(cluster.drained, {"n3"})
    assert "memory.missing" in cluster.reasons()["n3"]
    cluster.rollcall("node", "n1", "--check")
    assert "memory.missing" not in cluster.rollcall("node", "n1").codes


@pytest.mark.thorough
def test_a_fragmented_node_is_compacted_before_it_drains(boot):
    cluster = boot(nodes=2, compact="on")
    cluster.write("n2", COMPACT, "")
    cluster.write("n2", "/var/tmp/root/proc/buddyinfo",
                  "Node 0, zone Normal 9999 999 99 9 9 9 9 9 0 0 0\n")
    wait_for(cluster.drained, {"n2"})
    assert "even after compaction" in cluster.reasons()["n2"]
    cluster.on("n2", f"grep -qx 1 {COMPACT}")
