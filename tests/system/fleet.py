"""A sandbox whose Slurm also has thousands of nodes that tests/bench/fleet.c speaks for."""
import json
import os
import re
from pathlib import Path

from harness import CHECKOUT, CONFIG, DEADLINE, wait_for

DATABASE = "/var/tmp/rollcall/hub.db"
PROGRAM = Path(os.environ.get("ROLLCALL_BUILD", CHECKOUT / "build")).resolve() / "tests/bench/fleet"
MODULE_SIZE = 32


def query(cluster, sql, within=DEADLINE):
    shell = cluster.start("sqlite3", "-bail", "-cmd", ".timeout 9000", DATABASE)
    return shell.finish(sql, within).ok().out.strip()


def take_samples(cluster):
    """Real events of n1, with this machine's CPU in place of the made-up one."""
    samples = {}
    for name, program in (("well", "./sum-openmpi"), ("failed", "./solver")):
        cluster.srun("-w", "n1", "--partition=real", "--mpi=pmix", program)
        samples[name] = json.loads(wait_for(lambda: query(
            cluster, "SELECT body FROM part JOIN step ON key = step"
                     f" WHERE job = {cluster.last_job()} AND body ->> 'ended'")))
    samples["failed"]["told"] = []
    samples["health"] = json.loads(query(cluster, "SELECT health FROM node WHERE name = 'n1'"))
    flags = re.search(r"^(?:flags|Features)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    samples["health"]["cpu_flags"] = flags[1]
    return samples


class Fleet:
    """The nodes f1, f2... in modules of 32, beside real ones in the partition `real`."""

    def __init__(self, stage, size, real=1, **options):
        self.size = size
        self.cluster = cluster = stage.boot(nodes=real, **options, slurm=[
            f"NodeName=f[1-{size}] NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000",
            "SlurmdTimeout=0", f"PartitionName=real Nodes=n[1-{real}]"])
        (cluster.folder / "samples.json").write_text(json.dumps(take_samples(cluster)))
        with CONFIG.open("a") as config:
            for number, first in enumerate(range(1, size + 1, MODULE_SIZE)):
                last = min(first + MODULE_SIZE - 1, size)
                config.write(f"module b{number} {{ nodes = f[{first}-{last}] }}\n")
        self.process = cluster.start(PROGRAM, "samples.json", self.size).child

    def send(self, command="count"):
        self.process.stdin.write(command + "\n")
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        assert answer, self.process.stderr.read()
        return json.loads(answer)

    def has_settled(self):
        counters = self.send()
        return (counters["answered"], counters["unacknowledged"]) == (self.size, 0)

    def __enter__(self):
        wait_for(self.has_settled, within=180)
        return self

    def __exit__(self, *_):
        self.process.communicate("")
