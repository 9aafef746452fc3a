"""What `why`, `watch` and --rollcall-report say of a step's time and resources."""
import re

import jsonschema
import pytest

from batch import Batch, launch
from harness import USER, wait_for
from test_openapi import SPEC, strict

MB = 1 << 20
# It fills 100 MB, and then sleeps until the file exists.
HOARD = """import os, time
data = b'x' * (100 << 20)
while not os.path.exists('measured'): time.sleep(0.1)"""


def performance(job, *members):
    """Waits until a step of the job has these members."""
    def look():
        answer = job.ask()
        steps = answer["steps"] if answer.status in (0, 1) else []
        found = [step["performance"] for step in steps
                 if set(members) <= set(step.get("performance", {}))]
        return found and found[-1]
    summary = wait_for(look, within=60)
    jsonschema.validate(summary, strict(SPEC["components"]["schemas"]["Performance"]))
    return summary


def test_why_and_the_report_say_where_time_and_resources_went(cluster):
    mpi = Batch(cluster, "srun --mpi=pmix ./imbalance double measured", "--rollcall-report",
                env={"OMPI_MCA_mpi_yield_when_idle": "1"})
    plain = Batch(cluster, f'/usr/bin/python3 -c "{HOARD}"', "--mem=400", "--rollcall-hang=off",
                  "--rollcall-report", size=("-N1", "-c2"))
    try:
        assert performance(mpi, "waiting", "cpus")["waiting"]["size"] == 4
        wait_for(lambda: performance(plain, "memory")["memory"]["peak_bytes"] >= 100 * MB)
        summary = performance(plain, "cpus", "memory")
        assert summary["cpus"]["cores"] == 2 and summary["cpus"]["idle_cores"] >= 1
        assert summary["memory"]["peak_bytes"] < 200 * MB and "waiting" not in summary
        wait_for(lambda: re.search(r"Recent waiting.*\n +0  \d{4}\n",
                                   cluster.run("rollcall", "watch", mpi.id, user=USER).out))
        assert "has ended" not in mpi.log.err
    finally:
        (cluster.folder / "measured").touch()
    wait_for(lambda: cluster.run("squeue", "--noheader").ok().out, "")
    assert re.search(r"batch has ended\n.*CPUs: .*\n.*memory: .* 400 MB", plain.log.err), plain
    assert "batch has ended" not in mpi.log.err
    assert mpi.log.err.count(f"rollcall: step {mpi.id}.0 has ended\n") == 1, mpi
    text = cluster.run("rollcall", "why", mpi.id, user=USER).out
    for line in ("  waiting: ", "  CPUs: ", "  memory: peak of "):
        assert text.count(line) == mpi.log.err.count(line) == 1, (text, mpi)


@pytest.mark.thorough
def test_the_report_is_printed_once_under_each_mpirun(cluster):
    jobs = [Batch(cluster, launch(mpi, "mpirun", "shapes", "loop", "looped")
                  + "; while [ ! -e reported ]; do sleep .1; done", "--rollcall-report")
            for mpi in ("openmpi", "mpich")]
    try:
        for job in jobs:
            wait_for(lambda job=job: performance(job, "waiting")["waiting"]["sampled_ranks"], 4)
            performance(job, "waiting", "cpus")
        (cluster.folder / "looped").touch()
        for job in jobs:
            job.expect("waiting: the 4 ranks spent")
    finally:
        (cluster.folder / "looped").touch()
        (cluster.folder / "reported").touch()
    wait_for(lambda: cluster.run("squeue", "--noheader").ok().out, "")
    assert [job.log.err.count(".0 has ended") for job in jobs] == [1, 1], jobs


@pytest.mark.thorough
def test_a_finished_steps_cpu_time_includes_what_came_after_the_last_sample(cluster):
    burn = "import time\ntime.sleep(5.2)\nwhile time.process_time() < 1: pass"
    cluster.srun("-n1", "/usr/bin/python3", "-c", burn).ok()
    wait_for(lambda: cluster.why()["steps"][0]["state"], "completed")
    cpus = cluster.why()["steps"][0]["performance"]["cpus"]
    assert 850 < cpus["percent"] / 100 * cpus["cores"] * cpus["duration"] < 1600, cpus
