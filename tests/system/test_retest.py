"""`rollcall resume --test`: a repaired node is tested before any user's job can start there."""
import pytest

from harness import CONFIG, USER, nodes, wait_for

KMSG = "/var/tmp/root/dev/kmsg"
FALLEN = "3,9,9,-;NVRM: Xid (PCI:0000:44:00): 79, GPU has fallen off the bus"

# It says where it ran and with which GPUs, waits while there is a file `hold`, and fails on a node
# that has a file `bad-NODE`.
PROGRAM = """
cd "$(dirname "$0")"
echo "$CUDA_VISIBLE_DEVICES" >"ran-$SLURMD_NODENAME"
while [ -e hold ]; do sleep 0.1; done
if [ -e "bad-$SLURMD_NODENAME" ]; then echo "residual too large"; exit 7; fi
"""


def boot_with_program(boot, **options):
    cluster = boot(**options)
    (cluster.folder / "burn-in").write_text(PROGRAM)
    cluster.configure(test_program=f"sh {cluster.folder}/burn-in")
    return cluster


def results(answer):
    return {test["node"]: test["result"] for test in answer["tests"]}


def reservations(cluster):
    return cluster.run("sinfo", "--noheader", "--reservation").out.count("rollcall-test")


def submit(cluster, node, *options):
    cluster.run("sbatch", "-o/dev/null", "-t1", "-w", node, *options,
                f"--wrap=touch user-{node}", user=USER).ok()


def users_ran_on(cluster):
    return {path.name[len("user-"):] for path in cluster.folder.glob("user-*")}


def start_held_test(cluster, node):
    (cluster.folder / "hold").touch()
    ran = cluster.folder / f"ran-{node}"
    ran.unlink(missing_ok=True)
    command = cluster.start("sh", "-c", f"echo $$ >pid; exec rollcall resume --test {node}")
    wait_for(ran.exists)
    return command


def signal_command(cluster, name):
    cluster.run("sh", "-c", f"kill -{name} $(cat pid)").ok()


def test_each_node_returns_only_if_it_passes_and_no_waiting_job_starts_sooner(boot):
    cluster = boot_with_program(boot, nodes=5, module_size=0, drain_limit="100%", drain_rate="100%",
                                slurm=["GresTypes=gpu"])
    cluster.run("scontrol", "create", "reservation", "reservationname=course", "starttime=now",
                "duration=60", "nodes=n1", f"users={USER}", "flags=overlap").ok()
    cluster.on_each(["n1", "n2"], f"echo '{FALLEN}' >>{KMSG}")
    wait_for(cluster.drained, {"n1", "n2"})
    cluster.scontrol_update("n3", "down", "Reason=new DIMM")
    cluster.scontrol_update("n4", "drain", "Reason=ticket 4711")
    cluster.starve("n4")
    submit(cluster, "n1", "--reservation=course")
    for node in ("n1", "n2", "n3", "n4"):
        submit(cluster, node)
    (cluster.folder / "bad-n1").touch()
    (cluster.folder / "hold").touch()

    command = cluster.start("rollcall", "resume", "--test", "--json", "n[1-5]")
    wait_for(lambda: len(list(cluster.folder.glob("ran-*"))), 3)
    assert cluster.drained() == nodes(1, 4) and users_ran_on(cluster) == set()
    (cluster.folder / "hold").unlink()
    answer = command.finish()
    assert answer.status == 1
    assert results(answer) == {"n1": "failed", "n2": "passed", "n3": "passed", "n4": "failed",
                               "n5": "in-service"}
    assert "[memory.low]" in answer["tests"][3]["detail"]
    assert (cluster.folder / "ran-n2").read_text() == "0,1,2,3\n"
    wait_for(lambda: users_ran_on(cluster), {"n2", "n3"})
    assert cluster.reasons() == {
        "n1": "rollcall: node.test-failed: the test program exited with status 7: "
              "residual too large", "n4": "ticket 4711"}
    assert reservations(cluster) == 0
    assert [[(action["verb"], action["outcome"]) for action in cluster.history(node)][-2:]
            for node in ("n1", "n3", "n4")] == [[("test", "failed"), ("relabel", "done")],
                                                [("test", "done"), ("resume", "done")],
                                                [("test", "failed")]]
    assert cluster.rollcall("resume", "--test", "n5").status == 2
    assert cluster.rollcall("resume", "--test", "n1", user=USER).status == 2


