"""The four MPIs that the tests run, and where the applications built for each are installed.

scripts/lib/packages.sh installs them: Debian's in /usr, and conda-forge's in environments.
"""
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import CHECKOUT, call

ENVIRONMENTS = Path("/var/cache/rollcall-tests")
NOT_INSTALLED = "is not installed; scripts/test --stacks installs it"

# conda-forge's wrappers would otherwise call conda-forge's compilers.
SYSTEM_COMPILERS = {f"{mpi}_{language}": compiler for mpi in ("OMPI", "MPICH")
                    for language, compiler in (("CC", "gcc"), ("CXX", "g++"), ("FC", "gfortran"))}


@dataclass(frozen=True)
class Mpi:
    name: str
    family: str      # openmpi or mpich
    source: str      # Debian or conda-forge
    packages: tuple  # the applications that the source builds for it

    def prefix(self, package=None):
        """Where the MPI is, or the application with its MPI. Skips the test if it is absent."""
        if package and package not in self.packages:
            pytest.skip(f"{self.source} has no {package} for {self.name}")
        if self.source == "Debian":
            return Path("/usr")
        name = self.name if package in (None, "mpi4py") else f"{self.name}-{package}"
        if not (ENVIRONMENTS / f"{name}.installed").exists():
            reason = ENVIRONMENTS / f"{name}.skipped"
            pytest.skip(reason.read_text().strip() if reason.exists()
                        else f"{name} {NOT_INSTALLED}")
        return ENVIRONMENTS / name

    def tool(self, name, package=None):
        """The path of its mpiexec or mpicc."""
        suffix = f".{self.family}" if self.source == "Debian" else ""
        return self.prefix(package) / "bin" / (name + suffix)

    def launcher(self, kind, package=None):
        """The command that starts ranks; `kind` is srun or mpirun."""
        if kind == "srun":
            return "srun --mpi=" + {"openmpi": "pmix", "mpich": "pmi2"}[self.family]
        mpiexec = self.tool("mpiexec", package)
        if self.name == "openmpi5":
            # The sandbox allows oversubscription, with which it puts every rank on the first node.
            return f"env -u PRTE_MCA_rmaps_default_mapping_policy {mpiexec}"
        return mpiexec.name if self.source == "Debian" else str(mpiexec)

    def build_programs(self, folder):
        """Compiles the test programs into a folder that has Debian's builds already."""
        if not (folder / f"mismatch-f08-{self.name}").exists():
            call(CHECKOUT / "tests/programs/build", folder, self.name, self.prefix(),
                 env=SYSTEM_COMPILERS).ok()


MPIS = {mpi.name: mpi for mpi in [
    Mpi("openmpi", "openmpi", "Debian", ("mpi4py", "hdf5", "lammps", "gromacs", "qe", "hpcc")),
    Mpi("mpich", "mpich", "Debian", ("hdf5",)),
    Mpi("openmpi5", "openmpi", "conda-forge", ("mpi4py", "hdf5", "lammps", "gromacs", "qe")),
    Mpi("mpich43", "mpich", "conda-forge", ("mpi4py", "hdf5", "lammps")),
]}
