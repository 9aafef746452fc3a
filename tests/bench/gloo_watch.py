"""What it costs a node to watch a healthy training on Gloo."""
import time
from typing import Iterator

from figure import Figure
from harness import Cluster, Process, Stage
from meters import CpuMeter, daemon_on
from pytorch import DEBIAN, install

RANKS = 4


def count_stops(cluster: Cluster, job: str, seconds: int) -> int:
    """The calls with which rollcalld or its children could stop a rank, while a user watches."""
    trace = cluster.folder / "stops"
    tracer = Process("timeout", seconds, "strace", "-f", "-o", trace, "-e",
                     "trace=ptrace,kill,tgkill,pidfd_send_signal,execve",
                     *(f"--attach={pid}" for pid in daemon_on("n1"))).expect("attached")
    while tracer.child.poll() is None:
        cluster.rollcall("watch", "--once", job).ok()
    tracer.finish()
    calls = trace.read_text()
    assert "rollcall-stacks" in calls, "no Python frames were read"
    return calls.count("ptrace(") + calls.count("SIGSTOP")


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    seconds = 15 if quick else 45
    cluster = stage.boot(nodes=1, quick=False)
    job = DEBIAN.submit(cluster, "standalone", install(cluster, "gloo_shapes.py"), "steady", 0,
                        per_node=RANKS).expect("training")
    meter = CpuMeter(daemon_on("n1"))
    time.sleep(seconds)
    used = meter.stop()
    stops = count_stops(cluster, job.id, 5)
    assert set(job.log.shown) <= {"binding.oversubscribed"}, job  # on a small machine
    stage.clear()
    yield Figure("gloo-watch", used / seconds / 10, 1, "% of a core",
                 f"all of rollcalld and its children: {used:.0f} ms in {seconds} s, {RANKS} ranks")
    yield Figure("gloo-watch-stops", stops, 0, "calls", "of ptrace or with SIGSTOP")