@pytest.mark.thorough
def test_a_node_stays_out_when_its_test_is_cut_short_and_the_next_test_works(boot):
    cluster = boot_with_program(boot, nodes=2)
    cluster.scontrol_update("n1", "drain", "Reason=new DIMM")
    submit(cluster, "n1")

    def assert_kept_out(why):
        wait_for(lambda: why in (cluster.history("n1")[-1]["error"] or ""))
        wait_for(lambda: reservations(cluster), 0)
        assert cluster.reasons() == {"n1": "new DIMM"} and users_ran_on(cluster) == set()
        wait_for(lambda: cluster.run("squeue", "-h", "-n", "rollcall-test").out, "")

    command = start_held_test(cluster, "n1")
    assert "being tested already" in cluster.rollcall("resume", "--test", "n1").err
    signal_command(cluster, "INT")
    assert command.finish().status == 3
    assert_kept_out("interrupted")

    command = start_held_test(cluster, "n1")
    cluster.kill("hub")
    cluster.restart("hub")
    assert command.finish().status == 3
    assert_kept_out("the hub stopped during the test")

    cluster.configure(test_timeout="1s")
    assert cluster.rollcall("resume", "--test", "n1").status == 1
    assert_kept_out("did not end within 1 s")

    cluster.configure(test_timeout="5m")
    command = start_held_test(cluster, "n1")
    signal_command(cluster, "KILL")
    command.finish()
    (cluster.folder / "hold").unlink()
    assert results(cluster.rollcall("resume", "--test", "n1").ok()) == {"n1": "passed"}
    assert [action["outcome"] for action in cluster.history("n1")[-3:]] == [
        "skipped", "done", "done"]
    wait_for(lambda: users_ran_on(cluster), {"n1"})


@pytest.mark.thorough
def test_a_node_that_cannot_be_tested_safely_is_left_as_it_is(boot):
    cluster = boot(nodes=4, module_size=0)
    cluster.run("sbatch", "-o/dev/null", "-t5", "-wn1", "--wrap=touch busy; sleep 300",
                user=USER).ok()
    wait_for((cluster.folder / "busy").exists)
    cluster.scontrol_update("n[1-4]", "drain", "Reason=firmware")
    cluster.run("scontrol", "create", "reservation", "reservationname=repair", "starttime=now",
                "duration=60", "nodes=n2", f"users={USER}", "flags=maint").ok()
    submit(cluster, "n2", "--reservation=repair")
    cluster.kill("n3")
    wait_for(lambda: "n3" in cluster.unhealthy())
    answer = cluster.rollcall("resume", "--test", "n[1-3]")
    assert answer.status == 3
    for test, why in zip(answer["tests"], ["jobs still run", "reservation repair", "not report"]):
        assert why in test["detail"]

    cluster.configure(drain="dry-run")
    answer = cluster.rollcall("resume", "--test", "n4")
    assert answer.status == 3 and "dry run" in answer["tests"][0]["detail"]
    cluster.configure(drain="on", test_options="--partition=none")
    answer = cluster.rollcall("resume", "--test", "n4")
    assert answer.status == 3 and "invalid partition" in answer["tests"][0]["detail"].lower()
    assert cluster.reasons() == dict.fromkeys(nodes(1, 4), "firmware")
    assert reservations(cluster) == 0 and users_ran_on(cluster) == set()

    cluster.run("scancel", "--reservation=repair").ok()
    cluster.run("scontrol", "update", "partitionname=all", "disablerootjobs=yes").ok()
    cluster.configure(test_options="--comment=test", test_user=USER)
    answer = cluster.run("rollcall", "resume", "--test", "n[2,4]").ok()
    assert "no test_program is set" in answer.err and "n[2,4]: passed" in answer.out


