"""Which rank died first, of what, and whose fault it was."""
import shlex

import pytest

from harness import on_rank, wait_for

ROOT = "/var/tmp/root"
KILLED = ("Killed process $$ (solver) total-vm:3149468kB, anon-rss:1048576kB, file-rss:0kB, "
          "shmem-rss:0kB, UID:65534 pgtables:1372kB oom_score_adj:0")


def log(line):
    return f'echo "3,1,1,-;{line}" >>{ROOT}/dev/kmsg'


@pytest.mark.parametrize("mpi, interface", [("openmpi", "pmix"), ("mpich", "pmi2")])
def test_a_crash_buried_in_noise_gets_one_line(cluster, mpi, interface):
    job = cluster.srun("-wn[1-4]", "-n8", "-K", f"--mpi={interface}", f"./crash-{mpi}", 5, 11)
    assert job.shown == ["crash.signal"], job
    assert "rank 5 on n3 died of SIGSEGV" in job.lines[0]
    assert "7 other ranks died because of it" in job.lines[0]
    finding = cluster.why().finding("crash.signal")
    assert (finding["ranks"], finding["nodes"], finding["blame"]) == ("5", "n3", "job")


@pytest.mark.thorough
def test_a_crash_is_reported_while_the_other_ranks_still_wait(cluster):
    job = cluster.start_job("srun", "-N2", *on_rank(1, "kill -SEGV $$")).expect("[crash.signal]")
    assert cluster.cancel(job).shown == ["crash.signal"]


def test_a_crash_is_reported_once_in_a_batch_job(cluster):
    job = cluster.sbatch("-w", "n[1-2]", script="srun " + shlex.join(on_rank("*", "kill -FPE $$")))
    assert job.shown == ["crash.signal"], job
    assert "ranks 0-1 on n[1-2] died of SIGFPE" in job.lines[0]
    assert cluster.why().codes == ["crash.signal"]


def test_a_crash_in_the_script_itself_is_reported(cluster):
    job = cluster.sbatch(script="sh -c 'kill -SEGV $$'; exit $?")
    assert job.shown == ["crash.signal"], job


def test_a_crash_behind_a_wrapper_is_seen_by_its_status(cluster):
    job = cluster.srun("-N2", *on_rank(1, "sh -c 'kill -SEGV $$'; exit $?", "true"))
    assert job.shown == ["crash.signal"] and "139" in job.lines[0], job


def test_a_plain_exit_is_quiet_until_asked(cluster):
    job = cluster.srun("-N4", "-K", *on_rank(2, "exit 3"))
    assert job.lines == [], job
    finding = cluster.why().finding("crash.exit")
    assert (finding["ranks"], finding["evidence"]["status"]) == ("2", 3)
    assert cluster.sbatch(script="exit 3").lines == []


@pytest.mark.parametrize("how", [(), ("--signal=KILL",), ("--signal=INT",)])
def test_a_cancel_is_no_crash(cluster, how):
    job = cluster.start_job("srun", "-N4", "sh", "-c", "echo up >&2; exec sleep 60")
    job.expect("up\n" * 4)
    cluster.run("scancel", *how, cluster.last_job()).ok()
    assert job.finish().lines == []
    why = cluster.why()
    assert (why.codes, why["steps"][0]["state"]) == ([], "killed")


def test_a_rank_that_is_killed_alone_is_a_crash(cluster):
    job = cluster.start_job("srun", "-N2", *on_rank(1, "kill -KILL $$")).expect("[crash.signal]")
    assert "rank 1 on n2 died of SIGKILL" in cluster.cancel(job).lines[0]


def test_a_job_that_meets_its_own_limit_is_reported_the_limit_and_the_peak(cluster):
    lines = [log("memory: usage 1048570kB, limit 1048576kB, failcnt 9"),
             log(f"Memory cgroup out of memory: {KILLED}"), "kill -KILL $$"]
    job = cluster.srun("-N2", "-K", *on_rank(1, "; ".join(lines)), user="root")
    assert job.shown == ["crash.oom"] and "its own limit of 1024 MB" in job.lines[0], job
    finding = cluster.why().finding("crash.oom")
    assert (finding["ranks"], finding["nodes"], finding["blame"]) == ("1", "n2", "job")
    assert finding["evidence"]["peak_bytes"] == 1048570 * 1024


def test_a_node_that_runs_out_is_distinguished_from_a_jobs_limit(boot):
    cluster = boot(nodes=1)
    killed_at_1_gb = on_rank(0, log(f"Out of memory: {KILLED}") + "; kill -KILL $$")
    for grant, blame in (("--mem=4G", "node"), ("--mem=500M", "job")):
        job = cluster.srun(grant, *killed_at_1_gb, user="root")
        assert job.shown == ["crash.oom"] and "the node ran out" in job.lines[0], job
        assert cluster.why().finding("crash.oom")["blame"] == blame
    assert cluster.drained() == set()
    # Another's kill for memory is not ours.
    other = log(f"Out of memory: {KILLED}".replace("$$", "4000000"))
    job = cluster.srun(*on_rank(0, f"{other}; kill -SEGV $$"), user="root")
    assert job.shown == ["crash.signal"], job


