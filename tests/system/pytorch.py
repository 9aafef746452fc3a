"""Real PyTorch for the tests: Debian's, and conda-forge's under `scripts/test --stacks`.

    @pytest.mark.parametrize("torch", TORCHES, ids=str)
    def test_it(cluster, torch):
        job = torch.submit(cluster, "torchrun", install(cluster, "train.py"), "argument")

A rank takes a second or more of CPU and 150 MB to import PyTorch, so start few.
"""
import itertools
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from batch import Batch
from harness import CHECKOUT
from mpis import ENVIRONMENTS, NOT_INSTALLED

# Below the ephemeral range. Each run has its own, so that runs can share a node.
PORTS = itertools.count(24000)


def install(cluster, name):
    """Copies a script of tests/programs to where the jobs run, and returns its name."""
    shutil.copy(CHECKOUT / "tests/programs" / name, cluster.folder)
    return name


@dataclass(frozen=True)
class Torch:
    source: str  # Debian or conda-forge

    def __str__(self):
        return self.source

    @property
    def python(self):
        """The interpreter. Skips the test if it is absent."""
        if self.source == "Debian":
            return Path("/usr/bin/python3")
        if not (ENVIRONMENTS / "pytorch.installed").exists():
            reason = ENVIRONMENTS / "pytorch.skipped"
            pytest.skip(reason.read_text().strip() if reason.exists()
                        else f"pytorch {NOT_INSTALLED}")
        return ENVIRONMENTS / "pytorch/bin/python"

    def script(self, launcher, *program, nodes=2, per_node=2, options=""):
        """A batch script that runs `program`, a Python file and its arguments. `launcher` is:

        srun        a task for each rank, with RANK and WORLD_SIZE from a wrapper
        slurm       the same with no wrapper: the program must read SLURM_PROCID and SLURM_NTASKS
        torchrun    srun starts one torchrun on each node, with `options`
        standalone  torchrun on the first node, with no srun
        python      the program alone, with no srun: for torch.multiprocessing.spawn
        """
        words, port = " ".join(map(str, program)), next(PORTS)
        srun = f"srun --overcommit --cpu-bind=none --nodes={nodes} --ntasks-per-node"
        torchrun = f"{self.python} -m torch.distributed.run --nproc_per_node={per_node} {options}"
        if self.source == "Debian":
            # Its torchrun fails on Python 3.11 without these. Standard output gets a prefix.
            torchrun += " --redirects=1 --tee=1 --monitor_interval=1"
        command = {
            "srun": f"{srun}={per_node} sh -c 'RANK=$SLURM_PROCID WORLD_SIZE=$SLURM_NTASKS "
                    f"exec {self.python} {words}'",
            "slurm": f"{srun}={per_node} {self.python} {words}",
            "torchrun": f"{srun}=1 sh -c 'exec {torchrun} --nnodes={nodes} "
                        f"--node_rank=$SLURM_NODEID --master_addr=$MASTER_ADDR "
                        f"--master_port={port} {words}'",
            "standalone": f"{torchrun} --master_port={port} {words}",
            "python": f"{self.python} {words}",
        }[launcher]
        variables = f"MASTER_ADDR=$SLURMD_NODENAME MASTER_PORT={port} OMP_NUM_THREADS=1"
        return f"export {variables}; {command}"

    def submit(self, cluster, launcher, *program, nodes=2, sbatch=(), **layout):
        """Submits that script, and returns the job. `sbatch` holds further options."""
        nodes = 1 if launcher in ("standalone", "python") else nodes
        return Batch(cluster, self.script(launcher, *program, nodes=nodes, **layout), *sbatch,
                     size=(f"--nodes={nodes}", "--exclusive"))


DEBIAN = Torch("Debian")
CONDA_FORGE = pytest.param(Torch("conda-forge"), marks=[pytest.mark.stacks, pytest.mark.thorough])
TORCHES = [DEBIAN, CONDA_FORGE]
