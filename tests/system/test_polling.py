"""How the hub learns of changes in Slurm on a cluster that is too large to read in each poll."""
import itertools
import re

from harness import wait_for


def test_an_admins_drain_and_resume_are_noticed_without_reading_all_nodes_in_each_poll(stage):
    cluster = stage.boot(nodes=1, heartbeat="10s", slurm=[
        "NodeName=f[1-600] NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000", "SlurmdTimeout=0"])
    own_calls = itertools.count()

    def polls_and_reads():
        counts = dict(re.findall(r"REQUEST_(\w+) .* count:(\d+)", cluster.run("sdiag").ok().out))
        return int(counts.get("STATS_INFO", 0)) - next(own_calls), int(counts.get("NODE_INFO", 0))

    def reads_in_five_polls():
        polls, reads = polls_and_reads()
        wait_for(lambda: polls_and_reads()[0] >= polls + 5)
        return polls_and_reads()[1] - reads

    def drained():
        """From 512 nodes, `status` does not make the hub poll."""
        return cluster.rollcall("status", "n1")["nodes"][0]["drained"]

    wait_for(reads_in_five_polls, 0)
    cluster.scontrol_update("n1", "drain", "Reason=fan")
    wait_for(drained, True)
    cluster.scontrol_update("n1", "resume")
    wait_for(drained, False)
