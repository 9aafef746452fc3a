"""The reboot that a site can ask for, against a real Slurm whose RebootProgram does nothing."""
import pytest

from harness import wait_for


@pytest.mark.thorough
def test_a_node_that_only_a_reboot_fixes_is_rebooted_and_stays_drained(boot):
    cluster = boot(nodes=3, reboot="on", slurm=["RebootProgram=/bin/true"])
    cluster.starve("n2")
    wait_for(cluster.drained, {"n2"})
    cluster.fragment("n1")
    wait_for(lambda: "reboot issued" in cluster.reasons().get("n1", ""))
    assert cluster.reasons()["n1"].startswith("rollcall: bigphys.fragmented: ")
    assert "DRAIN" in cluster.run("scontrol", "show", "node", "n1").out
    assert cluster.actions() == [("drain", "n2"), ("drain", "n1"), ("reboot", "n1")]
