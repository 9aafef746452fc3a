"""A wrong config names file, line and cause, and never takes down a running daemon."""
import pytest

from harness import CONFIG, wait_for

SHARED_CPU = ("-N1", "-n2", "--cpu-bind=map_cpu:0,0", "true")


def edit_config(old, new):
    """Returns the number of the line that changed."""
    text = CONFIG.read_text()
    assert old in text
    CONFIG.with_suffix(".new").write_text(text.replace(old, new))
    CONFIG.with_suffix(".new").replace(CONFIG)
    return text[:text.index(old)].count("\n") + 1


@pytest.mark.parametrize("program", ["rollcalld", "rollcall-hub", "rollcall status"])
@pytest.mark.parametrize("line, cause", [
    ("hartbeat = 5s", 'unknown key "hartbeat"; did you mean "heartbeat"?'),
    ("hold = soon", 'hold is "soon", but must be a time'),
    ("module m1 { nodes = n[1- }", "must be a hostlist"),
], ids=["unknown key", "bad value", "bad hostlist"])
def test_a_wrong_config_is_refused_with_file_line_and_cause(cluster, program, line, cause):
    path = cluster.folder / "wrong.conf"
    path.write_text(f"# The hub.\nhub = head\n\n{line}\n")
    refusal = cluster.run(*program.split(), env={"ROLLCALL_CONF": str(path)})
    assert refusal.status == 2
    assert f"{path}:4: " in refusal.err and cause in refusal.err


def test_a_missing_config_is_an_error_and_not_good_health(cluster):
    answer = cluster.rollcall("status", env={"ROLLCALL_CONF": "/tmp/absent/rollcall.conf"})
    assert answer.status == 2 and "/tmp/absent/rollcall.conf" in answer["error"]


def test_the_daemons_keep_their_last_good_config(boot):
    cluster = boot(nodes=4)
    good = cluster.folder / "good.conf"
    good.write_text(CONFIG.read_text())
    line = edit_config("drain = on", "drain = off\ndrian_limit = 10%") + 1
    for name in ("hub", "n2"):
        cluster.kill(name, "HUP")
        wait_for(lambda: "keeping the last good config" in cluster.log(name))
        assert f'{CONFIG}:{line}: unknown key "drian_limit"' in cluster.log(name)

    cluster.fragment("n2")
    wait_for(cluster.drained, {"n2"})
    status = cluster.rollcall("status", env={"ROLLCALL_CONF": str(good)})
    assert status["drain"] == "on" and "drian_limit" in status.finding("hub.bad-config")["summary"]
    assert cluster.srun("-N3", "true").ok().err == ""

    edit_config("\ndrian_limit = 10%", "")
    wait_for(lambda: cluster.rollcall("status")["drain"], "off")
    assert "hub.bad-config" not in cluster.rollcall("status").codes


def test_draining_can_be_switched_on_without_a_restart(boot):
    cluster = boot(nodes=4, drain="off")
    cluster.fragment("n2")
    wait_for(cluster.unhealthy, {"n2": "fail"})
    assert cluster.drained() == set()
    edit_config("drain = off", "drain = on")
    wait_for(cluster.drained, {"n2"})


def test_messages_can_be_switched_off_without_a_restart(boot):
    cluster = boot(nodes=1, messages="on")
    assert cluster.srun(*SHARED_CPU).ok().shown == ["binding.shared-core"]
    edit_config("messages = on", "messages = off")
    wait_for(lambda: all("reloaded" in cluster.log(name) for name in ("n1", "hub")))
    assert cluster.srun(*SHARED_CPU).ok().err == ""
    assert cluster.srun("./solver").lines == []


@pytest.mark.thorough
def test_messages_and_draining_can_be_limited_to_a_partition(boot):
    cluster = boot(nodes=4, slurm=["PartitionName=trial Nodes=n[3-4]"],
                   message_partitions="trial", drain_partitions="trial", drain_limit="100%")
    assert cluster.srun(*SHARED_CPU).ok().err == ""
    assert cluster.srun("-p", "trial", *SHARED_CPU).ok().shown == ["binding.shared-core"]
    cluster.fragment("n1")
    wait_for(cluster.unhealthy, {"n1": "fail"})
    assert cluster.decide(spare="n4") == set()


@pytest.mark.thorough
def test_the_size_of_block_that_a_job_needs_can_be_set(boot):
    cluster = boot(nodes=4, bigphys_need="64M")
    cluster.fragment("n1")
    wait_for(lambda: cluster.rollcall("node", "n1")["readings"]["bigphys_largest_free_bytes"],
             96 << 20)
    assert cluster.decide(spare="n4") == set()
