"""Jobs on a node that fails, and GPU readings at the hub. NVML is a stand-in; GRES is real."""
import pytest

from browser import open_browser
from harness import USER, wait_for
from outages import stored

LOST = 15
TOLD = "The machine is at fault, not your program."


class Job:
    """A batch job whose one rank exits with 1 when it is released."""

    def __init__(self, cluster, node, *options):
        self.cluster = cluster
        rank = ("echo ${SLURM_STEP_GPUS:--1} >$SLURM_JOB_ID.up;"
                " until [ -e $SLURM_JOB_ID.go ]; do sleep .1; done; exit 1")
        self.id = cluster.run("sbatch", "--parsable", "-n1", "-t3", "-w", node, "--output=%j.out",
                              *options, f"--wrap=srun sh -c '{rank}'", user=USER).ok().out.strip()

    def await_start(self):
        path = self.cluster.folder / f"{self.id}.up"
        self.gpu = int(wait_for(lambda: path.exists() and path.read_text()))
        return self

    def output(self):
        return (self.cluster.folder / f"{self.id}.out").read_text()

    def crash(self):
        (self.cluster.folder / f"{self.id}.go").touch()
        wait_for(lambda: self.cluster.steps(self.id).get(f"{self.id}.0"), "failed")

    def blame(self):
        return self.cluster.rollcall("why", self.id, user=USER).finding("crash.exit")["blame"]


def readings(cluster, node):
    return cluster.rollcall("node", "--check", node)["readings"]


def test_a_lost_gpu_drains_its_node_and_the_jobs_there_are_told(boot):
    cluster = boot(nodes=4, module_size=0, hold="1h", slurm=["GresTypes=gpu"])
    gpus = {node: cluster.gpus(node, count=4) for node in ("n1", "n2")}
    holder = Job(cluster, "n1", "--gres=gpu:1").await_start()
    neighbour, early = Job(cluster, "n1"), Job(cluster, "n2", "--gres=gpu:1")
    for node in gpus:
        wait_for(lambda: readings(cluster, node).get("gpu_count"), 4)
    neighbour.await_start()

    gpus["n1"].set(holder.gpu, error=LOST)
    assert wait_for(cluster.reasons)["n1"].startswith(f"rollcall: gpu.lost: GPU {holder.gpu} ")
    wait_for(lambda: TOLD in holder.output() and TOLD in neighbour.output())
    assert gpus["n1"].uuid(holder.gpu) in holder.output()
    assert "does not hold" in neighbour.output() and "does not hold" not in holder.output()
    holder.crash()
    neighbour.crash()
    assert (holder.blame(), neighbour.blame()) == ("node", "job")
    assert holder.output().count(TOLD) == neighbour.output().count(TOLD) == 1

    # In a dry run, and with a fault that is confirmed only after the crash.
    cluster.configure(drain="dry-run")
    early.await_start().crash()
    gpus["n2"].set(early.gpu, error=LOST)
    wait_for(early.blame, "node")
    wait_for(lambda: stored(cluster, "SELECT job, node, code, affected FROM hit ORDER BY job"),
             [(int(holder.id), "n1", "gpu.lost", 1), (int(neighbour.id), "n1", "gpu.lost", 0),
              (int(early.id), "n2", "gpu.lost", 1)])
    assert cluster.srun("-wn2", "--gres=gpu:4", "sleep", "1").shown == ["launch.gpu"]
    assert cluster.srun("-wn2", "true").lines == []


@pytest.mark.thorough
def test_each_task_of_an_array_is_told_of_any_fault_with_draining_off(boot):
    cluster = boot(nodes=4, module_size=0, drain="off")
    cluster.run("sbatch", "--array=1-2", "-t3", "-wn1", "--output=%a.out",
                "--wrap=touch $SLURM_ARRAY_TASK_ID.up; sleep 100", user=USER).ok()
    wait_for(lambda: len(list(cluster.folder.glob("*.up"))), 2)
    cluster.on("n1", "echo '3,9,9,-;NVRM: Xid (PCI:0000:44:00): 79, GPU has fallen off the bus'"
                     " >>/var/tmp/root/dev/kmsg")
    wait_for(lambda: [(cluster.folder / f"{task}.out").read_text().count(TOLD) for task in (1, 2)],
             [1, 1])


def test_gpu_readings_reach_node_trends_metrics_and_the_comparison_of_peers(boot):
    cluster = boot(nodes=4)
    gpus = {f"n{number}": cluster.gpus(f"n{number}", count=16) for number in range(1, 5)}
    gpus["n2"].set(11, temperature_celsius=71, power_limit_milliwatts=400000)
    for node in gpus:
        wait_for(lambda: readings(cluster, node).get("gpu_count"), 16)
    wait_for(lambda: readings(cluster, "n2")["gpu11/gpu_temperature_celsius"], 71)
    assert readings(cluster, "n2")["gpu_max_temperature_celsius"] == 71
    odd = wait_for(lambda: cluster.rollcall("status")["findings"])
    assert [(each["subject"], each["nodes"]) for each in odd] == [("gpu-power-limit", "n2")]
    table = [line.split() for line in cluster.run("rollcall", "node", "n2").out.splitlines()]
    assert ["GPU", *map(str, range(8, 16))] in table
    wait_for(lambda: {"rollcall_gpus 64", "rollcall_gpu_max_temperature_celsius 71"} <= set(
        cluster.run("curl", "-s", "http://head:7411/metrics").out.splitlines()))


@pytest.mark.thorough
def test_the_nodes_page_has_a_column_for_each_gpu(boot):
    cluster = boot(nodes=2)
    cluster.gpus("n1", count=8).set(5, temperature_celsius=71)
    with open_browser(cluster, cluster.folder) as page:
        page.open("n1")
        page.see("71 °C", "td")
        assert page.complaints() == []
