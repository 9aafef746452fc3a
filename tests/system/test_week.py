"""The admin's week, as the guide tells it. NVML is a stand-in, and the kernel log a file."""
import re
from concurrent.futures import ThreadPoolExecutor

from harness import OTHER_USER, SLOW_HEARTBEAT, USER, wait_for

LOST = 15
TOLD = "The machine is at fault, not your program."
# Slurm starts a requeued job only once its credential has expired.
SLURM = ["GresTypes=gpu", "AuthInfo=cred_expire=5",
         "SchedulerParameters=bf_interval=1,batch_sched_delay=0,sched_interval=1"]
# Its first run crashes when it is released, as a program does that has lost its GPU.
TRAIN = """#!/bin/sh
echo "training on $SLURMD_NODENAME"
[ -e crash ] && exit 0
echo $SLURMD_NODENAME $SLURM_STEP_GPUS >running
until [ -e crash ]; do sleep .1; done
exit 1
"""
# It waits for its verdict, so that the test can look at the queue meanwhile.
BURN_IN = """#!/bin/sh
cd "$(dirname "$0")"
touch testing
until [ -s verdict ]; do sleep .1; done
status=$(cat verdict)
rm testing verdict
[ "$status" = 0 ] || echo "GPU memory test failed" >&2
exit "$status"
"""


def text_of(path):
    return path.read_text() if path.exists() else ""


def test_a_week_from_a_fault_to_a_rescued_job_and_a_repaired_node(boot):
    cluster = boot(nodes=2, module_size=0, hold="1h", notify_gather="1h", heartbeat=SLOW_HEARTBEAT,
                   slurm=SLURM)
    folder, mail = cluster.folder, cluster.folder / "mail"
    for name, script in (("secret-model", TRAIN), ("burn-in", BURN_IN)):
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    cluster.configure(notify_command=f"cat >>{mail}", test_program=folder / "burn-in")
    gpus = {node: cluster.gpus(node, count=2) for node in cluster.nodes}

    def submit(*options, user):
        return cluster.run("sbatch", "--parsable", "-t3", "--output=%j.out", *options,
                           user=user).ok().out.strip()

    def output(job):
        return text_of(folder / f"{job}.out")

    def state(job):
        return re.search(r"JobState=(\w+)", cluster.run("scontrol", "show", "job", job).out)[1]

    def says(*command, user="root"):
        return cluster.run("rollcall", *command, user=user).out

    # A GPU falls off the bus under a job. Its owner is told, and so are the admins.
    job = submit("--rollcall-requeue", "--gres=gpu:1", "--wrap=srun ./secret-model", user=USER)
    node, gpu = wait_for(lambda: text_of(folder / "running")).split()
    [spare] = cluster.nodes - {node}
    gpus[node].set(gpu, error=LOST)
    cluster.on(node, f"echo '3,9,9,-;NVRM: Xid (PCI:{gpus[node].pci(int(gpu))[:-2]}): 79, GPU has"
                     " fallen off the bus.' >>/var/tmp/root/dev/kmsg")
    wait_for(cluster.drained, {node})
    wait_for(lambda: TOLD in output(job))
    cluster.configure(notify_gather="0s")  # only now, however slow the machine is
    hit = f"fault hit job {job} ({USER})"
    assert hit in wait_for(lambda: text_of(mail)) and f"Drained {node}: " in text_of(mail)

    # The job crashes, and finishes elsewhere with its earlier output kept.
    (folder / "crash").touch()
    wait_for(lambda: state(job), "COMPLETED", within=60)
    assert re.fullmatch(rf"training on {node}\n.*requeueing job {job} .*training on {spare}\n",
                        output(job), re.DOTALL), output(job)
    assert output(job).count(TOLD) == 1
    assert hit in says("history", user=OTHER_USER)

    # The morning's report, and the text for the vendor.
    report = cluster.rollcall("report", user=USER)
    assert {finding["nodes"] for finding in report["waiting"]} == {node}
    assert [(one["job"], one["user"], one["requeued"]) for one in report["jobs"]] == [
        (job, USER, True)]
    assert {row["nodes"] for row in report["lost"]} == {node}
    assert len(says("report").splitlines()) <= 24
    wait_for(lambda: re.search(r"(?m)^> .* Xid ", says("evidence", node)))
    evidence = says("evidence", node)
    assert "GPU has fallen off the bus" in evidence and gpus[node].uuid(int(gpu)) in evidence
    assert not re.search(f"{USER}|secret-model|{folder}", evidence)

    # The GPU is replaced. A user's job waits for the node through a failing and a passing test.
    gpus[node].reset()
    wait_for(lambda: cluster.check(node, "gpu"), "ok")
    waiting = submit("-w", node, "--wrap=test ! -e testing && echo ran", user=OTHER_USER)

    def resume_with_test(verdict):
        with ThreadPoolExecutor(1) as pool:
            resume = pool.submit(cluster.run, "rollcall", "resume", "--test", node)
            wait_for(lambda: (folder / "testing").exists() or resume.done())
            during = state(waiting)
            (folder / "verdict").write_text(verdict)
            assert during == "PENDING"
            return resume.result()

    failed = resume_with_test("1")
    assert failed.status == 1 and "GPU memory test failed" in failed.out + failed.err, failed
    assert "node.test-failed" in cluster.reasons()[node] and state(waiting) == "PENDING"
    assert "node.test-failed" in says("report")
    resume_with_test("0").ok()
    wait_for(lambda: output(waiting), "ran\n")
    assert cluster.drained() == set()
    wait_for(lambda: cluster.rollcall("report")["waiting"], [])

    assert hit in says("node", node, user=USER)
    past = [entry["text"] for entry in cluster.rollcall("node", node)["past"] if "verb" in entry]
    assert [re.split("[;:]", text)[0] for text in past if not text.startswith("kept")][1:] == [
        "requeued a job that failed here", "tested by root", "tested by root", "resumed by root"]
    assert hit in past[0] and "tested by root: passed" in past
