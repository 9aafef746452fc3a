"""Slurm reuses job ids, and a job never gets the answer of another with its id."""
import json
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from harness import OTHER_USER, USER, wait_for
from outages import STATE, killed, stopped, stored

SEGFAULT = ("sh", "-c", "kill -SEGV $$")
# A database, as SQL, and n1's spool, both written by release 0.1.0 in a sandbox of two nodes.
RELEASED = Path(__file__).with_name("format-1")
RELEASED_AT = 1798704586216


def released(name):
    """The file's text, with its times moved to an hour ago, or the hub would expire its rows."""
    shift = int(time.time() - 3600) * 1000 - RELEASED_AT
    return re.sub(r"\b17987\d{8}\b", lambda found: str(int(found[0]) + shift),
                  (RELEASED / name).read_text())


def lose_slurm_state(cluster):
    wait_for(lambda: cluster.run("squeue", "--noheader").ok().out, "")
    with killed(cluster, "slurmctld"):
        cluster.on("head", "rm -r /var/tmp/slurmctld/*")
    cluster.on_each(cluster.nodes, "kill -HUP $(cat /run/slurmd.own-pid)")  # to register at once
    wait_for(lambda: cluster.run("sinfo", "--noheader", "--format=%T").out, "idle\n")


def outcomes(cluster):
    """What `suspects` reads: each run's job id, nodes, and whether it failed."""
    cluster.rollcall("suspects").ok()
    return stored(cluster, "SELECT job, nodes, ending > 1 FROM outcome ORDER BY started")


@pytest.mark.thorough
def test_a_reused_job_id_gets_its_own_answer(boot):
    cluster = boot(nodes=2)
    assert cluster.srun("-w", "n1", *SEGFAULT).shown == ["crash.signal"]
    assert cluster.why().codes == ["crash.signal"]

    lose_slurm_state(cluster)
    assert cluster.srun("-w", "n2", "true").ok().lines == []
    assert cluster.last_job() == 1
    answer = cluster.why().ok()
    assert answer.codes == [] and [step["nodes"] for step in answer["steps"]] == ["n2"]

    lose_slurm_state(cluster)
    assert cluster.srun("-w", "n1", *SEGFAULT).shown == ["crash.signal"]

    lose_slurm_state(cluster)
    cluster.run("sbatch", "--hold", "-w", "n2", "--output=/dev/null", "--wrap=srun true",
                user=OTHER_USER).ok()
    pending = cluster.rollcall("why", 1, user=OTHER_USER)
    assert pending.status == 3 and "has not started" in pending["error"]
    cluster.run("scontrol", "release", 1).ok()
    wait_for(lambda: cluster.steps(1), {"1.batch": "completed", "1.0": "completed"})
    assert cluster.rollcall("why", 1, user=OTHER_USER).ok().codes == []
    assert "only its owner" in cluster.rollcall("why", 1, user=USER)["error"]
    assert cluster.rollcall("why", user=USER).codes == ["crash.signal"]
    wait_for(lambda: outcomes(cluster), [(1, "n1", 1), (1, "n2", 0), (1, "n1", 1), (1, "n2", 0)])


@pytest.mark.thorough
def test_an_id_that_is_reused_while_the_hub_is_away_gives_two_records(boot):
    cluster = boot(nodes=2)
    with killed(cluster, "hub"):
        cluster.srun("-N2", *SEGFAULT)
        lose_slurm_state(cluster)
        cluster.sbatch("-N2", script="srun true").ok()
    wait_for(lambda: outcomes(cluster), [(1, "n[1-2]", 1), (1, "n[1-2]", 0)])
    assert cluster.why().ok().codes == []

    lose_slurm_state(cluster)
    cluster.run("sbatch", "--hold", "--wrap=true", user=USER).ok()
    wait_for(lambda: "hub.no-slurm" not in cluster.rollcall("status").codes)
    assert "has not started" in cluster.rollcall("why", 1, user=USER)["error"]


