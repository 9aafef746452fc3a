"""What watching 8 stand-in GPUs costs, and how soon their faults drain the node."""
import time
from typing import Iterator

from fault_to_drain import CHECK_INTERVAL, SETTINGS, await_phase
from figure import Figure
from harness import Cluster, Stage, wait_for
from meters import CpuMeter, daemon_on, pids_on

SETTLE = 15  # seconds for the binding surveys of a new step


def measure_cpu(name: str, seconds: float) -> Figure:
    """n1 has the GPUs, and n2 has none."""
    meters = [CpuMeter(daemon_on(node) + pids_on(node, "rollcall-nvml")) for node in ("n1", "n2")]
    time.sleep(seconds)
    used, without = (meter.stop() / seconds / 10 for meter in meters)
    return Figure(name, used, 0.1, "% of a core",
                  f"the daemon and its children, over {seconds:.0f} s; {without:.3f} with no GPU")


def time_drain(cluster: Cluster, name: str, node: str, **fault: object) -> Figure:
    """The fault comes just after a reading, which is the worst moment."""
    gpus = cluster.gpus(node)
    await_phase(0, 1)
    time.sleep(0.1)
    began = time.monotonic()
    gpus.set(3, **fault)
    wait_for(lambda: f"node {node} state set to DRAIN" in cluster.slurmctld_log())
    return Figure(name, time.monotonic() - began, 10, "s", "from just after a reading")


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    cluster = stage.boot(nodes=3, module_size=0, **SETTINGS)
    seconds = CHECK_INTERVAL * (4 if quick else 30)
    cluster.gpus("n1")
    yield measure_cpu("gpu-idle", seconds)
    job = cluster.start("timeout", seconds + 60, "srun", "-w", "n1,n2", "sh", "-c",
                        "echo ready >&2; exec sleep infinity").expect("ready")
    time.sleep(SETTLE)
    yield measure_cpu("gpu-busy", seconds)
    cluster.cancel(job)
    yield time_drain(cluster, "gpu-lost-to-drain", "n2", error=15)
    yield time_drain(cluster, "gpu-hang-to-drain", "n3", hang="nvmlDeviceGetTemperature")
