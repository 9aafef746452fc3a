"""Measures Rollcall against its targets. To add a benchmark, write a file here with a function
`measure(stage, quick)` that yields its figures, and add a row to BENCHMARKS."""
import argparse
import json
import signal
import subprocess
import sys
from typing import Callable, Iterable, NamedTuple

import binding
import check_pass
import fault_to_drain
import footprint
import gloo_watch
import gpu
import hang_analysis
import hang_detection
import hub_deadlock
import hub_load
import hub_year
import lammps
import launch
import launch_calls
import nccl_hang
import nccl_plugin
import python_stacks
import requeue
import slurm_load
import stacks
import stragglers
import suspects
import tracker
from figure import Figure
from harness import Stage, open_stage, sandbox_is_up


class Benchmark(NamedTuple):
    name: str
    measure: Callable[[Stage, bool], Iterable[Figure]]
    about: str


BENCHMARKS = [
    Benchmark("launch", launch.measure, "srun's time with the plugin, against without"),
    Benchmark("launch-calls", launch_calls.measure, "filesystem calls that a launch adds"),
    Benchmark("binding", binding.measure, "CPU time to judge a node with 512 ranks"),
    Benchmark("tracker", tracker.measure, "what the tracker adds to a point-to-point call"),
    Benchmark("lammps", lammps.measure, "LAMMPS with the tracker, against without"),
    Benchmark("nccl-plugin", nccl_plugin.measure, "the NCCL tracker's time for a collective"),
    Benchmark("nccl-hang", nccl_hang.measure, "from an NCCL hang to its proof in the job's output"),
    Benchmark("hang-analysis", hang_analysis.measure, "judging a million simulated ranks"),
    Benchmark("hang-detection", hang_detection.measure, "random MPI programs, right and broken"),
    Benchmark("gloo-watch", gloo_watch.measure, "CPU to watch a healthy PyTorch training"),
    Benchmark("fault-to-drain", fault_to_drain.measure, "from a fault to Slurm's drain"),
    Benchmark("requeue", requeue.measure, "from a job's crash by a node's fault to its new start"),
    Benchmark("gpu", gpu.measure, "CPU to watch 8 GPUs, and from their faults to a drain"),
    Benchmark("hub-load", hub_load.measure, "the hub under 10,000 simulated nodes"),
    Benchmark("hub-deadlock", hub_deadlock.measure, "a job on 10,000 nodes that waits or hangs"),
    Benchmark("hub-year", hub_year.measure, "questions to a database that holds a year"),
    Benchmark("slurm-load", slurm_load.measure, "the bytes that an idle hub asks of slurmctld"),
    Benchmark("check-pass", check_pass.measure, "CPU for a pass, against NHC and node_exporter"),
    Benchmark("footprint", footprint.measure, "the daemon's memory, idle CPU and wake-ups"),
    Benchmark("suspects", suspects.measure, "finding the bad nodes of simulated months"),
    Benchmark("stragglers", stragglers.measure, "finding the slow ranks of simulated jobs"),
    Benchmark("stacks", stacks.measure, "rollcall stacks, against eu-stack on each rank"),
    Benchmark("python-stacks", python_stacks.measure, "the same for Python, against py-spy dump"),
]

# --quick has five minutes, so it runs these only if they are named.
SLOW = {"launch-calls", "lammps", "hang-detection", "hub-deadlock", "hub-year", "slurm-load"}


def listing(benchmarks: list[Benchmark]) -> str:
    return "\n".join(f"  {row.name:18}{row.about}" for row in benchmarks)


def read_options() -> tuple[argparse.Namespace, list[Benchmark]]:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Measures Rollcall against its targets, in the sandbox, as root.",
        epilog=f"benchmarks:\n{listing(BENCHMARKS)}\n\n"
               "The status is 0 if all could be measured, whether or not they met their targets.\n"
               "Example:\n  sudo scripts/bench --quick --json launch")
    parser.add_argument("names", nargs="*", metavar="NAME", help="a benchmark (default: all)")
    parser.add_argument("--quick", action="store_true", help="fewer repeats, and rougher figures")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--list", action="store_true", help="say what would run, and stop")
    options = parser.parse_intermixed_args()
    known = [row.name for row in BENCHMARKS]
    for name in options.names:
        if name not in known:
            parser.error(f'there is no benchmark "{name}"; choose from {", ".join(known)}')
    chosen = options.names or set(known) - (SLOW if options.quick else set())
    return options, [row for row in BENCHMARKS if row.name in chosen]


def run(benchmarks: list[Benchmark], quick: bool, as_json: bool) -> int:
    figures: list[Figure] = []
    status = 0
    with open_stage() as stage:
        for benchmark in benchmarks:
            try:
                for figure in benchmark.measure(stage, quick):
                    figures.append(figure)
                    print(figure, file=sys.stderr if as_json else sys.stdout, flush=True)
            except (AssertionError, subprocess.SubprocessError) as error:
                print(f"bench: {benchmark.name} could not be measured: {error}", file=sys.stderr)
                status = 1
    if as_json:
        print(json.dumps({"benchmarks": [figure.as_json() for figure in figures]}, indent=2))
    return status


def main() -> int:
    options, benchmarks = read_options()
    if options.list:
        print(listing(benchmarks))
        return 0
    if sandbox_is_up():
        sys.exit("bench: a sandbox is already up; end it first with: scripts/sandbox down")
    # An exit unwinds the stage, which takes the sandbox down.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    return run(benchmarks, options.quick, options.json)


if __name__ == "__main__":
    sys.exit(main())
