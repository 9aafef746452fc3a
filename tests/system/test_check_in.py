"""Whose tasks have not started, and what is known of those nodes."""
import pytest

from harness import wait_for

# Long enough for the healthy nodes of a busy machine to start their tasks.
SOON = {"ROLLCALL_CHECK_IN": "3s"}


def signal_slurmd(cluster, signal, *names):
    for name in names:
        cluster.on(name, f"kill -{signal} $(cat /run/slurmd.own-pid)")


def slow_prolog(cluster, node):
    """Holds the tasks of this node until the file `release-NODE` exists."""
    prolog, release = cluster.folder / f"prolog-{node}", cluster.folder / f"release-{node}"
    prolog.write_text(f"#!/bin/sh\nwhile [ $SLURMD_NODENAME = {node} -a ! -e {release} ]\n"
                      "do sleep .1; done\n")
    prolog.chmod(0o755)
    return f"--task-prolog={prolog}"


def test_the_big_job_will_not_start_on_one_module(boot):
    cluster = boot(drain="off")
    module = ("n5", "n6", "n7", "n8")
    cluster.fragment(*module)
    wait_for(lambda: len(cluster.unhealthy()), 4)
    signal_slurmd(cluster, "STOP", *module)
    job = cluster.start_job("srun", "-N8", "-n16", "sleep", "60", env=SOON)
    job.expect("[bigphys.fragmented]")
    finding = cluster.rollcall("why", cluster.last_job()).finding("launch.no-check-in")
    signal_slurmd(cluster, "CONT", *module)
    job = cluster.cancel(job)
    assert job.shown == ["launch.no-check-in", "bigphys.fragmented"], job
    assert "ranks 8-15 on n[5-8] (all of module m2) have not checked in after 3 s" in job.lines[0]
    assert (finding["nodes"], finding["ranks"], finding["blame"]) == ("n[5-8]", "8-15", "module")


def test_the_roll_is_called_with_the_hub_away(boot):
    cluster = boot(nodes=2)
    cluster.kill("hub")
    signal_slurmd(cluster, "STOP", "n2")
    job = cluster.start_job("srun", "-N2", "true", env=SOON).expect("[launch.no-check-in]")
    signal_slurmd(cluster, "CONT", "n2")
    assert "rank 1 on n2" in job.finish().ok().lines[0]


def test_tasks_held_before_exec_are_named_and_forgiven_when_they_come_unless_strict(cluster):
    strict = cluster.start_job("srun", "-wn[4-6]", "--rollcall=strict", slow_prolog(cluster, "n5"),
                               "sleep", "60", env=SOON)
    wait_for(lambda: cluster.run("squeue", "--noheader").ok().out)  # so the next is the latest job
    job = cluster.start_job("srun", "-wn[1-3]", slow_prolog(cluster, "n2"), "true", env=SOON)
    job.expect("[launch.no-check-in]")
    (cluster.folder / "release-n2").touch()
    job = job.finish().ok()
    assert job.shown == ["launch.no-check-in"] and "rank 1 on n2" in job.lines[0], job
    why = cluster.why().ok()
    assert why.finding("launch.no-check-in")["severity"] == "info"

    strict = strict.finish()
    assert (strict.status, strict.shown) == (137, ["launch.no-check-in"]), strict


@pytest.mark.thorough
def test_a_node_without_its_daemon_has_checked_in_all_the_same(boot):
    cluster = boot(nodes=2)
    cluster.kill("n2")
    # Slurm's own --wait outlasts the roll call.
    job = cluster.srun("-N2", "--wait=4", "sh", "-c", "[ $SLURM_PROCID = 0 ] || exec sleep 60",
                       env=SOON)
    assert job.lines == [], job
