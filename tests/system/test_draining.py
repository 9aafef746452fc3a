"""What Rollcall drains of its own accord, what it leaves alone, and when nodes return."""
import pytest

from harness import BIGPHYS, MEMINFO, USER, nodes, wait_for

PORT = "/var/tmp/root/sys/class/infiniband/mlx5_0/ports/1/state"


@pytest.mark.thorough
def test_a_node_and_then_its_module_are_drained_within_ten_seconds(boot):
    cluster = boot(quick=False)
    cluster.fragment("n5")
    wait_for(cluster.drained, {"n5"}, within=10)
    assert cluster.reasons()["n5"].startswith("rollcall: bigphys.fragmented: ")
    assert "96 MB" in cluster.reasons()["n5"]

    cluster.fragment("n6")
    wait_for(cluster.drained, nodes(5, 8), within=10)
    wait_for(lambda: len(set(cluster.reasons().values())), 1)
    reason = cluster.run("sinfo", "-R", "--noheader", "--format=%E").out
    assert reason.startswith("rollcall: module.failing: module m2") and "n[5-6]" in reason

    wait_for(lambda: {node["name"] for node in cluster.rollcall("status")["nodes"]
                      if node["drained"]}, nodes(5, 8))
    status = cluster.rollcall("status")
    finding = status.finding("module.failing")
    assert (status.status, finding["blame"], finding["nodes"]) == (1, "module", "n[5-8]")
    text = cluster.run("rollcall", "status", user=USER).out
    assert "n[1-4]" in text and "m2" in text and "bigphys" in text

    job = cluster.srun("-N4", "hostname").ok()
    assert (set(job.out.split()), job.err) == (nodes(1, 4), "")


@pytest.mark.thorough
def test_a_module_returns_whole_after_its_hold_time(boot):
    cluster = boot(hold="2s")
    cluster.fragment("n5", "n6")
    wait_for(cluster.drained, nodes(5, 8))
    cluster.heal("n5", "n6")
    wait_for(cluster.drained, set())

    back = cluster.history()[-1]
    assert (back["verb"], back["nodes"]) == ("return", "n[5-8]")
    healed, returned = cluster.rollcall("node", "n6")["past"][-2:]
    assert (healed["text"], returned["time"]) == ("healthy", back["time"])
    assert back["time"] - healed["time"] >= 2000
    assert set(cluster.srun("-N8", "hostname").ok().out.split()) == cluster.nodes


def test_each_check_drains_its_own_node_and_stores_the_evidence(boot):
    cluster = boot(drain_limit="100%", drain_rate="100%")
    cluster.write("n3", PORT, "4: ACTIVE\n")
    wait_for(lambda: cluster.rollcall("node", "n3")["readings"].get("fabric_ports_active"), 1)
    cluster.starve("n5", "n6")  # neighbours, but memory is nothing that a module shares
    cluster.on("n2", "fallocate -l 250M /dev/shm/roots-own")
    cluster.write("n3", PORT, "1: DOWN\n")
    cluster.fragment("n1")
    wait_for(lambda: {node: reason.split(": ")[1] for node, reason in cluster.reasons().items()}, {
        "n1": "bigphys.fragmented", "n2": "fabric.shm-full", "n3": "fabric.link",
        "n5": "memory.low", "n6": "memory.low"})
    assert "module.failing" not in cluster.rollcall("status").codes

    [action] = cluster.history("n1")
    assert (action["verb"], action["nodes"], action["dry_run"]) == ("drain", "n1", False)
    assert (action["code"], action["reason"]) == ("bigphys.fragmented", cluster.reasons()["n1"])
    assert action["evidence"][0]["evidence"]["largest_free_bytes"] == 96 << 20
    assert cluster.history("n4") == []


@pytest.mark.thorough
def test_modules_can_come_from_a_pattern(boot):
    cluster = boot(nodes=12, module_size=0, module_pattern="^(n1)[0-9]$")
    cluster.fragment("n10", "n11")
    wait_for(cluster.drained, nodes(10, 12))
    assert "module n1 " in cluster.reasons()["n12"]


