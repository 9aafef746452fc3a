"""Is every rank, and every thread, where it should be? Nodes have CPUs 0 and 1."""
import json
import re

import pytest

from harness import CHECKOUT, OTHER_USER, USER, wait_for

TOPOLOGY = CHECKOUT.parent / "shared/data/topologies/intel-2s8c2t.xml"
CASE_4 = "2 5 9 16 17 19 20 22 23 24 26 27 28 29 30 31".split()
ONE, TWO = {"OMP_NUM_THREADS": "1"}, {"OMP_NUM_THREADS": "2"}


def surveyed(cluster, command, ranks, env):
    """Starts a job and asks about it while it runs. Returns the answer, and the ended job."""
    job = cluster.start_job(*command, env=env).expect("busy\n" * ranks)
    answer = wait_for(lambda: (seen := cluster.rollcall("binding", user=USER)).status == 0
                      and seen["job"] == str(cluster.last_job()) and '"busy"' in seen.out and seen)
    return answer, cluster.cancel(job)


@pytest.mark.skipif(not TOPOLOGY.exists(), reason="the captured topologies are not here")
def test_is_my_binding_right(cluster):
    (cluster.folder / "machine.xml").write_text(TOPOLOGY.read_text())
    judge = ("rollcall", "binding", "--topology", "machine.xml", "--cpus")
    fine = cluster.run(*judge, *CASE_4).ok().out.splitlines()
    assert fine[0] == "  rank 0   [../../B./../../../../..][../../../../../../../..]  CPU 2"
    assert fine[-1].endswith("[binding.ok]")
    moved = cluster.run(*judge, "21", *CASE_4[1:], "--json").ok()
    assert (moved.codes, moved["findings"][0]["ranks"]) == (["binding.shared-core"], "0-1")
    assert "no CPU 32" in cluster.run(*judge, "32").err


@pytest.mark.parametrize("arguments", [
    ["--cpus"], ["--cpus", "3-1"], ["--cpus", "9999"], ["--pids", "4999999"], ["--pids", "x"],
    ["--topology", "/etc/passwd", "--cpus", "0"], ["--topology", "absent", "--cpus", "0"]])
def test_a_wrong_call_is_a_clear_error(cluster, arguments):
    answer = cluster.rollcall("binding", *arguments)
    assert (answer.status, answer.codes, answer.err.count("\n")) == (2, [], 1), answer


def test_processes_are_judged_by_their_busy_threads(cluster):
    def judge(cpus):
        script = (f"taskset -c {cpus} ./threads & "
                  "until set -- /proc/$!/task/*; [ $# = 3 ]; do sleep 0.02; done; "
                  "rollcall binding --json --pids $!; kill $!")
        return json.loads(cluster.run("sh", "-c", script, env=TWO).out)
    crowded = judge("0")
    assert [finding["code"] for finding in crowded["findings"]] == ["binding.oversubscribed"]
    assert crowded["findings"][0]["evidence"]["waited_percent"] >= 40
    row, = judge("0,1")["layouts"][0]["rows"]
    assert (row["threads"], row["busy"]) == (3, 2)


def test_threads_that_land_on_one_cpu_are_reported_while_they_run(cluster):
    job = cluster.start_job("srun", "-N2", "--cpu-bind=cores", "./threads", env=TWO)
    job = cluster.cancel(job.expect("[binding.oversubscribed]"))
    assert job.shown == ["binding.oversubscribed"], job
    assert re.search("2 busy threads of rank [01] share CPU 0", job.lines[0]), job
    assert "% of the time" in job.lines[0]
    assert "--cpus-per-task=2" in job.lines[1]


@pytest.mark.thorough
@pytest.mark.parametrize("options, env", [
    (["-c2"], TWO), (["-c2"], TWO | {"OMP_PROC_BIND": "true"}), (["-n1"], ONE),
    (["-n1", "--overcommit"], TWO)], ids=["floating", "pinned", "helper", "overcommit"])
def test_threads_that_have_their_cpus_are_fine(cluster, options, env):
    answer, job = surveyed(cluster, ["srun", *options, "./threads"], 1, env)
    assert (answer.codes, job.lines) == (["binding.ok"], [])


def test_a_ranks_busy_children_show_on_request_before_the_job_is_reported(cluster):
    answer, _ = surveyed(cluster, ["srun", "sh", "-c", "./threads & ./threads & ./threads"], 3, ONE)
    assert answer.codes == ["binding.oversubscribed"]
    assert "3 busy processes of rank 0 share CPU" in answer["findings"][0]["summary"]


