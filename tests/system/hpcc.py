"""The HPC Challenge suite, as Debian builds it with Open MPI."""


def prepare_hpcc(folder):
    (folder / "hpccmemf.txt").write_text("Total=4\n")
    (folder / "hpccoutf.txt").unlink(missing_ok=True)


def hpcc_verifies(folder):
    results = (folder / "hpccoutf.txt").read_text().splitlines()
    return "Success=1" in results and "MPIRandomAccess_Errors=0" in results
