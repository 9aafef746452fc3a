"""The verdicts on NVIDIA GPUs, through the stand-in NVML."""
import os
import subprocess
from pathlib import Path

import pytest

from gpus import Gpus
from harness import CHECKOUT, call, wait_for

ROLLCALL = Path(os.environ.get("ROLLCALL_BUILD", CHECKOUT / "build")) / "cli/rollcall"
GIB = 1 << 30
COUNT = 4


class Machine(Gpus):
    """A folder with four healthy GPUs, which `rollcall check` reads with no sandbox."""

    def __init__(self, root, library):
        (root / "nvml").write_text(f"count {COUNT}\nnode 1\n")
        super().__init__("n1", root)
        self.library = library
        driver = root / "sys/bus/pci/drivers/nvidia"
        driver.mkdir(parents=True)
        for index in range(COUNT):
            device = self.device(index)
            device.mkdir(parents=True)
            (device / "vendor").write_text("0x10de\n")
            (device / "class").write_text("0x030200\n")
            (device / "driver").symlink_to(driver)
            (driver / device.name).symlink_to(device)
        (root / "rollcall.conf").write_text(f"hub = head\nroot = {root}\nsocket = {root}/socket\n")

    def findings(self):
        result = call(ROLLCALL, "check", "--json", env={
            "ROLLCALL_CONF": str(self.root / "rollcall.conf"), "NVML_STAND_IN": str(self.file),
            "LD_LIBRARY_PATH": str(self.library)})
        self.readings = result["readings"]
        return [finding for finding in result["findings"]
                if finding["code"].startswith("gpu.") or finding["code"] == "hardware.gpu"]

    def verdict(self):
        return [(finding["severity"], finding["code"], finding["evidence"].get("repair"))
                for finding in self.findings()]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvml")
    call("gcc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1",
         CHECKOUT / "tests/programs/nvml/stand_in.c").ok()
    return folder


@pytest.fixture
def machine(tmp_path_factory, library):
    return Machine(tmp_path_factory.mktemp("gpus"), library)


@pytest.mark.parametrize("values, expected", [
    ({"error": 15}, ("fail", "gpu.lost", "reboot")),
    ({"error": 16}, ("fail", "gpu.needs-reset", "reset")),
    ({"recovery": 1}, ("fail", "gpu.needs-reset", "reset")),
    ({"recovery": 2}, ("fail", "gpu.needs-reset", "reboot")),
    ({"recovery": 3}, ("warn", "gpu.needs-reset", None)),
    ({"ecc_uncorrected": 1}, ("fail", "gpu.ecc", "reset")),
    ({"remap_pending": 1}, ("fail", "gpu.remap", "reset")),
    ({"remap_failed": 1}, ("fail", "gpu.remap", "replace")),
    ({"clock_reasons": 0x48}, ("warn", "gpu.slowdown", None)),
    ({"links_up": 0x1ffff}, ("fail", "gpu.nvlink", "reset")),
    ({"pcie_width": 8}, ("warn", "gpu.pcie", "reboot")),
    ({"fabric_state": 1}, ("fail", "gpu.fabric", None)),
    ({"fabric_status": 999}, ("fail", "gpu.fabric", "reset")),
], ids=str)
def test_a_fault_names_its_gpu_and_its_repair(machine, values, expected):
    machine.set(2, **values)
    finding, = machine.findings()
    evidence = finding["evidence"]
    assert (finding["severity"], finding["code"], evidence.get("repair")) == expected
    assert (evidence["gpu"], evidence["pci"]) == (2, machine.pci(2))
    assert finding["summary"].startswith(f"GPU 2 ({machine.pci(2)}")
    if "error" not in values:  # only the daemon remembers the UUID of a GPU that does not answer
        assert evidence["uuid"] == machine.uuid(2)


@pytest.mark.parametrize("values", [
    {"clock_reasons": 4, "utilization_percent": 100, "power_milliwatts": 700000},
    {"ecc_corrected": 90000, "remapped_uncorrected": 2, "pcie_replays": 9000},
    {"pcie_width": 8, "pcie_max_width": 8, "pcie_generation": 1},
    {"name": "NVIDIA A100 80GB PCIe", "links_up": 0, "fabric_state": 0},
    {"mig": 1, "links_up": 0, "remapped_corrected": None, "memory_used_bytes": 9 * GIB},
    {"processes": f"1:{9 * GIB}", "memory_used_bytes": 9 * GIB},
], ids=str)
def test_a_healthy_look_alike_is_no_fault(machine, values):
    machine.set(2, **values)
    assert machine.findings() == []
    assert machine.readings["gpu2/gpu_temperature_celsius"] == 31


def test_a_driver_is_needed_only_for_gpus_that_are_not_passed_through(machine):
    machine.set_driver(init_error=18)
    assert machine.verdict() == [("fail", "gpu.driver", "reboot")]
    machine.set_driver(init_error=9)
    assert machine.verdict() == [("fail", "gpu.driver", None)]

    uptime = machine.root / "proc/uptime"
    uptime.parent.mkdir()
    uptime.write_text("30.0 1.0\n")
    assert machine.verdict() == []
    uptime.unlink()

    for index in range(COUNT):
        (machine.device(index) / "driver").unlink()
        (machine.device(index) / "driver").symlink_to("../../drivers/vfio-pci")
    assert machine.verdict() == []


def test_an_applications_xid_is_no_fault_and_a_fatal_one_follows_the_gpus_finding(machine):
    log = machine.root / "dev/kmsg"
    log.parent.mkdir()
    log.write_text("4,1,1000,-;NVRM: Xid (PCI:0000:1a:00): 31, pid=5, name=a, MMU Fault\n")
    assert machine.verdict() == []
    log.write_text("4,2,2000,-;NVRM: Xid (PCI:0000:1a:00): 79, GPU has fallen off the bus.\n")
    machine.set(2, error=15)
    assert machine.verdict() == [("fail", "gpu.lost", "reboot"), ("fail", "hardware.gpu", None)]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start another user's process")
def test_a_process_that_a_job_left_on_a_gpu_only_warns(machine):
    left = subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=54321, cwd="/",
                            env={"SLURM_JOB_ID": "999999", "SLURMD_NODENAME": "n1"})
    with left:
        machine.set(2, processes=f"{left.pid}:{9 * GIB}", memory_used_bytes=9 * GIB)
        wait_for(machine.verdict, [("warn", "gpu.leftover", None)])
        assert machine.findings()[0]["evidence"]["uid"] == 54321


@pytest.mark.thorough
def test_a_node_returns_when_its_gpu_is_repaired(boot):
    cluster = boot(nodes=4, drain_limit="100%", drain_rate="100%")
    first, second, busy = (cluster.gpus(node, COUNT) for node in ("n1", "n2", "n3"))
    busy.set_driver(clock_reasons=4, utilization_percent=100)
    first.set(2, remap_pending=1)
    second.set(1, links_up=0x1ffff)
    wait_for(cluster.drained, {"n1", "n2"})
    assert cluster.reasons()["n1"].startswith(
        f"rollcall: gpu.remap: GPU 2 ({first.pci(2)}, {first.uuid(2)}) has faulty memory")

    first.reset()
    wait_for(cluster.drained, {"n2"})
    second.reset()
    wait_for(cluster.drained, set())