@pytest.mark.thorough
def test_the_checks_are_fresh_and_what_the_test_brings_out_counts(boot, stage):
    epilog = stage.folder.with_name("epilog")
    epilog.write_text("#!/bin/sh\ntest ! -e /var/tmp/bad-epilog\n")
    epilog.chmod(0o755)
    cluster = boot(nodes=4, module_size=0, slurm=[f"Epilog={epilog}"])
    cluster.scontrol_update("n[1-4]", "drain", "Reason=firmware")
    cluster.on("n1", "touch /var/tmp/bad-fan")
    CONFIG.write_text(CONFIG.read_text() + """
        script fan { command = /bin/sh -c "test ! -e /var/tmp/bad-fan || exit 2"
                     interval = 1h }""")
    cluster.configure(test_program=f"test $SLURMD_NODENAME != n3 || echo '{FALLEN}' >>{KMSG}")
    wait_for(cluster.unhealthy, {"n1": "fail"})
    cluster.on("n1", "rm /var/tmp/bad-fan")
    cluster.on("n2", "touch /var/tmp/bad-fan")
    cluster.on("n4", "touch /var/tmp/bad-epilog")
    answer = cluster.rollcall("resume", "--test", "n[1-4]")
    assert results(answer) == {"n1": "passed", "n2": "failed", "n3": "failed", "n4": "failed"}
    for test, why in zip(answer["tests"][1:], ["script.failed", "hardware.gpu", "epilog"]):
        assert why in test["detail"].lower()
    assert cluster.reasons() == dict.fromkeys(nodes(2, 4), "firmware")


@pytest.mark.thorough
def test_a_node_stays_out_when_slurmctld_stalls_during_its_test(boot):
    cluster = boot_with_program(boot, nodes=2, slurm=["MessageTimeout=2"])
    cluster.rollcall("drain", "n1", "--reason", "new DIMM").ok()
    reasons = cluster.reasons()
    submit(cluster, "n1")
    command = start_held_test(cluster, "n1")
    cluster.kill("slurmctld", "STOP")
    (cluster.folder / "hold").unlink()
    assert command.finish().status == 3
    cluster.kill("slurmctld", "CONT")
    wait_for(lambda: cluster.history("n1")[-1]["outcome"], "skipped")
    assert cluster.reasons() == reasons and users_ran_on(cluster) == set()
    assert reservations(cluster) == 0
    # The job is completing until slurmstepd retries what slurmctld has missed.
    wait_for(lambda: cluster.run("squeue", "-h", "-n", "rollcall-test").out, "", within=150)
    cluster.rollcall("resume", "--test", "n1").ok()


@pytest.mark.thorough
def test_no_job_starts_while_the_drain_is_lifted_even_if_the_hub_dies_then(boot):
    cluster = boot(nodes=2, test_options="--hold",
                   slurm=["PartitionName=urgent Nodes=ALL PriorityTier=100"])
    cluster.scontrol_update("n1", "drain", "Reason=new DIMM")
    for flags in ("overlap", "overlap,flex"):
        name = flags.replace(",", "-")
        cluster.run("scontrol", "create", "reservation", f"reservationname={name}", "starttime=now",
                    "duration=60", "nodes=n1", f"users={USER}", f"flags={flags}").ok()
        submit(cluster, "n1", f"--reservation={name}", "--partition=urgent")
    command = cluster.start("rollcall", "resume", "--test", "n1")
    wait_for(lambda: cluster.run("sinfo", "-h", "-pall", "-nn1", "-o%T").out.strip(), "maint")
    cluster.kill("hub")
    submit(cluster, "n1", "--partition=urgent")
    submit(cluster, "n2", "--partition=urgent")
    wait_for(lambda: users_ran_on(cluster), {"n2"})  # so the scheduler has seen the others
    cluster.restart("hub")
    assert command.finish().status == 3
    wait_for(lambda: reservations(cluster), 0)
    assert cluster.reasons() == {"n1": "new DIMM"} and users_ran_on(cluster) == {"n2"}
