"""Every process of a job counts towards its binding. Nodes have CPUs 0 and 1."""
import json

import pytest

from harness import USER, wait_for

POOL = """\
import multiprocessing, sys, time

def work(seconds):
    with open("/proc/self/comm", "w") as name:
        name.write("python3-worker")
    end = time.time() + seconds
    while sys.argv[1] == "busy" and time.time() < end:
        pass
    time.sleep(max(end - time.time(), 0))

workers, seconds = int(sys.argv[2]), float(sys.argv[3])
with multiprocessing.Pool(workers, maxtasksperchild=1) as pool:
    pool.map(work, [seconds] * workers * int(120 / seconds), 1)
"""
SPIN = "sh -c 'while :; do :; done'"
CODE = "binding.oversubscribed"
IDLE = "share CPU 0 while allocated CPU 1 idles"


@pytest.fixture
def jobs(cluster):
    """Submits scripts, each to both CPUs of a node of its own, and cancels them afterwards."""
    (cluster.folder / "pool.py").write_text(POOL)
    started = []

    def submit(script):
        started.append(cluster.run("sbatch", "--parsable", "-n1", "-c2", "--output=%j.out",
                                   f"--wrap={script}", user=USER).ok().out.strip())
        return started[-1]
    yield submit
    cluster.run("scancel", *started).ok()


def output(cluster, job):
    path = cluster.folder / f"{job}.out"
    return path.read_text() if path.exists() else ""


def assert_told(cluster, job, words):
    wait_for(lambda: f"[{CODE}]" in output(cluster, job), within=60)
    assert words in output(cluster, job)
    for command in ("why", "binding"):
        answer = cluster.rollcall(command, job, user=USER)
        assert (answer.codes, answer.finding(CODE)["severity"]) == ([CODE], "warn"), answer


def test_workers_that_fight_over_one_core_are_reported_and_their_look_alikes_are_not(cluster, jobs):
    fitting = jobs("python3 pool.py busy 2 120")
    quiet = [fitting, jobs("taskset -c 0 python3 pool.py idle 8 120"),
             jobs(f"for i in 1 2 3; do timeout 5 taskset -c 0 {SPIN} & done; sleep 120"),
             jobs("srun -n2 -c1 python3 pool.py busy 1 120")]
    ranks = jobs("mpirun.openmpi -np 1 python3 pool.py busy 2 120")
    script = jobs("taskset -c 0 python3 pool.py busy 2 120")
    assert_told(cluster, ranks, f"2 busy processes of rank 0 {IDLE}")
    assert "--bind-to none" in output(cluster, ranks)
    assert_told(cluster, script, f"2 busy processes of the batch script {IDLE}")
    for job in quiet:
        assert (output(cluster, job), cluster.rollcall("why", job).codes) == ("", [])
    assert cluster.rollcall("binding", fitting).codes == ["binding.ok"]
    assert "  script  [B/B]  CPUs 0-1; 2 of " in cluster.run("rollcall", "binding", fitting).out
    assert cluster.rollcall("binding", quiet[1]).codes == []
    assert cluster.rollcall("binding", quiet[3]).codes == ["binding.ok"]


@pytest.mark.thorough
def test_orphans_short_lived_workers_and_background_programs_count(cluster, jobs):
    pinned = f"timeout 45 taskset -c 0 {SPIN}"
    orphans = jobs(f"(setsid {pinned} & echo $! >orphans); "
                   f"(env -i {pinned} & echo $! >>orphans); sleep 120")
    brief = jobs("taskset -c 0 python3 pool.py busy 3 0.7")
    beside = jobs(f"{pinned} & srun -c2 {pinned}")
    try:
        assert_told(cluster, orphans, f"2 busy processes of the batch script {IDLE}")
        assert_told(cluster, brief, f"busy processes of the batch script {IDLE}")
        assert_told(cluster, beside, f"the batch script shares CPU 0 with step {beside}.0")
    finally:  # proctrack/linuxproc loses orphans
        node = cluster.run("squeue", "--noheader", "--format=%N", "--jobs", orphans).out.strip()
        cluster.on(node, f"kill $(cat {cluster.folder}/orphans)")


@pytest.mark.thorough
def test_a_pool_too_large_for_its_job_is_reported_and_a_pipeline_is_not(cluster, jobs):
    pipeline = jobs("srun -n1 -c1 --exact sh -c 'yes | gzip | wc -c'")
    pool = jobs("python3 pool.py busy 4 120")
    assert_told(cluster, pool, "4 busy processes of the batch script share CPUs 0-1")
    assert "--cpus-per-task=4" in output(cluster, pool)
    assert CODE not in output(cluster, pipeline)


@pytest.mark.thorough
def test_the_interactive_step_of_salloc_is_judged(boot):
    cluster = boot(nodes=1, slurm=["LaunchParameters=use_interactive_step",
                                   'InteractiveStepOptions="--interactive sh run"'])
    (cluster.folder / "pool.py").write_text(POOL)
    (cluster.folder / "run").write_text("taskset -c 0 python3 pool.py busy 2 120\n")
    job = cluster.cancel(cluster.start_job("salloc", "-n1", "-c2").expect(f"[{CODE}]"))
    assert f"2 busy processes of the interactive shell {IDLE}" in job.err


def test_a_process_is_judged_with_its_descendants_and_none_is_counted_twice(cluster):
    (cluster.folder / "pool.py").write_text(POOL)

    def judge(cpus, pids):
        script = (f"timeout 30 taskset -c {cpus} /usr/bin/python3 pool.py busy 2 120 & "
                  'until [ "$(pgrep -cg $! python3-worker)" = 2 ]; do sleep 0.05; done; '
                  f"rollcall binding --json --pids {pids}; kill $!")
        return json.loads(cluster.run("sh", "-c", script).out)
    finding, = judge("0", "$! $!")["findings"]
    assert finding["summary"].startswith(f"2 busy processes of rank 0 {IDLE}")
    listed = judge("0,1", "$(pgrep -g $! python3)")
    assert [finding["code"] for finding in listed["findings"]] == ["binding.ok"], listed
    assert [row["busy"] for row in listed["layouts"][0]["rows"]] == [1, 1]
