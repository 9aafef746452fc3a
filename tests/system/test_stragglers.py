"""Which rank holds a job back. The shapes of tests/programs/imbalance.c run as steps of one job."""
from batch import Batch
from harness import wait_for

SHAPES = ["balanced", "master", "serial", "pipeline", "double"]


def stragglers(answer):
    return [finding for finding in answer["findings"] if finding["code"] == "slow.straggler"]


def test_double_work_is_called_imbalance_and_its_look_alikes_are_not_accused(cluster):
    job = Batch(cluster, f"""export OMPI_MCA_mpi_yield_when_idle=1
        for shape in {" ".join(SHAPES)}; do
            timeout 120 srun --overlap --cpu-bind=none --mpi=pmix \\
                ./imbalance $shape $SLURM_JOB_ID.end &
        done; wait; echo finished""")
    try:
        job.expect("started")
        wait_for(lambda: any(finding["evidence"]["sampled"] >= 7000
                             for finding in stragglers(job.ask())), within=90)
    finally:
        (cluster.folder / f"{job.id}.end").touch()
    job.expect("finished")
    assert "slow." not in job.log.err
    (finding,) = stragglers(job.ask())
    assert (finding["ranks"], finding["severity"], finding["blame"]) == ("2", "info", "job")
    assert "imbalanced" in str(finding["advice"])