@pytest.mark.thorough
def test_ranks_that_rebind_themselves_onto_one_core_are_found(cluster):
    answer, _ = surveyed(cluster, ["srun", "-N1", "-n2", "--cpu-bind=none", "./threads"], 2,
                         ONE | {"OMP_PROC_BIND": "true"})
    assert answer.codes == ["binding.shared-core"]
    assert "OMP_PROC_BIND" in answer["findings"][0]["advice"]


@pytest.mark.thorough
@pytest.mark.parametrize("launcher, code", [
    ("mpiexec.openmpi --bind-to core ./threads-openmpi", "binding.ok"),
    ("mpiexec.openmpi taskset -c 0 ./threads-openmpi", "binding.shared-core"),
    ("mpiexec.mpich -bind-to core ./threads-mpich", "binding.ok"),
    ("mpiexec.mpich -bind-to user:0,0 ./threads-mpich", "binding.shared-core")])
def test_ranks_under_mpirun_get_a_verdict(cluster, launcher, code):
    answer, _ = surveyed(cluster, ["salloc", "-wn[1-2]", "-n4", *launcher.split()], 4, ONE)
    assert answer.codes == [code]
    layout, = answer["steps"][0]["layouts"]
    assert (layout["nodes"], [row["ranks"] for row in layout["rows"]]) == ("n[1-2]", ["0,2", "1,3"])


@pytest.mark.thorough
def test_the_report_under_mpirun_shows_its_ranks(cluster):
    job = cluster.start_job("salloc", "-N2", "-n4", "--rollcall-report", "mpiexec.mpich",
                            "-bind-to", "core", "./threads-mpich", env=ONE).expect("[binding.ok]")
    why = cluster.run("rollcall", "why", cluster.last_job()).ok().out
    assert "rollcall:   ranks 1,3  [./B]  CPU 1;" in cluster.cancel(job).err
    assert "(./threads-mpich), mpirun's ranks on n[" in why


@pytest.mark.thorough
def test_two_mpiruns_that_both_start_at_core_0_are_reported(cluster):
    output = cluster.folder / "two-mpiruns"
    run = "mpiexec.openmpi -n 1 --bind-to core ./threads-openmpi"
    job = cluster.run("sbatch", "--parsable", "-N1", "-n2", f"--output={output}",
                      f"--wrap={run} & {run}", user=USER, env=ONE).ok().out.strip()
    wait_for(lambda: output.exists() and "[binding.shared-core]" in output.read_text())
    cluster.run("scancel", job).ok()
    assert "rank 0 shares CPU 0 with another mpirun's ranks" in output.read_text()


@pytest.mark.thorough
def test_another_users_job_on_the_same_core_is_not_named(cluster):
    pinned = ("srun", "-wn8", "taskset", "-c", "0", "./threads")
    other = cluster.start_job(*pinned, user=OTHER_USER, env=ONE).expect("busy")
    number = cluster.last_job()
    answer, _ = surveyed(cluster, pinned, 1, ONE)
    assert cluster.rollcall("binding", number, user=USER).status == 2
    cluster.run("scancel", number).ok()
    other.finish()
    assert "with another user's job" in answer["findings"][0]["summary"]
    assert OTHER_USER not in answer.out


def test_a_step_that_does_not_inherit_its_cpus_per_task_is_reported(cluster):
    job = cluster.sbatch("-n1", "-c2",
                         script="env -u SRUN_CPUS_PER_TASK srun --cpu-bind=cores true")
    inherits = cluster.run("srun", "-V").ok().out.split()[-1] >= "23.11"
    assert job.shown == ([] if inherits else ["binding.not-as-asked"]), job
    assert cluster.sbatch("-n1", "-c2", script="srun -c2 --cpu-bind=cores true").ok().err == ""


def test_a_cpu_bind_that_slurm_does_not_heed_is_reported(boot):
    cluster = boot(nodes=1, slurm=["TaskPlugin=task/none"])
    job = cluster.srun("-n2", "--cpu-bind=cores", "true").ok()
    assert job.shown == ["binding.not-as-asked"], job
    assert cluster.srun("-n2", "true").ok().err == ""


def test_the_report_is_printed_with_the_hub_away(boot):
    cluster = boot(nodes=2)
    cluster.kill("hub")
    job = cluster.srun("-n4", "--rollcall-report", "true").ok()
    assert {f"rollcall:   rank {rank}  [./B]  CPU 1" for rank in (1, 3)} <= set(job.lines), job
    assert job.err.count("has 4 tasks on 2 nodes") == 1, job
