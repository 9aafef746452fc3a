"""rollcall stacks: where every rank is, without harm to any."""
import json
import shutil
from contextlib import contextmanager

import pytest

from harness import OTHER_USER, USER, on_rank, wait_for


@contextmanager
def running(cluster, *command, says):
    job = cluster.start_job(*command)
    try:
        job.expect(says)
        yield cluster.last_job()
    finally:
        ended = cluster.cancel(job)
    assert "interrupted" not in ended.err


def ranks_in(answer):
    """The ranks of each function, of those that appear once."""
    runs = json.loads(answer.out).get("runs", [])
    return {frame["function"]: frame["ranks"] for run in runs for frame in run["frames"]}


def stacks_with(cluster, job, wanted):
    """Asks until these functions have these ranks."""
    answers = []

    def look():
        answers.append(cluster.rollcall("stacks", job, user=USER))
        seen = ranks_in(answers[-1])
        return wanted.items() <= seen.items() or seen
    wait_for(look, True)
    return answers[-1].ok()


@pytest.mark.parametrize("launch", [
    "srun --mpi=pmix -w n[1-2] -N2 -n4 ./shapes-openmpi",
    "srun --mpi=pmi2 -w n[1-2] -N2 -n4 timeout 60 ./shapes-mpich",
    "salloc -w n[1-2] -N2 -n4 mpiexec.openmpi ./shapes-openmpi",
    "salloc -w n[1-2] -N2 -n4 mpiexec.mpich ./shapes-mpich"])
def test_the_rank_in_another_call_has_its_own_branch(cluster, launch):
    with running(cluster, *launch.split(), "mismatch", says="begun") as job:
        answer = stacks_with(cluster, job, {"MPI_Barrier": "2", "MPI_Allreduce": "0-1,3"})
    run, = answer["runs"]
    top = run["frames"][0]
    assert (run["ranks"], run["nodes"], answer["silent"]) == ("0-3", "n[1-2]", "")
    assert (top["function"], top["ranks"]) == ("main", "0-3") and top["file"].endswith("shapes.c")
    assert [(odd["ranks"], odd["nodes"]) for odd in answer["odd_stacks"]] == [("2", "n2")]


def test_python_ranks_show_their_lines_above_the_mpi_call(cluster):
    srun = "srun --mpi=pmix -w n[1-2] -N2 -n4 ./mismatch.py".split()
    with running(cluster, *srun, says="begun") as job:
        def shown():
            out = cluster.run("rollcall", "stacks", job, user=USER).out
            return ("  3 ranks: 0-1,3\n    <module> at mismatch.py:15\n" in out and
                    "  rank 2\n    <module> at mismatch.py:13\n" in out and
                    "MPI_Allreduce\n" in out and "MPI_Barrier\n" in out and "_PyEval" not in out
                    ) or out
        wait_for(shown, True)


def test_an_mpirun_that_spans_two_steps_is_one_tree(cluster):
    job = cluster.run("sbatch", "--parsable", "-N2", "-n4", "--time=1", "--output=/dev/null",
                      "--wrap=mpiexec.openmpi ./mismatch-cxx-openmpi", user=USER).ok().out.strip()
    try:
        answer = stacks_with(cluster, job,
                             {"MPI_Barrier": "2", "solver::World::sum(int) const": "0-1,3"})
    finally:
        cluster.run("scancel", job).ok()
    assert [run["steps"] for run in answer["runs"]] == [[f"{job}.0", f"{job}.batch"]]


def test_a_stopped_rank_stays_stopped_and_the_others_run_on(cluster):
    def states():
        return sorted(line[0] for line in cluster.on("n1", "ps -o state= -C threads").split())
    task = "export OMP_NUM_THREADS=1; exec ./threads"
    with running(cluster, "srun", "-w", "n1", "-n2", "sh", "-c", task, says="busy\n" * 2) as job:
        cluster.on("n1", "kill -STOP $(pgrep --newest --exact threads)")
        wait_for(states, ["R", "T"])
        wait_for(lambda: cluster.steps(job))
        seen = ranks_in(cluster.rollcall("stacks", job).ok())
        assert seen["(stopped)"] in ("0", "1") and "main" in seen
        wait_for(states, ["R", "T"])
        cluster.on("n1", "kill -CONT $(pgrep --exact threads)")


