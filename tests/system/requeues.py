"""Batch jobs that a node's fault ends, for the tests and the benchmark of --rollcall-requeue."""
import re

from harness import USER, wait_for

# Slurm delays a restart by cred_expire and one second. It takes no less than 5.
SLURM_DELAY = 6
QUICK_RESTARTS = ["AuthInfo=cred_expire=5",
                  "SchedulerParameters=bf_interval=1,batch_sched_delay=0,sched_interval=1"]
FATAL_LINE = "NVRM: Xid (PCI:0000:44:00): 79, GPU has fallen off the bus"
# The task of run N waits for the file JOB.N, and exits with the status in it.
TASK = """run=$1.${SLURM_RESTART_COUNT:-0}
echo "out $run"; echo "err $run" >&2
echo $SLURMD_NODENAME >$run.new; mv $run.new $run.node
until [ -s $run ]; do sleep 0.05; done
exit $(cat $run)
"""


class Job:
    """A job whose runs each wait until the test ends them."""

    def __init__(self, cluster, name, *options, script="srun {task}", env=None):
        self.cluster, self.name = cluster, name
        (cluster.folder / f"{name}.sh").write_text(TASK)
        task = f"sh {name}.sh {name}$SLURM_ARRAY_TASK_ID"
        self.id = cluster.run("sbatch", "--parsable", "--exclusive", f"--output={name}.out",
                              f"--wrap={script.format(task=task)}", *options,
                              user=USER, env=env).ok().out.strip()

    def read(self, suffix="out"):
        path = self.cluster.folder / f"{self.name}.{suffix}"
        return path.read_text() if path.exists() else ""

    def node(self, run=0):
        """Waits for the run to start."""
        return wait_for(lambda: self.read(f"{run}.node"), within=60).strip()

    def end(self, status, run=0):
        (self.cluster.folder / f"{self.name}.{run}").write_text(f"{status}\n")

    def break_node(self, run=0):
        line = f"3,{run + 1},{run + 1}000000,-;{FATAL_LINE}"
        self.cluster.on(self.node(run), f"echo '{line}' >>/var/tmp/root/dev/kmsg")

    def crash_by_node(self, run=0):
        self.break_node(run)
        self.end(1, run)

    def state(self):
        """Its state in Slurm, and how often it has been restarted."""
        shown = self.cluster.run("scontrol", "show", "job", self.id).ok().out
        return re.search(r"JobState=(\w+)", shown)[1], int(re.search(r"Restarts=(\d+)", shown)[1])

    def ends_as(self, state, restarts):
        __tracebackhide__ = True
        wait_for(self.state, (state, restarts), within=60)
        return self.read()
