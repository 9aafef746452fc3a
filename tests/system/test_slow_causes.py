"""A slow rank with a cause outside its job. These need both cores, so CI does not run them."""
from pathlib import Path

import pytest

from applications import Lammps
from batch import Batch
from harness import wait_for
from mpis import MPIS

pytestmark = [pytest.mark.stacks, pytest.mark.thorough]

# Large enough that the ranks mostly compute.
LARGE = """lattice fcc 0.8442
region box block 0 24 0 24 0 24
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 1.44 4711 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
fix 1 all nve
run 10000000
"""
# So small that both ranks are mostly inside MPI, where the competitor preempts one of them.
SMALL = (Path(__file__).parents[1] / "applications/melt.lammps").read_text() + "run 10000000\n"
INPUTS = {"large": LARGE, "small": SMALL}
SRUN = "srun --mpi=pmix --cpu-bind=cores"


@pytest.mark.parametrize("launcher, size", [
    (SRUN, "large"), ("mpirun --bind-to core", "large"), (SRUN, "small")])
def test_lammps_is_told_of_a_competitor_beside_one_rank(cluster, launcher, size):
    lmp = Lammps(MPIS["openmpi"]).installed("bin/lmp")
    (cluster.folder / "long.lammps").write_text(INPUTS[size])
    stop = cluster.folder / "stop-competitor"
    stop.unlink(missing_ok=True)
    cluster.on("n1", f"""cp /bin/sh /var/tmp/competitor
        setsid timeout 120 taskset -c 1 /var/tmp/competitor -c 'until [ -e {stop} ]; do :; done' \
            </dev/null >/dev/null 2>&1 &""")
    job = Batch(cluster, f"{launcher} {lmp} -in long.lammps -log none -screen none",
                "--mem=1G", size=("-wn1", "-n2"), env={"OMP_NUM_THREADS": "1"})
    try:
        wait_for(lambda: "[slow.straggler]" in job.log.err or (job, job.ask()), True, within=90)
        why = job.ask()
        found = why.finding("slow.straggler")
        assert (found["ranks"], found["nodes"], found["blame"]) == ("1", "n1", "node"), found
        assert found["evidence"]["cause"] == "competitor"
        assert "the system process competitor" in job.log.err, job
    finally:
        stop.touch()
        job.cancel()
    wait_for(lambda: cluster.run("squeue", "--noheader", "--jobs", job.id).ok().out, "")
    assert job.log.err.count("[slow.straggler]") == 1, job
    assert [finding["blame"] for finding in job.ask()["findings"]
            if finding["code"] == "slow.straggler"] == ["node"]
    assert not cluster.drained()