@pytest.mark.thorough
def test_the_dead_ranks_of_an_earlier_job_are_not_in_the_new_one(boot):
    cluster = boot(nodes=1)
    assert cluster.srun("-n2", "-K", "--mpi=pmi2", "./crash-mpich", 1, 11).shown == ["crash.signal"]
    lose_slurm_state(cluster)
    job = cluster.start_job("srun", "-n2", "sleep", 60)
    wait_for(lambda: cluster.steps(1), {"1.0": "running"})
    picture = cluster.rollcall("watch", "--once", 1).ok()
    [world] = picture["worlds"]
    assert not world["tracked"] and "X" not in world["states"] and picture.codes == []
    assert cluster.cancel(job).shown == []


@pytest.mark.thorough
def test_a_requeued_job_and_a_step_from_outside_stay_in_their_job(boot):
    cluster = boot(nodes=1, slurm=["AuthInfo=cred_expire=5",
                                   "SchedulerParameters=batch_sched_delay=0,sched_interval=1"])
    cluster.run("sbatch", "--requeue", "--output=job.out", "--open-mode=append",
                "--wrap=srun sh -c 'kill -SEGV $$'; sleep 60", user=USER).ok()

    def steps():
        answer = cluster.rollcall("why", 1)
        return answer.status < 2 and [(step["id"], step["restart"]) for step in answer["steps"]]

    def times_told():
        return (cluster.folder / "job.out").read_text().count("[crash.signal]")

    first = [("1.batch", 0), ("1.0", 0)]
    wait_for(steps, first)
    wait_for(times_told, 1)
    cluster.run("scontrol", "requeue", 1).ok()
    wait_for(lambda: cluster.run("squeue", "--noheader", "--format=%T").out, "PENDING\n")
    assert steps() == first
    wait_for(lambda: cluster.run("squeue", "--noheader", "--format=%T %r").out, "RUNNING None\n")
    wait_for(times_told, 2)
    cluster.srun("--jobid=1", "--overlap", "true").ok()
    wait_for(steps, first + [("1.batch", 1), ("1.0", 1), ("1.1", 1)])


def test_a_database_and_a_spool_of_format_1_open_whole(boot):
    cluster = boot(nodes=2)
    spool = released("spool")
    with closing(sqlite3.connect(cluster.folder / "old.db")) as old:
        old.executescript(released("hub.sql"))
        queries = {
            "SELECT {} FROM {}".format(
                ", ".join(row[1] for row in old.execute(f"PRAGMA table_info({table})")), table)
            for table in ("step", "part", "component", "outcome", "action", "past")
        } | {"SELECT code, step FROM told"}
        before = {query: set(old.execute(query)) for query in queries}
    with stopped(cluster, "hub"), stopped(cluster, "n1"):
        cluster.on("head", f"rm {STATE}/hub.db*; install -m 600 old.db {STATE}/hub.db")
        cluster.write("n1", f"{STATE}/spool", spool)

    spooled = json.loads(spool.splitlines()[-1])["job"]
    wait_for(lambda: cluster.steps(spooled), {f"{spooled}.0": "failed"})
    assert stored(cluster, "PRAGMA user_version") == [(4,)]
    assert stored(cluster, "PRAGMA foreign_key_check") == []
    for query, rows in before.items():
        assert rows and rows <= set(stored(cluster, query)), query
    assert cluster.rollcall("why", 1, user=USER).codes == ["crash.signal"]
    assert cluster.rollcall("untold", "1.0", user=USER).codes == []
    assert cluster.steps(2) == {"2.batch": "completed", "2.0": "completed"}
    assert cluster.steps(4) == cluster.steps(3) == {"3.0": "completed"}
    assert cluster.steps(5) == {"5_0.batch": "completed", "5_1.batch": "completed"}

    # This Slurm starts at job 1 too.
    assert cluster.srun("-w", "n1", *SEGFAULT).shown == ["crash.signal"]
    wait_for(lambda: [row for row in outcomes(cluster) if row[0] == 1], [(1, "n1", 1)] * 2)
