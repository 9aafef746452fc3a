"""An admin's word, through scontrol or rollcall, outranks Rollcall's own."""
import pytest

from harness import OTHER_USER, USER, nodes, wait_for


def test_an_admins_own_drain_is_neither_overwritten_nor_lifted(boot):
    cluster = boot()
    cluster.scontrol_update("n7", "drain", "Reason=replacing a fan")
    cluster.fragment("n6", "n7")
    wait_for(cluster.drained, nodes(5, 8))
    wait_for(lambda: {action["outcome"] for action in cluster.history()}, {"done"})
    cluster.scontrol_update("n6", "drain", "Reason=ticket 4711")  # over Rollcall's own
    wait_for(lambda: ("taken-over", "n6") in cluster.actions())
    cluster.heal("n6", "n7")
    wait_for(cluster.reasons, {"n6": "ticket 4711", "n7": "replacing a fan"})
    assert cluster.actions()[-2:] == [("taken-over", "n6"), ("return", "n[5,8]")]
    assert cluster.history("n7") == []


@pytest.mark.thorough
def test_a_resume_stands_across_restarts_until_there_is_new_evidence(boot):
    cluster = boot(module_size=0, drain_limit="100%", drain_rate="100%")
    cluster.fragment("n1", "n2")
    wait_for(cluster.drained, {"n1", "n2"})
    cluster.scontrol_update("n1", "resume")
    cluster.rollcall("resume", "n2").ok()
    wait_for(lambda: ("resume", "n1") in cluster.actions())
    for name in ("n1", "n2", "hub"):
        cluster.kill(name)
        cluster.restart(name)
    assert cluster.decide(spare="n8") == set()
    assert cluster.unhealthy() == dict.fromkeys(["n1", "n2", "n8"], "fail")

    cluster.heal("n1")
    wait_for(lambda: "n1" not in cluster.unhealthy())
    cluster.fragment("n1")
    wait_for(cluster.drained, {"n1", "n8"})


def test_a_module_drained_by_command_stays_out_until_it_is_resumed(boot):
    cluster = boot()
    reason = """Bob's "new" $(switch); 100%s"""
    cluster.rollcall("drain", "m2", "--reason", reason).ok()
    assert cluster.drained() == nodes(5, 8)
    assert cluster.reasons()["n5"].startswith("rollcall: admin.drain: ")
    assert reason in cluster.reasons()["n5"]

    # A drain that a check can lift comes later, and goes.
    cluster.scontrol_update("n1", "drain", "Reason=rollcall: memory.low: already fixed")
    wait_for(lambda: "n1" not in cluster.drained())
    assert cluster.drained() == nodes(5, 8)

    cluster.rollcall("resume", "m2").ok()
    assert cluster.drained() == set()
    assert [(action["verb"], action["by"], action["outcome"]) for action in cluster.history("m2")
            ] == [("drain", "root", "done"), ("resume", "root", "done")]
    assert [action["verb"] for action in cluster.history("--limit", 1)] == ["resume"]


def test_the_commands_leave_a_drain_made_with_scontrol_alone(boot):
    cluster = boot(nodes=2)
    cluster.scontrol_update("n1", "drain", "Reason=replacing a fan")
    cluster.rollcall("drain", "n[1-2]", "--reason", "firmware")
    assert cluster.drained() == {"n1", "n2"}
    cluster.rollcall("resume", "n[1-2]")
    assert cluster.reasons() == {"n1": "replacing a fan"}


@pytest.mark.thorough
def test_a_mute_holds_for_its_code_and_its_time_or_until_it_is_lifted(boot):
    cluster = boot(module_size=0, drain_limit="100%", drain_rate="100%")
    cluster.rollcall("mute", "n1", "--for", "1h").ok()
    cluster.rollcall("mute", "n[2-3]", "--code", "bigphys.fragmented").ok()
    cluster.rollcall("mute", "n4", "--for", "1s").ok()
    cluster.fragment("n1", "n2")
    cluster.starve("n3", "n4")
    wait_for(cluster.drained, {"n3", "n4"})
    assert (cluster.check("n1", "bigphys"), cluster.check("n2", "bigphys")) == ("fail", "fail")

    cluster.rollcall("mute", "n1", "--off").ok()
    wait_for(cluster.drained, {"n1", "n3", "n4"})
    assert [action["verb"] for action in cluster.history("n1")] == ["mute", "unmute", "drain"]


def test_the_config_can_name_more_admins(boot):
    cluster = boot(nodes=2, admins=OTHER_USER)
    assert cluster.rollcall("drain", "n2", user=USER).status == 2
    cluster.rollcall("drain", "n1", user=OTHER_USER).ok()
    assert cluster.drained() == {"n1"}
    assert cluster.history()[0]["by"] == OTHER_USER
