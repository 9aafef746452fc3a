"""--rollcall-requeue."""
import re

import pytest

from batch import GO, Batch, launch
from harness import OTHER_USER, SLOW_HEARTBEAT, USER, wait_for
from requeues import FATAL_LINE, QUICK_RESTARTS, Job

ON = "--rollcall-requeue"
GPU_LOST = 15


def boot_for_requeues(boot, nodes, slurm=(), **settings):
    """Most nodes must stay healthy, or their common fault would be the site's."""
    return boot(nodes=nodes, module_size=1, slurm=[*QUICK_RESTARTS, *slurm], drain_limit="100%",
                drain_rate="100%", heartbeat=SLOW_HEARTBEAT, **settings)


def requeues(cluster, **options):
    return [action for action in cluster.rollcall("history", **options)["actions"]
            if action["verb"] == "requeue"]


def test_a_job_without_requeue_is_told_why_it_stays_failed(boot):
    cluster = boot_for_requeues(boot, 3)
    job = Job(cluster, "job", ON, "--no-requeue")
    job.crash_by_node()
    assert f"job {job.id} is not requeued: it has --no-requeue" in job.ends_as("FAILED", 0)
    assert not requeues(cluster) and not list(cluster.folder.glob("*.rollcall-*"))


@pytest.mark.thorough
def test_the_sites_default_keeps_output_and_dependents_and_can_be_turned_off(boot):
    cluster = boot_for_requeues(boot, 8, ["PrivateData=jobs"], requeue_partitions="ALL")
    job = Job(cluster, "job", "--error=job.err", script="srun {task}; echo finished")
    opted_out = Job(cluster, "out", env={"ROLLCALL_REQUEUE": "off"})
    own_fault = Job(cluster, "own")
    dependent = Job(cluster, "next", f"--dependency=afterok:{job.id}", "--kill-on-invalid-dep=yes")
    own_fault.node()
    own_fault.end(1)
    job.crash_by_node()
    opted_out.crash_by_node()
    assert job.node(1) != job.node(0)
    assert dependent.state() == ("PENDING", 0)
    job.end(0, run=1)
    assert job.ends_as("COMPLETED", 1) == "out job.0\nfinished\nout job.1\nfinished\n"
    assert re.search(f"err job.0\n.*rollcall: requeueing job {job.id} \\(1 of at most 3\\): "
                     f"it crashed through a fault of {job.node(0)}, .*err job.1\n",
                     job.read("err"), re.DOTALL)
    assert dependent.node() and not list(cluster.folder.glob("*.rollcall-*"))
    assert "requeue" not in opted_out.ends_as("FAILED", 0) + own_fault.ends_as("FAILED", 0)

    [action] = requeues(cluster, user=USER)
    assert (action["nodes"], action["code"]) == (job.node(0), "hardware.gpu")
    assert action["outcome"] == "done"
    assert [(named["job"], named["user"]) for named in action["jobs"]] == [(job.id, USER)]
    assert not requeues(cluster, user=OTHER_USER)


@pytest.mark.thorough
def test_a_job_is_requeued_three_times_across_a_restart_of_the_hub(boot):
    cluster = boot_for_requeues(boot, 4)
    job = Job(cluster, "job", ON, "--open-mode=append", script="{task}")
    for run in range(4):
        node = job.node(run)
        if run == 2:
            cluster.kill("hub")
            cluster.restart("hub")
            wait_for(cluster.unhealthy, {})
        job.crash_by_node(run)
        wait_for(lambda: job.state() != ("RUNNING", run))
        cluster.rollcall("resume", node).ok()
        wait_for(cluster.unhealthy, {})
    output = job.ends_as("FAILED", 3)
    assert re.findall(r"^out job.(\d)", output, re.MULTILINE) == list("0123"), output
    assert "requeued it 3 times" in output and len(requeues(cluster)) == 3


