"""Checks that take more than a look: a node against its peers and against Slurm's RealMemory, and
memory that the daemon compacts."""
from harness import MEMINFO, wait_for

RELEASE = "/var/tmp/root/proc/sys/kernel/osrelease"
COMPACT = "/var/tmp/root/proc/sys/vm/compact_memory"


def test_an_odd_node_only_warns_and_one_without_its_memory_drains(boot):
    cluster = boot(nodes=4)
    cluster.write_each(["n1", "n3", "n4"], RELEASE, "6.1.0\n")
    cluster.write("n2", RELEASE, "5.10.0\n")
    cluster.srun("-N4", "true").ok()  # traits are read again when a job ends
    wait_for(cluster.unwell, {"n2": "warn"})
    for answer in cluster.rollcall("status"), cluster.rollcall("node", "n2"):
        finding = answer.ok().finding("node.odd-one-out")
        assert finding["nodes"] == "n2" and "5.10.0 on n2" in finding["summary"]
    assert cluster.rollcall("node", "n1").codes == []

    cluster.write("n4", MEMINFO, "MemTotal: 12582912 kB\nMemAvailable: 12000000 kB\n")
    wait_for(cluster.drained, {"n4"})
    assert "memory.missing" in cluster.reasons()["n4"]


def test_a_fragmented_node_is_compacted_before_it_drains(boot):
    cluster = boot(nodes=2, compact="on")
    cluster.write("n2", COMPACT, "")
    cluster.write("n2", "/var/tmp/root/proc/buddyinfo",
                  "Node 0, zone Normal 9999 999 99 9 9 9 9 9 0 0 0\n")
    wait_for(cluster.drained, {"n2"})
    assert "even after compaction" in cluster.reasons()["n2"]
    cluster.on("n2", f"grep -qx 1 {COMPACT}")
