"""Jobs that are held by something outside the program. All run side by side."""
from types import SimpleNamespace

import pytest

from batch import Batch, launch
from harness import wait_for

FILE = "/var/tmp/stuck/input"


@pytest.fixture(scope="module")
def jobs(stage):
    cluster = stage.boot(nodes=24, stall_after="4s")
    cluster.on_each(["n2", "n4"], """
        mkdir /var/tmp/stuck; ./stall /var/tmp/stuck >/dev/null 2>&1 </dev/null &""")
    for node in ("n2", "n4"):
        wait_for(lambda: "/var/tmp/stuck" in cluster.on(node, "cat /proc/mounts"))

    def start(nodes, script, count=2, *options):
        return Batch(cluster, script, f"-wn[{nodes}]", *options, size=(f"-N{count}", "-n4"))

    def shape(*arguments):
        return launch("mpich", "srun", "shapes", *arguments)

    started = SimpleNamespace(
        cluster=cluster,
        late=start("15-16", launch("openmpi", "srun", "shapes", "pair")),
        blocked=start("1-2", shape("read", FILE)),
        blocked_untracked=start("3-4", f"srun sh -c '[ $SLURM_PROCID != 2 ] || cat {FILE}'"),
        cut_off=start("5-8", shape("loop", "never"), 4),
        sleeping=start("9-10", "srun sleep 600"),
        stopped=start("11-12", "srun sh -c '[ $SLURM_PROCID = 1 ] && kill -STOP $$; sleep 600'"),
        suspended=start("13-14", shape("loop", "enough") + "; echo $?"),
        dead=start("17-20", shape("dead"), 4),
        delayed=start("21-22", launch("openmpi", "srun", "shapes", "eager", "cut") + "; echo $?",
                      2, "--rollcall-hang=cancel"),
        past_eager=start("23-24", launch("openmpi", "srun", "shapes", "past-eager"),
                         2, "--rollcall-hang=cancel"))
    started.delayed.expect("begun")
    cluster.on("n22", """peer=$(getent hosts n21 | cut -d' ' -f1)
        nft "add table inet cut; add chain inet cut in { type filter hook input priority 0; };
             add rule inet cut in ip saddr $peer drop"; touch cut""")
    cluster.run("scontrol", "suspend", started.suspended.expect("begun").id).ok()
    started.cut_off.expect("begun")
    cluster.on("n7", "nft 'add table inet cut; "
               "add chain inet cut in { type filter hook input priority 0; policy drop; }'")
    cluster.run("scontrol", "update", f"JobId={started.late.expect('[hang.deadlock]').id}",
                "EndTime=now+1").ok()
    yield started
    stage.clear()


def test_ranks_that_wait_for_a_dead_one_are_reported(jobs):
    assert jobs.dead.culprits("hang.dead-rank") == "2"
    jobs.dead.cancel()


def test_a_rank_blocked_on_a_stalled_mount_is_named_with_its_file(jobs):
    for job in (jobs.blocked, jobs.blocked_untracked):
        assert job.culprits("hang.blocked-io") == "2"
        assert f"{FILE} (fuse mount /var/tmp/stuck)" in job.log.lines[0]
        job.cancel()


def test_a_node_that_is_cut_off_is_named(jobs):
    # A busy machine can stall the job before the cut, and delay the other nodes' answers after it.
    jobs.cut_off.expect("[hang.stalled]")
    wait_for(lambda: [(finding["nodes"], finding["ranks"], finding["blame"])
                      for finding in jobs.cut_off.ask()["findings"]
                      if finding["code"] == "hang.stalled"], [("n7", "2", "node")])


def test_without_the_tracker_a_stopped_task_is_named_and_a_sleeping_one_is_not(jobs):
    assert jobs.stopped.culprits("hang.stopped") == "1"
    why = jobs.sleeping.ask().ok()
    assert (why.codes, why["steps"][-1]["progress_watched"]) == ([], False)
    assert jobs.sleeping.log.lines == []


def test_why_gives_no_all_clear_for_a_job_that_it_cannot_see_into(jobs):
    def seen():
        return jobs.sleeping.ask()["steps"][-1]["activity"]
    wait_for(lambda: [(each["state"], each["ranks"], each["duration"] >= 2000) for each in seen()],
             [("idle", "0-3", True)])
    text = jobs.cluster.run("rollcall", "why", jobs.sleeping.id).ok().out
    assert "ranks 0-3 on n[9-10] have used almost no CPU time and done no I/O for at least" in text
    assert "sleep waits in a timed sleep" in text and "MPI progress was not watched" in text
    assert "nothing wrong" not in text and not jobs.sleeping.ask()["all_clear"]


def test_a_send_that_the_network_delays_is_no_deadlock_but_one_past_the_eager_limit_is(jobs):
    assert jobs.past_eager.culprits("hang.deadlock") == "0-3"
    jobs.delayed.held_for(8)
    jobs.cluster.on("n22", "nft delete table inet cut")
    assert "hang.deadlock" not in jobs.delayed.expect("\n0\n").log.shown


def test_a_suspended_job_is_not_hung(jobs):
    # It was suspended before this one was cut off, so it has had its time.
    jobs.cut_off.expect("[hang.stalled]")
    wait_for(lambda: jobs.suspended.ask("watch")["worlds"][0]["states"], "TTTT")
    jobs.cluster.run("scontrol", "resume", jobs.suspended.id).ok()
    (jobs.cluster.folder / "enough").touch()
    assert jobs.suspended.expect("\n0\n").log.lines == []


def test_a_job_that_hits_its_time_limit_while_hung_is_reported(jobs):
    wait_for(lambda: "time limit" in jobs.late.ask().finding("hang.deadlock")["summary"], within=60)