@pytest.mark.thorough
def test_a_fault_on_every_node_is_one_site_finding_and_half_the_cluster_serves(boot):
    cluster = boot(drain_limit="100%", drain_rate="100%")  # so that no limit does the rule's work
    cluster.fragment(*sorted(cluster.nodes))
    wait_for(cluster.unhealthy, dict.fromkeys(cluster.nodes, "fail"))
    finding = cluster.rollcall("status").finding("bigphys.fragmented")
    assert (finding["blame"], finding["nodes"]) == ("site", "n[1-8]")
    assert len(cluster.decide(spare="n8")) <= 4
    cluster.heal("n8")
    assert len(cluster.srun("-N4", "hostname").ok().out.split()) == 4


@pytest.mark.thorough
def test_a_fault_that_creeps_over_every_node_leaves_half_the_cluster_serving(boot):
    cluster = boot(hold="5m")
    cluster.fragment("n1", "n2")
    wait_for(cluster.drained, nodes(1, 4))
    cluster.fragment("n5", "n6")
    wait_for(lambda: "drain.limit" in cluster.rollcall("status").codes)
    cluster.fragment("n3", "n4", "n7", "n8")
    wait_for(cluster.unhealthy, dict.fromkeys(cluster.nodes, "fail"))
    assert cluster.rollcall("status").finding("bigphys.fragmented")["blame"] == "site"
    assert set(cluster.srun("-N4", "hostname").ok().out.split()) == nodes(5, 8)
    assert cluster.drained() == nodes(1, 4)


@pytest.mark.thorough
def test_at_a_partitions_limit_it_stops_and_says_so(boot):
    cluster = boot(module_size=0, drain_rate="100%", drain_limit="50%",
                   slurm=["PartitionName=pair Nodes=n[1-2]"])
    cluster.starve("n1", "n2", "n8")
    wait_for(lambda: "n8" in cluster.drained())
    wait_for(lambda: "drain.limit" in cluster.rollcall("status").codes)
    finding = cluster.rollcall("status").finding("drain.limit")
    assert {finding["nodes"]} == {"n1", "n2"} - cluster.drained()
    assert "partition pair" in finding["summary"]


@pytest.mark.thorough
def test_a_damaged_kernel_file_is_unknown_which_neither_drains_nor_returns_a_node(boot):
    cluster = boot(nodes=4)
    cluster.write("n1", BIGPHYS, "Big physical area, size lots\n")
    cluster.on("n2", f"rm {MEMINFO}; mkdir {MEMINFO}")
    cluster.starve("n3", "n4")
    wait_for(cluster.drained, {"n3", "n4"})
    assert (cluster.check("n1", "bigphys"), cluster.check("n2", "memory")) == ("unknown", "unknown")

    cluster.write("n3", MEMINFO, "")
    cluster.heal("n4")
    wait_for(lambda: "n4" not in cluster.drained())
    assert cluster.unhealthy() == dict.fromkeys(nodes(1, 3), "warn")
    assert ("return", "n4") in cluster.actions() and cluster.drained() == {"n3"}


@pytest.mark.thorough
def test_what_a_running_job_holds_is_no_fault(boot):
    cluster = boot(nodes=4)
    job = cluster.start_job("srun", "-w", "n1", "sh", "-c", "touch started; read line")
    wait_for((cluster.folder / "started").exists)
    cluster.fragment("n1")
    assert cluster.decide(spare="n4") == set()
    job.finish("done\n").ok()
    wait_for(cluster.drained, {"n1", "n4"})


def test_a_dry_run_shows_what_it_would_do_and_changes_nothing(boot):
    cluster = boot(drain="dry-run")
    cluster.fragment("n5", "n6")
    wait_for(lambda: {node["name"] for node in cluster.rollcall("status")["nodes"]
                      if node["would_drain"]}, nodes(5, 8))
    status = cluster.rollcall("status")
    assert status["drain"] == "dry-run" and not any(node["drained"] for node in status["nodes"])
    assert len(cluster.srun("-N8", "hostname").ok().out.split()) == 8

    cluster.heal_together("n5", "n6")
    wait_for(lambda: cluster.actions()[-1], ("return", "n[5-8]"))
    assert all(action["dry_run"] for action in cluster.history())
    assert cluster.drained() == set()
    assert "update_node" not in cluster.slurmctld_log()
