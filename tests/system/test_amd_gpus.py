"""AMD GPUs, as a fixture tree in a node's sysfs."""
from harness import wait_for

PCI = "0000:1b:00.0"
DEVICE = f"/var/tmp/root/sys/bus/pci/devices/{PCI}"
DRIVER = "/var/tmp/root/sys/bus/pci/drivers/amdgpu"


def test_an_amd_gpu_that_hangs_drains_its_node_until_it_answers(cluster):
    cluster.on("n1", f"mkdir -p {DEVICE}/driver {DRIVER} && cd {DEVICE} && echo 0x1002 >vendor && "
                     "echo 0x120000 >class && echo 5fd4a1b2c3d4e5f0 >unique_id && mkfifo config && "
                     f"touch {DRIVER}/{PCI}")
    try:
        wait_for(cluster.drained, {"n1"}, within=90)
        reason = cluster.reasons()["n1"]
        assert "gpu.unresponsive" in reason and f"GPU 0 ({PCI}, GPU-5fd4a1b2c3d4e5f0)" in reason
        cluster.on("n1", f"rm {DEVICE}/config")
        wait_for(cluster.drained, set())
        wait_for(lambda: cluster.check("n1", "gpu"), "ok")
    finally:
        # The daemon forgets a GPU that another driver has taken.
        cluster.on("n1", f"rm -r {DRIVER}")
        wait_for(lambda: cluster.check("n1", "gpu"), "skipped")
        cluster.on("n1", f"rm -r {DEVICE}")
