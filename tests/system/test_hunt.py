"""Faults that no check sees, found by running the program itself."""
import csv
import re

import pytest

from harness import USER, nodes, wait_for


def on_nodes(pattern, command):
    return "sh", "-c", f"case $SLURMD_NODENAME in {pattern}) {command};; esac"


def ask(cluster, command, *arguments, user=USER):
    return cluster.start("timeout", 150, "rollcall", command, "--json", *arguments,
                         user=user).finish(within=160)


def queue(cluster):
    return cluster.run("squeue", "--noheader").ok().out


@pytest.mark.thorough
def test_the_big_job_hangs_until_a_hunt_drains_its_module(boot):
    cluster = boot(nodes=32, quick=False)
    program = on_nodes("n21|n22|n23|n24", "exec sleep 600")
    assert cluster.start("timeout", 2, "srun", "-N28", *program).finish().status == 124
    hunt = ask(cluster, "hunt", "-w", "n[1-32]", "--timeout=1500ms", "--drain", "--", *program,
               user="root")
    assert (hunt.status, hunt["exclude"]) == (1, "n[21-24]"), hunt
    assert hunt.finding("module.failing")["subject"] == "m6"
    assert cluster.drained() == nodes(21, 24)
    assert cluster.reasons()["n21"].startswith("rollcall: module.failing: ")
    cluster.srun("-N28", *program).ok()


def test_a_users_result_is_a_lead_and_drains_nothing(cluster):
    program = on_nodes("n6", "exit 1")
    assert ask(cluster, "hunt", "-w", "n[1-8]", "--drain", "--", *program).status == 2
    hunt = cluster.salloc("-N8", "rollcall", "hunt", "--", *program)
    assert hunt.status == 1 and "Run with --exclude=n6\n" in hunt.out, hunt
    assert cluster.drained() == set()
    past = cluster.rollcall("node", "n6")["past"]
    assert any(entry["text"].startswith("hunt:") for entry in past)


@pytest.mark.thorough
@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_it_can_launch_with_mpiexec(cluster, mpi):
    hunt = ask(cluster, "hunt", "-w", "n[1-4]", f"--launcher=mpiexec.{mpi}", "--confidence=80",
               "--", "sh", "-c", "[ $(hostname) != n3 ]")
    assert hunt.finding("node.failing")["nodes"] == "n3"


def test_an_interrupted_hunt_leaves_no_job_and_says_what_it_knows(cluster):
    hunt = cluster.start("sh", "-c", "echo pid $$ >&2; exec rollcall hunt -w 'n[1-8]' -- sh -c "
                         "'case $SLURMD_NODENAME in n7) sleep 600;; esac'", user=USER)
    hunt.expect("run 1: passed")
    cluster.run("kill", "-INT", re.findall(r"pid (\d+)", hunt.received)[0]).ok()
    hunt = hunt.finish()
    assert hunt.status == 3 and "[hunt.unfinished]" in hunt.out, hunt
    wait_for(lambda: queue(cluster), "")


@pytest.mark.thorough
def test_the_built_in_probe_passes_on_healthy_nodes(cluster):
    hunt = ask(cluster, "hunt", "-w", "n[1-3]", "--confidence=60").ok()
    assert hunt.codes == ["hunt.nowhere"], hunt
    assert not list(cluster.folder.glob(".rollcall-probe*"))


@pytest.mark.thorough
@pytest.mark.parametrize("program, code", [
    (on_nodes("n5", "exit 1"), "sweep.nodes"),
    pytest.param(("sh", "-c", "[ $SLURM_STEP_NUM_NODES -lt 5 ]"), "sweep.size",
                 marks=pytest.mark.thorough),
    # Each node fails a fifth of its runs, by a sum that no one node or size stands out in.
    pytest.param(
        ("sh", "-c", "set -- $(echo $SLURM_STEP_ID $SLURM_PROCID | cksum); [ $(($1 % 5)) != 0 ]"),
        "sweep.chance", marks=pytest.mark.thorough)])
def test_large_jobs_hang_at_random_and_a_sweep_says_why(cluster, program, code):
    repeat = 24 if code == "sweep.chance" else 8
    sweep = ask(cluster, "sweep", "--nodes=1:7:2", f"--repeat={repeat}", "-w", "n[1-8]",
                "--csv=rates.csv", "--", *program)
    assert sweep.codes == [code], sweep.out
    rows = list(csv.DictReader((cluster.folder / "rates.csv").open()))
    assert [(row["nodes"], row["runs"]) for row in rows] == [(size, str(repeat)) for size in "1357"]
