"""A fatal line drains at once and stands; and a node is checked at the right moments."""
import pytest

from harness import HOME, USER, on_rank, wait_for

KMSG = "/var/tmp/root/dev/kmsg"
FALLEN = "3,9,9,-;NVRM: Xid (PCI:0000:44:00): 79, GPU has fallen off the bus"
SCRIPTS = HOME / "prefix/libexec/rollcall"


def test_a_fatal_line_behind_a_flood_stands_until_an_admin_clears_it(boot):
    cluster = boot(nodes=4, check_interval="1h", module_size=0)
    cluster.on("n2", f"""
        yes '4,1,1,-;nfs: server nfs01 OK' | head -200000 >>{KMSG}
        echo '{FALLEN}' >>{KMSG}
        echo '6,9,9,-;NVRM: Xid (PCI:0000:3d:00): 43, pid=1, Ch 08' >>{KMSG}""")
    assert wait_for(cluster.reasons)["n2"].startswith("rollcall: hardware.gpu: ")

    cluster.kill("n2")
    cluster.restart("n2")
    assert wait_for(lambda: cluster.rollcall("node", "--check", "n2").codes) == ["hardware.gpu"]
    cluster.scontrol_update("n2", "resume")
    wait_for(cluster.unhealthy, {})

    cluster.kill("n2")
    cluster.restart("n2")
    wait_for(lambda: cluster.rollcall("node", "--check", "n2").status, 0)
    cluster.on("n2", f"echo '{FALLEN}' >>{KMSG}")
    wait_for(cluster.drained, {"n2"})


def test_a_jobs_own_gpu_fault_is_joined_to_it_and_not_to_the_node(cluster):
    line = "3,1,1,-;NVRM: Xid (PCI:0000:db:00): 31, pid=$$, Ch 00000008"
    job = cluster.srun("-N2", *on_rank(1, f'echo "{line}" >>{KMSG}; exit 1', "true"), user="root")
    assert job.lines == []
    assert cluster.why().finding("kernel.gpu-fault")["nodes"] == "n2"
    assert cluster.unhealthy() == {}


@pytest.mark.thorough
def test_the_epilog_keeps_the_next_job_off_a_node_that_the_last_left_unhealthy(boot):
    cluster = boot(nodes=1, check_interval="1h", slurm=[f"Epilog={SCRIPTS}/epilog"])
    cluster.srun("true").ok()
    spoil = "sed -i /largest/s/524288/98304/ /var/tmp/root/proc/bigphysarea"
    first = cluster.run("sbatch", "--parsable", "-o/dev/null", "--exclusive", f"--wrap={spoil}")
    cluster.run("sbatch", "-o/dev/null", "--wrap=touch ran", user=USER).ok()
    wait_for(cluster.drained, {"n1"})
    wait_for(lambda: cluster.run("squeue", "-h", "-j", first.ok().out.strip()).out, "")
    assert not (cluster.folder / "ran").exists()


def test_the_health_check_returns_only_once_a_failing_node_is_drained(boot):
    cluster = boot(nodes=2, check_interval="1h")
    cluster.fragment("n2")
    cluster.on_each(["n1", "n2"], f"env -i SLURM_CONF=$SLURM_CONF {SCRIPTS}/health-check")
    assert cluster.drained() == {"n2"}
    cluster.kill("n1")
    cluster.on("n1", f"{SCRIPTS}/epilog")
    assert cluster.rollcall("node", "--check", "n2", user=USER).status == 2
