"""The helper that asks NVIDIA's driver, on the stand-in NVML."""
import json

import pytest

from harness import SLOW_HEARTBEAT, sandbox, wait_for


def helpers(cluster, node):
    """The pids of the helpers that have not ended."""
    lines = cluster.on(node, "cat /proc/[0-9]*/stat 2>/dev/null || true").splitlines()
    return [int(line.split()[0]) for line in lines
            if "(rollcall-nvml) " in line and line.split()[2] != "Z"]


def check_on(node, *options):
    answer = json.loads(sandbox("on", node, "rollcall", "check", "--json", *options).out)
    return {check["name"]: check["status"] for check in answer["checks"]}


def test_a_driver_that_hangs_drains_its_node_and_gets_no_second_helper(boot):
    cluster = boot(nodes=2, module_size=0, probe_timeout="2s", heartbeat=SLOW_HEARTBEAT,
                   drain_limit="100%", drain_rate="100%")
    gpus = cluster.gpus("n1", count=8)
    assert check_on("n1")["gpu"] == "ok"
    assert check_on("n1", "--root", "/var/tmp/root")["gpu-driver"] == "skipped"
    assert helpers(cluster, "n2") == []

    gpus.set(3, hang="nvmlDeviceGetTemperature")
    wait_for(lambda: "gpu.unresponsive" in cluster.reasons().get("n1", ""))
    finding = cluster.rollcall("node", "n1").finding("gpu.unresponsive")
    assert f"GPU 3 ({gpus.pci(3)}, {gpus.uuid(3)}): nvmlDeviceGetTemperature" in finding["summary"]
    stuck = helpers(cluster, "n1")
    assert len(stuck) == 1

    cluster.kill("n1")
    cluster.restart("n1")
    assert [check_on("n1")["gpu-driver"] for _ in range(2)] == ["fail", "fail"]
    assert helpers(cluster, "n1") == stuck

    gpus.reset()
    wait_for(cluster.drained, set())
    assert stuck[0] not in helpers(cluster, "n1")

    cluster.remove_gpus()
    wait_for(lambda: helpers(cluster, "n1"), [])


@pytest.mark.thorough
def test_a_driver_that_hangs_under_a_job_drains_its_node_and_holds_up_nothing(boot):
    cluster = boot(nodes=2, module_size=0, probe_timeout="1s", heartbeat=SLOW_HEARTBEAT)
    gpus = cluster.gpus("n1", count=8)
    job = cluster.start_job("srun", "-w", "n1", "sh", "-c",
                            "echo ready >&2; until [ -e go ]; do sleep 0.05; done").expect("ready")
    gpus.set(3, hang="nvmlDeviceGetTemperature")
    wait_for(lambda: "gpu.unresponsive" in cluster.reasons().get("n1", ""))
    (cluster.folder / "go").touch()
    job.finish().ok()
