"""A link that is coming up, and config blocks that apply to no node. Ports are fixture files."""
import pytest

from harness import CONFIG, wait_for

PORT = "/var/tmp/root/sys/class/infiniband/mlx5_0/ports/1/state"


@pytest.mark.thorough
def test_a_training_link_holds_the_gate_and_only_one_that_stays_down_drains(boot):
    cluster = boot(nodes=4, link_grace="5s")
    cluster.write_each(["n1", "n3"], PORT, "2: INIT\n")
    wait_for(lambda: cluster.rollcall("node", "n1").codes, ["check.unknown"])
    cluster.on("n1", f"rollcall gate --wait 1s & gate=$!; echo '4: ACTIVE' >{PORT}; wait $gate")
    assert "fails its checks" in cluster.on("n3", "rollcall gate --wait 1s || true")
    wait_for(cluster.drained, {"n3"})
    assert cluster.history("n1") == []


def test_blocks_that_apply_to_no_node_are_reported_and_stop_no_daemon(boot):
    cluster = boot(nodes=2)
    line = CONFIG.read_text().count("\n") + 1
    with CONFIG.open("a") as config:
        config.write("hardware all { cpus = 999 }\nhardware all { load_max = 9999 }\n"
                     "service sshd { nodes = gpu* }\n")
    replaced = (f":{line}: hardware all applies to no node: "
                f"it is replaced by the block on line {line + 1}")
    checked = cluster.run("rollcalld", "--check-config", "--node", "n2").ok()
    assert replaced in checked.err
    assert "load_max = 9999" in checked.out and "cpus" not in checked.out
    wait_for(lambda: replaced in cluster.log("hub"))
    said = cluster.run("rollcall", "doctor", "--json").out
    assert replaced in said and "Slurm has none named gpu*" in said