def test_a_blocked_rank_is_read_untouched_even_if_its_program_is_gone(cluster):
    shutil.copy(cluster.folder / "waits", cluster.folder / "waits-gone")
    with running(cluster, "srun", "-N2", "sh", "-c", "./waits-gone; true",
                 says="waiting\n" * 2) as job:
        (cluster.folder / "waits-gone").unlink()
        stacks_with(cluster, job, {"main": "0-1", "wait_for_events": "0-1", "epoll_wait": "0-1"})
        shown = cluster.run("rollcall", "stacks", job, user=USER).ok().out
    assert "  2 ranks: 0-1\n    main at waits.c:17\n    wait_for_events at waits.c:11\n" in shown
    assert "(waiting in the kernel" in shown


def test_a_rank_in_state_d_shows_where_the_kernel_waits(cluster):
    # A second lookup of one name waits for the first, and no signal can end that.
    cluster.on("n1", "mkdir -p /var/tmp/stall; ./stall /var/tmp/stall >/dev/null 2>&1 </dev/null &"
                     "echo $! >/var/tmp/stall.pid")
    try:
        wait_for(lambda: "stall" in cluster.on("n1", "cat /proc/mounts"))
        task = "echo reading >&2; exec cat /var/tmp/stall/file"
        with running(cluster, "srun", "-w", "n1", "-n2", "sh", "-c", task,
                     says="reading\n" * 2) as job:
            try:
                wait_for(lambda: "D" in cluster.on("n1", "ps -o state= -C cat || true"))
                wait_for(lambda: cluster.steps(job))
                answer = cluster.rollcall("stacks", job).ok()
            finally:
                cluster.on("n1", "kill $(cat /var/tmp/stall.pid)")
    finally:
        cluster.on("n1", "umount --lazy /var/tmp/stall || true")
    assert "(state D in the kernel" in answer.out and '"libc.so.6"' in answer.out
    assert (answer["runs"][0]["ranks"], answer["troubles"]) == ("0-1", [])


def test_only_the_owner_and_admins_may_ask_and_only_while_it_runs(cluster):
    with running(cluster, "srun", "./waits", says="waiting") as job:
        stacks_with(cluster, job, {"main": "0"})
        refused = cluster.rollcall("stacks", job, user=OTHER_USER)
        assert refused.status == 2 and "only its owner" in refused.err and "main" not in refused.out
        assert "_start" in ranks_in(cluster.rollcall("stacks", "--full", job).ok())
    wait_for(lambda: "has no rank now" in cluster.rollcall("stacks", job).err)


def test_why_names_the_rank_whose_stack_differs(cluster):
    srun = "srun -w n[1-3] -N3 env OMP_NUM_THREADS=1".split()
    task = on_rank(2, "exec ./waits", "exec ./threads")
    with running(cluster, *srun, *task, says="waiting") as job:
        wait_for(lambda: cluster.steps(job))
        wait_for(lambda: [odd["ranks"] for odd in cluster.rollcall("why", job)["odd_stacks"]],
                 ["2"])
        wait_for(lambda: f"rank 2 of step {job}.0, on n3"
                 in cluster.run("rollcall", "why", job).out)


@pytest.mark.thorough
def test_a_node_that_does_not_answer_is_named(boot):
    cluster = boot(nodes=2, module_size=2)
    with running(cluster, "srun", "-N2", "./waits", says="waiting\n" * 2) as job:
        stacks_with(cluster, job, {"main": "0-1"})
        cluster.kill("n2")
        answer = cluster.rollcall("stacks", job).ok()
    assert (ranks_in(answer)["main"], answer["silent"]) == ("0", "n2")
