"""AMD GPUs, as a fixture tree in a node's sysfs."""
import pytest

from harness import SLOW_HEARTBEAT, wait_for

PCI = "0000:1b:00.0"
DEVICE = f"/var/tmp/root/sys/bus/pci/devices/{PCI}"
DRIVER = "/var/tmp/root/sys/bus/pci/drivers/amdgpu"


@pytest.mark.thorough
def test_an_amd_gpu_that_hangs_drains_its_node_until_it_answers(boot):
    cluster = boot(nodes=2, module_size=0, heartbeat=SLOW_HEARTBEAT)
    cluster.on("n1", f"mkdir -p {DEVICE}/driver {DRIVER} && cd {DEVICE} && echo 0x1002 >vendor && "
                     "echo 0x120000 >class && echo 5fd4a1b2c3d4e5f0 >unique_id && mkfifo config && "
                     f"touch {DRIVER}/{PCI}")
    wait_for(cluster.drained, {"n1"}, within=90)
    reason = cluster.reasons()["n1"]
    assert "gpu.unresponsive" in reason and f"GPU 0 ({PCI}, GPU-5fd4a1b2c3d4e5f0)" in reason
    cluster.on("n1", f"rm {DEVICE}/config")
    wait_for(cluster.drained, set())
    wait_for(lambda: cluster.check("n1", "gpu"), "ok")
    # The daemon forgets a GPU that another driver has taken.
    cluster.on("n1", f"rm -r {DRIVER}")
    wait_for(lambda: cluster.check("n1", "gpu"), "skipped")
