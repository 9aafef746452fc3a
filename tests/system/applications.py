"""Real applications, with inputs that take seconds. The inputs are in tests/applications."""
import re
import shutil

import pytest

from harness import CHECKOUT, call
from hpcc import hpcc_verifies, prepare_hpcc
from mpis import NOT_INSTALLED, SYSTEM_COMPILERS

INPUTS = CHECKOUT / "tests/applications"


class Application:
    """One application, as it is built for one MPI."""

    package = None      # its name in Mpi.packages
    held_file = "seed"  # a file that only rank 0 opens, after MPI_Init
    waiting = "[CRW]"   # what `rollcall watch` shows for the other ranks while that open blocks
    ranks = 4
    result_count = None

    def __init__(self, mpi):
        self.mpi, self.prefix = mpi, mpi.prefix(self.package)

    def installed(self, path):
        """The full path of one of its files. Skips the test if that is absent."""
        if not (self.prefix / path).exists():
            assert self.mpi.source == "Debian", f"{self.prefix} has no {path}"
            pytest.skip(f"{self.package} {NOT_INSTALLED}")
        return self.prefix / path

    def prepare(self, folder):
        """Writes the inputs, and returns the command of a rank."""
        raise NotImplementedError

    def results(self, folder, output):
        """What a run has computed, without timings."""
        return re.findall(r"^result .*", output, re.MULTILINE)


class Mpi4py(Application):
    package = "mpi4py"
    options = ""
    features = ["buffers", "pickles", "threads", "io"]

    @property
    def result_count(self):
        return len(self.features)

    def prepare(self, folder):
        python = self.installed("bin/python3")
        if self.mpi.source == "Debian":
            self.installed("lib/python3/dist-packages/numpy")
        shutil.copy(INPUTS / "mpi4py_features.py", folder)
        (folder / "seed").write_text("42\n")
        return f"{python} {self.options} mpi4py_features.py {' '.join(self.features)}"


class Mpi4pyOneSided(Mpi4py):
    features = ["one_sided"]

    def prepare(self, folder):
        # Debian's config excludes the one component of Open MPI 4.1 that does this over TCP.
        setting = "env OMPI_MCA_osc=pt2pt " if self.mpi.name == "openmpi" else ""
        return setting + super().prepare(folder)


class Mpi4pyFutures(Mpi4py):
    options = "-m mpi4py.futures"
    features = ["futures"]
    waiting = "[CRWp]"


class Hdf5(Application):
    package = "hdf5"
    result_count = 4

    def prepare(self, folder):
        if self.mpi.source == "Debian":
            flags = [f"-I{self.installed(f'include/hdf5/{self.mpi.family}')}",
                     f"-lhdf5_{self.mpi.family}"]
        else:
            flags = ["-lhdf5"]
        call(self.mpi.tool("mpicc", self.package), "-Wall", "-Wextra", "-Werror", "-o",
             folder / "columns", INPUTS / "hdf5_columns.c", *flags, env=SYSTEM_COMPILERS).ok()
        (folder / "seed").write_text("42\n")
        return "./columns"


class Lammps(Application):
    package = "lammps"
    held_file = "melt.lammps"
    result_count = 5

    def prepare(self, folder):
        shutil.copy(INPUTS / self.held_file, folder)
        return f"{self.installed('bin/lmp')} -in {self.held_file}"

    def results(self, folder, output):
        return re.findall(r"^ *\d+(?: +-?\d[\d.]*){3} *$", output, re.MULTILINE)


class Gromacs(Application):
    package = "gromacs"
    held_file = "md.log"
    result_count = 5

    def gmx(self, folder, *arguments, **options):
        call(self.installed("bin/gmx_mpi"), *arguments, cwd=folder, **options).ok()

    def prepare(self, folder):
        self.gmx(folder, "grompp", "-f", INPUTS / "water.mdp", "-p", INPUTS / "water.top",
                 "-c", self.installed("share/gromacs/top/spc216.gro"))
        (folder / self.held_file).touch()
        (folder / self.held_file).chmod(0o666)
        return f"{self.installed('bin/gmx_mpi')} -nobackup mdrun -reprod -dlb no -nb cpu"

    def results(self, folder, output):
        self.gmx(folder, "energy", "-dp", "-xvg", "none", stdin="Potential\nPressure\n\n")
        return (folder / "energy.xvg").read_text().splitlines()


class QuantumEspresso(Application):
    package = "qe"
    held_file = "silicon.pw"
    result_count = 2

    def prepare(self, folder):
        call(self.installed("bin/ld1.x"), stdin=(INPUTS / "silicon.ld1").read_text(),
             cwd=folder).ok()
        shutil.copy(INPUTS / self.held_file, folder)
        return f"{self.installed('bin/pw.x')} -npool 2 -in {self.held_file}"

    def results(self, folder, output):
        return re.findall(r"^! +total energy .*|highest occupied level.*", output, re.MULTILINE)


class Hpcc(Application):
    package = "hpcc"
    held_file = "hpccmemf.txt"
    ranks = 2
    result_count = 5

    def prepare(self, folder):
        prepare_hpcc(folder)
        return str(self.installed("bin/hpcc"))

    def results(self, folder, output):
        """Its other residuals are of data seeded by the clock."""
        assert hpcc_verifies(folder)
        return re.findall(r"^HPL_(?:N|RnormI|Anorm1|Xnorm1|BnormI)=.*",
                          (folder / "hpccoutf.txt").read_text(), re.MULTILINE)


APPLICATIONS = {"mpi4py": Mpi4py, "one_sided": Mpi4pyOneSided, "futures": Mpi4pyFutures,
                "hdf5": Hdf5, "lammps": Lammps, "gromacs": Gromacs, "qe": QuantumEspresso,
                "hpcc": Hpcc}
