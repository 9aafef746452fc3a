"""How many filesystem calls a launch adds on a node, and whether they grow with its tasks.

strace follows slurmd, all that it starts, and rollcalld. A call counts if it takes a path.
"""
import re
import statistics
from typing import Iterator

from figure import Figure
from harness import SANDBOX, Cluster, Process, Stage, wait_for
from plugin_switch import plugin, see_that_the_switch_works

TASK_COUNTS = (1, 2, 16)
CALL = re.compile(r"\d+ +\w+\(")
NOT_COUNTED = re.compile("|".join([
    # Slurm scans all processes whenever it signals a step. Rollcall opens with other flags.
    r'"/proc(/\d+/(stat|status|cmdline))?", O_RDONLY(?!.*(O_NOCTTY|O_PATH))',
    # The daemon's sample after a step, and its watch on the config, keep their own time.
    r'"(/|/var/tmp/root)"|"(proc|sys|dev)/|/rollcall.conf"',
    r', "", ',  # fstat, which glibc spells with an empty path
    # These go with Slurm's own messages, whose number varies from launch to launch.
    r'"/var/tmp/slurmd"|/munge/socket"|"/etc/(hosts|nsswitch.conf|resolv.conf)"']))
TRACKER_LOAD = re.compile(r'open.*/librollcall-mpi.so", O_RDONLY\|O_CLOEXEC(?!\|)')
DAEMONS = "$(cat /run/slurmd.pid) $(cat /run/rollcalld.pid)"


def are_traced(cluster: Cluster) -> bool:
    states = cluster.on("n1", f"for pid in {DAEMONS}; do cat /proc/$pid/status; done")
    return "TracerPid:\t0\n" not in states


def count_calls(cluster: Cluster, tasks: int, with_plugin: bool) -> tuple[int, int]:
    """All calls, and those of them with which a loader opens the tracker."""
    trace = cluster.folder / "trace"
    with plugin(with_plugin):
        strace = Process(SANDBOX, "on", "n1", "sh", "-c", f"""
            strace -f -qq -y -e trace=%file -o {trace} -p "{DAEMONS}" &
            read -r done; kill $!; wait""", cwd=cluster.folder)
        wait_for(lambda: are_traced(cluster))
        # Two nodes, since a step on one has nothing to compare its program with.
        cluster.srun("-N2", f"-n{2 * tasks}", "--overcommit", "./quit-openmpi").ok()
        wait_for(lambda: cluster.run("squeue", "--noheader").ok().out, "")
        strace.finish("done\n")
    calls = [line for line in trace.read_text(errors="replace").splitlines()
             if CALL.match(line) and not NOT_COUNTED.search(line)]
    return len(calls), sum(bool(TRACKER_LOAD.search(call)) for call in calls)


def count_added(cluster: Cluster, tasks: int) -> int:
    """Leaves out the one call with which each rank's loader must open the tracker."""
    (calls, loads), (bare, _) = (count_calls(cluster, tasks, wanted) for wanted in (True, False))
    assert loads == tasks, f"{tasks} tasks opened the tracker {loads} times"
    return calls - loads - bare


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    # The daemon's periodic checks are no part of a launch.
    cluster = stage.boot(nodes=2, quick=False, check_interval="1h")
    see_that_the_switch_works(cluster)
    added = {tasks: statistics.median(count_added(cluster, tasks) for _ in range(1 if quick else 5))
             for tasks in TASK_COUNTS}

    fewest, most = TASK_COUNTS[0], TASK_COUNTS[-1]
    assert added[fewest] > 0, "strace did not see the plugin load"
    yield Figure("launch-calls", (added[most] - added[fewest]) / (most - fewest), 0.5,
                 "calls for each further task",
                 "besides each loader's open of the tracker, calls added on a node, by its tasks: "
                 + ", ".join(f"{calls} with {tasks}" for tasks, calls in added.items()))
