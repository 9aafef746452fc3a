"""A launch check that runs after exec says what one before exec would have."""
from files import put
from harness import call


def test_a_program_that_removes_itself_and_fails_was_not_missing(cluster):
    put(cluster.folder / "once", '#!/bin/sh\nrm -f "$0"; exit 2\n')
    cluster.on("n2", "cp once /var/tmp/once; chown nobody /var/tmp/once; chmod 1777 /var/tmp")
    job = cluster.srun("-wn2", "/var/tmp/once")
    assert (job.status, job.lines) == (2, []), job


def test_a_mismatch_that_ranks_survive_names_all_their_nodes(cluster):
    assert cluster.srun("-wn[1-3]", "./sum-mpich").ok().shown == ["launch.mpi-mismatch"]
    finding = cluster.why().finding("launch.mpi-mismatch")
    assert (finding["nodes"], finding["ranks"]) == ("n[1-3]", "0-2")


def test_a_program_with_its_own_loader_is_checked_with_that(cluster):
    call("sh", "-ec", """
        loader=$(readelf -p .interp /bin/true | grep -o '/.*'); cp $loader .
        echo 'int main(void) {}' | cc -xc - -xnone -o own-loader -Wl,--no-as-needed ./libmesh.so.1 \
            -Wl,--dynamic-linker=$PWD/${loader##*/}""", cwd=cluster.folder).ok()
    job = cluster.srun("-wn2", "./own-loader")
    assert job.shown == ["launch.missing-library"] and "libmesh.so.1" in job.lines[0], job