@pytest.mark.thorough
def test_a_late_fault_requeues_one_task_of_an_array_and_all_of_a_heterogeneous_job(boot):
    cluster = boot_for_requeues(boot, 8)
    gpus = {node: cluster.gpus(node, count=1) for node in ("n1", "n2")}
    array = Job(cluster, "task", ON, "--array=1-2", "--output=task%a.out")
    array.name, array.id = "task2", f"{array.id}_2"  # the last task has the array's own id
    array.node()
    mixed = Job(cluster, "mixed", ON, "-N1", ":", "-N1", "--exclusive")
    mixed.crash_by_node()
    array.end(1)
    wait_for(lambda: "failed" in cluster.steps(array.id).values())
    gpus[array.node()].set(0, error=GPU_LOST)
    assert array.node(1) != array.node(0) and mixed.node(1) != mixed.node(0)
    assert f"requeueing job {array.id} " in array.read() and "out mixed.0" in mixed.read()
    array.id = array.id.replace("_2", "_1")
    assert array.state() == ("RUNNING", 0)


@pytest.mark.thorough
def test_a_dry_run_a_cancel_and_a_dead_hub_requeue_nothing(boot):
    cluster = boot_for_requeues(boot, 8, drain="dry-run")
    job, cancelled, unheard = (Job(cluster, name, ON) for name in ("job", "cancelled", "unheard"))
    job.crash_by_node()
    assert "is not requeued: this cluster runs Rollcall as a dry run" in job.ends_as("FAILED", 0)
    assert [action["dry_run"] for action in requeues(cluster)] == [True]

    cluster.configure(drain="on")
    cancelled.break_node()
    wait_for(lambda: cancelled.node() in cluster.drained())
    cluster.run("scancel", cancelled.id).ok()
    assert "requeue" not in cancelled.ends_as("CANCELLED", 0)

    cluster.kill("hub")
    unheard.crash_by_node()
    assert "requeue" not in unheard.ends_as("FAILED", 0)


@pytest.mark.thorough
def test_a_job_that_hangs_on_a_faulty_node_is_requeued_and_a_large_output_is_renamed(boot):
    cluster = boot_for_requeues(boot, 4, stall_after="3s")
    hang = launch("mpich", "srun", "shapes", "asleep", "enough")
    job = Batch(cluster, f"""[ -z "$SLURM_RESTART_COUNT" ] || exec echo "again on $SLURM_NODELIST"
                             truncate --size=300M big.err; {hang} 2>&1""", ON, "--error=big.err")
    node = wait_for(lambda: [finding["nodes"] for finding in job.expect("begun").ask()["findings"]
                             if finding["code"] == "hang.stalled"])[0]
    cluster.on(node, f"echo '3,1,1000000,-;{FATAL_LINE}' >>/var/tmp/root/dev/kmsg")
    again = re.search(r"again on (\S+)", job.expect("again on").log.err)[1]
    assert node not in cluster.run("scontrol", "show", "hostnames", again).ok().out.split()
    assert "begun" in job.log.err
    [kept] = cluster.folder.glob("big.err.until-*")
    assert str(kept) in (cluster.folder / "big.err").read_text()
    with kept.open("rb") as file:
        file.seek(300 << 20)
        assert f"it hung through a fault of {node}".encode() in file.read()


@pytest.mark.parametrize("mpi, rank", [
    ("mpich", 0), *(pytest.param(*case, marks=pytest.mark.thorough)
                    for case in [("mpich", 3), ("openmpi", 0), ("openmpi", 3)])])
def test_a_last_echo_does_not_hide_a_crash_under_mpirun_but_a_retry_does(boot, mpi, rank):
    cluster = boot_for_requeues(boot, 8)
    crash, other = launch(mpi, "mpirun", "crash", rank, 11, GO), launch(mpi, "mpirun", "sum")
    first_run = '[ -z "$SLURM_RESTART_COUNT" ]'
    hidden = Batch(cluster, f"{first_run} && {crash}; echo end $SLURM_RESTART_COUNT", ON,
                   "--exclusive")
    retried = Batch(cluster, f"{crash} || {other}; echo end", ON, "--exclusive")
    for job in (retried, hidden):
        job.wait_until_tracked()
        hosts = cluster.run("squeue", "-h", "-o%N", "-j", job.id).out.strip()
        node = cluster.run("scontrol", "show", "hostnames", hosts).out.split()[rank // 2]
        cluster.on(node, f"echo '3,1,1000000,-;{FATAL_LINE}' >>/var/tmp/root/dev/kmsg")
        job.crash_once_tracked()
    assert f"requeueing job {hidden.id} (1 of" in hidden.expect("end 1").log.err
    assert [action["jobs"][0]["job"] for action in requeues(cluster)] == [hidden.id]