def test_cgroup_counters_show_a_kill_without_the_log(cluster):
    group = f"{ROOT}/sys/fs/cgroup/system.slice/slurmstepd.scope/job_$SLURM_JOB_ID/step_0"
    job = cluster.srun(*on_rank(0, f"mkdir -p {group}; cd {group}; echo 536870912 >memory.max; "
                                "printf 'oom 1\\noom_kill 1\\n' >memory.events; kill -KILL $$"),
                       user="root")
    assert job.shown == ["crash.oom"] and "512 MB" in job.lines[0], job


def test_sigill_on_some_nodes_is_explained_by_their_cpus(boot):
    cluster = boot(nodes=4)
    for node in cluster.nodes:
        flags = "sse4_2 avx" + ("" if node in ("n3", "n4") else " avx2 avx512f")
        cluster.write(node, f"{ROOT}/proc/cpuinfo", f"model name\t: Old\nflags\t\t: {flags}\n")
    job = cluster.srun("-N4", *on_rank("[23]", "kill -ILL $$", "true"))
    assert job.shown == ["crash.signal"], job
    assert "n[3-4]" in job.lines[0] and "lack avx2 avx512f" in job.lines[0]
    same_cpus = cluster.srun("-w", "n[1-2]", *on_rank(1, "kill -ILL $$", "true"))
    assert same_cpus.shown == ["crash.signal"] and "lack" not in same_cpus.lines[0]


@pytest.mark.thorough
@pytest.mark.parametrize("fault, code", [
    (log("EDAC MC0: 1 UE memory read error on DIMM#0"), "hardware.memory-error"),
    (f"echo '1: DOWN' >{ROOT}/sys/class/infiniband/mlx5_0/ports/1/state", "fabric.link")])
def test_a_nodes_fault_at_that_time_takes_the_blame(boot, fault, code):
    cluster = boot(nodes=2, drain="off")
    cluster.write("n2", f"{ROOT}/sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n")
    job = cluster.srun("-N2", "-K", *on_rank(1, f"{fault}; kill -BUS $$"), user="root")
    assert job.shown == ["crash.signal", code], job
    assert cluster.why().finding("crash.signal")["blame"] == "node"
    # The same fault, from before a step, explains nothing about it.
    assert cluster.srun("-N2", "-K", *on_rank(1, "kill -BUS $$")).shown == ["crash.signal"]


@pytest.mark.thorough
def test_a_heterogeneous_step_counts_its_ranks_as_one(boot):
    cluster = boot(nodes=4, slurm=["SchedulerParameters=bf_interval=1"])
    job = cluster.srun("-N2", "true", ":", "-N2", "sh", "-c",
                       "[ $SLURM_PROCID != 3 ] || kill -SEGV $$")
    assert job.shown == ["crash.signal"] and "rank 3 on n4" in job.lines[0], job
    for name in ("1", "1+1", "2.0"):
        assert cluster.rollcall("why", name).finding("crash.signal")["ranks"] == "3"


def test_without_the_hub_a_node_shows_the_crash_that_it_saw(boot):
    cluster = boot(nodes=2)
    cluster.kill("hub")
    job = cluster.srun("-N2", "-K", *on_rank(1, "kill -SEGV $$"))
    assert job.shown == ["crash.signal"] and "rank 1 on n2 died of SIGSEGV" in job.lines[0], job
    assert "only what n2 saw" in job.err and "because of it" not in job.err, job
    name = cluster.last_job()
    for last, place in (("srun -K sh -c '[ $SLURM_PROCID = 0 ] || kill -SEGV $$'", "rank 1 on n2"),
                        ("srun false; sh -c 'kill -SEGV $$'", "the job's script on n1")):
        cluster.run("sbatch", "-N2", "--output=crash.log", f"--wrap={last}; exit $?",
                    user="nobody").ok()
        wait_for(lambda: cluster.run("squeue", "--noheader").ok().out, "")
        log = (cluster.folder / "crash.log").read_text()
        assert log.count("[crash.signal]") == 1 and f"{place} died of SIGSEGV" in log, log
    cluster.restart("hub")
    wait_for(lambda: cluster.steps(name), {f"{name}.0": "failed"})
    assert cluster.rollcall("why", name).finding("crash.signal")["evidence"]["first_rank"] == 1
    assert cluster.rollcall("untold", f"{name}.0").codes == []
