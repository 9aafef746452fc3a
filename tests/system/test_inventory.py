"""rollcall inventory, and the hints that `why` takes from it."""
from harness import HOME, USER, wait_for

RELEASE = "/var/tmp/root/proc/sys/kernel/osrelease"
HOSTILE = "6.8.0\x1b[2J'\"<b>"


def kernels(cluster):
    return {group["nodes"]: group["values"]["kernel"]
            for group in cluster.rollcall("inventory", "KERNEL", user=USER).ok()["groups"]}


def hints(cluster):
    return {finding["code"]: finding for finding in cluster.why()["findings"]
            if finding["code"].startswith("inventory.")}


def test_a_new_kernel_is_listed_and_named_to_a_job_that_fails_after_it(boot):
    cluster = boot(nodes=2, module_size=2)
    cluster.write_each(["n1", "n2"], RELEASE, "6.1.0\n")
    wait_for(lambda: kernels(cluster), {"n[1-2]": "6.1.0"})
    assert cluster.rollcall("inventory")["groups"][0]["changes"] == []
    cluster.srun("-N2", "-J", "train", "true").ok()
    assert not hints(cluster)
    succeeded = cluster.last_job()

    cluster.write("n2", RELEASE, HOSTILE + "\n")
    shown = HOSTILE.replace("\x1b", "\\x1b")
    wait_for(lambda: kernels(cluster), {"n1": "6.1.0", "n2": shown})
    [change] = cluster.rollcall("inventory", "-w", "n2")["groups"][0]["changes"]
    assert (change["field"], change["from"], change["nodes"]) == ("kernel", "6.1.0", "n2")
    assert cluster.run("rollcall", "inventory").ok().out.count(shown) == 2
    for wrong, said in ((["colour"], "kernel, bios"), (["-w", "n9"], "no node")):
        refused = cluster.run("rollcall", "inventory", *wrong)
        assert refused.status == 2 and said in refused.err

    job = cluster.sbatch("-N2", "-J", "train", script="srun false")
    assert job.status and "inventory" not in job.err
    found = hints(cluster)
    assert {(hint["severity"], hint["nodes"]) for hint in found.values()} == {("info", "n2")}
    assert f"6.1.0 on n1, {shown} on n2" in found["inventory.differs"]["summary"]
    assert f'"train" last succeeded (job {succeeded},' in found["inventory.changed"]["summary"]
    failed = cluster.last_job()

    assert cluster.srun("-N2", "-J", "train", "./mistyped").status
    assert not hints(cluster)

    assert "inventory.differs" in cluster.rollcall("why", failed, user=USER).codes
    with (HOME / "etc/slurm.conf").open("a") as config:
        config.write("PrivateData=nodes\n")
    cluster.run("scontrol", "reconfigure").ok()
    wait_for(lambda: cluster.rollcall("inventory", user=USER).status, 2)
    assert "inventory.differs" not in cluster.rollcall("why", failed, user=USER).codes
    assert "inventory.differs" in cluster.rollcall("why", failed).codes
