"""A node that no check sees anything wrong with is found from the jobs that fail on it."""
import pytest

from harness import OTHER_USER, USER, wait_for

# One job on each node, side by side. Only n3 fails them.
ROUNDS = """
for round in 1 2 3 4 5; do
    for node in 1 2 3 4 5 6 7 8; do
        timeout 20 srun -w n$node sh -c 'test $SLURMD_NODENAME != n3' 2>/dev/null &
    done
    wait
done
"""


@pytest.mark.thorough
def test_a_node_that_fails_two_users_jobs_is_a_suspect_until_it_is_repaired(boot):
    cluster = boot(slurm=["PrivateData=jobs"])
    cluster.run("sh", "-c", ROUNDS, user=USER).ok()
    wait_for(lambda: cluster.rollcall("suspects")["jobs"], 40)
    assert cluster.rollcall("suspects").ok().codes == []

    cluster.run("sh", "-c", ROUNDS, user=OTHER_USER).ok()
    wait_for(lambda: cluster.rollcall("suspects")["jobs"], 80)
    finding = cluster.rollcall("suspects").ok().finding("node.suspect")
    assert finding["nodes"] == "n3" and "10 of the 10 jobs" in finding["summary"]
    assert finding["evidence"]["jobs"]
    assert "jobs" not in cluster.rollcall("suspects", user=USER).finding("node.suspect")["evidence"]
    assert "[node.suspect]" in cluster.run("rollcall", "suspects", "m1", user=USER).ok().out
    assert cluster.rollcall("suspects", "m2").codes == []
    assert cluster.drained() == set()

    cluster.rollcall("resume", "n3").ok()
    assert cluster.rollcall("suspects").codes == []
