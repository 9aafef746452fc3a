"""Heterogeneous jobs, --multi-prog, arrays and requeued jobs."""
import pytest

from batch import Batch
from harness import SLOW_HEARTBEAT, USER, wait_for

SEGFAULT = "sh -c 'kill -SEGV $$'"
# Only the backfill scheduler starts a heterogeneous job.
BACKFILL = "SchedulerParameters=bf_interval=1,batch_sched_delay=0,sched_interval=1"


def heterogeneous(cluster, script, *options, second=("-N1", "-n2")):
    return Batch(cluster, script, size=("-N1", "-n2", *options, ":", *second))


def why(cluster, name):
    return cluster.rollcall("why", name, user=USER)


@pytest.mark.thorough
def test_a_heterogeneous_job_has_all_its_steps_under_each_of_its_names(boot):
    cluster = boot(nodes=2, slurm=[BACKFILL], heartbeat=SLOW_HEARTBEAT)
    job = heterogeneous(cluster, f"srun true : ./gone; srun --het-group=1 {SEGFAULT}; "
                                 "srun --mpi=pmi2 ./sum-mpich : ./sum-mpich; "
                                 "srun --het-group=1 true; echo finished").expect("finished")
    assert job.log.shown == ["launch.not-found", "crash.signal"], job
    assert job.log.lines[0].endswith("./gone does not exist on n2 [launch.not-found]"), job
    wait_for(lambda: cluster.steps(1), {"1.batch": "completed", "1.0": "failed", "1.1": "failed",
                                        "1.2": "completed", "1.3": "completed"})
    for name in ("1", "1+0", "1+1", "2"):
        assert why(cluster, name).codes == ["launch.not-found", "crash.signal"], name
    for name in ("1.1", "1+1.1", "2.1"):
        assert why(cluster, name).codes == ["crash.signal"], name
    first = why(cluster, "1.0+1")
    assert first["steps"][0]["program"] == "true : ./gone"
    assert first.finding("launch.not-found")["ranks"] == "2-3"


@pytest.mark.thorough
def test_hangs_are_judged_across_components_and_programs(boot):
    cluster = boot(nodes=13, slurm=[BACKFILL], heartbeat=SLOW_HEARTBEAT)
    (cluster.folder / "skip.conf").write_text("0-1 ./shapes-mpich skip\n* ./shapes-mpich skip\n")
    cancel = "--rollcall-hang=cancel"
    hung = [heterogeneous(cluster, f"srun {cancel} --mpi={pmi} ./shapes-{mpi} skip : "
                                   f"./shapes-{mpi} skip; echo went on")
            for mpi, pmi in (("mpich", "pmi2"), ("openmpi", "pmix"))]
    hung.append(heterogeneous(cluster, f"srun {cancel} --het-group=1 --mpi=pmi2 ./shapes-mpich skip"
                                       "; echo went on", second=("-N2", "-n4")))
    hung.append(Batch(cluster, f"srun {cancel} --mpi=pmi2 --multi-prog skip.conf; echo went on"))
    for job in hung:
        assert job.expect("went on").log.shown == ["hang.deadlock"], job
        assert job.culprits("hang.deadlock") == "2", job


@pytest.mark.thorough
def test_a_component_is_not_held_to_anothers_binding(boot):
    cluster = boot(nodes=4, slurm=[BACKFILL], heartbeat=SLOW_HEARTBEAT)
    # Each component is bound as it asked, though Slurm's variables mix their requests.
    fine = heterogeneous(cluster, "srun --cpu-bind=cores true : --cpu-bind=map_cpu:1,0 true; "
                                  "echo finished")
    shared = heterogeneous(cluster, "srun --cpu-bind=cores sleep 60 : --cpu-bind=map_cpu:0,0 "
                                    "env OMP_NUM_THREADS=1 ./threads")
    assert fine.expect("finished").log.lines == [] and fine.ask().codes == [], fine
    assert shared.culprits("binding.shared-core") == "2-3"
    assert "binding.not-as-asked" not in shared.ask("binding").codes


def test_a_node_that_runs_another_program_is_not_said_to_have_the_missing_one(cluster):
    (cluster.folder / "mixed.conf").write_text("0 true\n1 ./gone\n")
    job = cluster.srun("-wn[1-2]", "-n2", "--multi-prog", "mixed.conf")
    assert job.lines[0].endswith("./gone does not exist on n2 [launch.not-found]"), job


@pytest.mark.thorough
def test_an_array_is_told_once_and_why_gives_an_example_of_each_failure(boot):
    cluster = boot(nodes=8, heartbeat=SLOW_HEARTBEAT)
    cluster.run("sbatch", "--array=1-120", "--output=task-%a.out",
                "--wrap=case $SLURM_ARRAY_TASK_ID in 1|7) srun true;; 2) srun ./gone;; "
                f"*) srun {SEGFAULT};; esac", user=USER).ok()
    wait_for(lambda: cluster.run("squeue", "--noheader").ok().out, "", within=180)
    outputs = "".join(path.read_text() for path in cluster.folder.glob("task-*.out"))
    assert (outputs.count("[crash.signal]"), outputs.count("[launch.not-found]")) == (1, 1)

    wait_for(lambda: why(cluster, 1)["array"],
             {"started_count": 120, "troubled_count": 118, "troubled": "2-6,8-120"})
    assert why(cluster, 1).codes == ["launch.not-found", "crash.signal"]
    text = cluster.run("rollcall", "why", 1, user=USER).out
    assert text.startswith("Array 1 has started 120 tasks; 118 had a failure or a warning: 2-6,")
    assert "rollcall: task 1_2: ./gone does not exist" in text
    assert [why(cluster, f"1_{task}").codes for task in (2, 7, 60, 120)] == [
        ["launch.not-found"], [], ["crash.signal"], ["crash.signal"]]


@pytest.mark.thorough
def test_each_run_of_a_requeued_job_has_its_own_verdict(boot):
    cluster = boot(nodes=2, slurm=["AuthInfo=cred_expire=5", BACKFILL], heartbeat=SLOW_HEARTBEAT)
    job = Batch(cluster, f"""if [ -z "$SLURM_RESTART_COUNT" ]
                             then srun --mpi=pmi2 ./shapes-mpich skip
                             else srun --mpi=pmi2 ./sum-mpich; srun -N1 -n1 {SEGFAULT}
                             echo finished; fi""", "--requeue", "--open-mode=append")
    job.expect("[hang.deadlock]")
    cluster.run("scontrol", "requeue", job.id).ok()
    assert job.expect("finished").log.shown == ["hang.deadlock", "crash.signal"], job
    answer = job.ask()
    assert answer.codes == ["hang.deadlock", "crash.signal"], answer
    assert answer["findings"][0]["summary"].startswith("in the first run: ")
    assert answer["findings"][1]["summary"].startswith("in restart 1: ")
    assert answer["findings"][1]["evidence"]["restart"] == 1
