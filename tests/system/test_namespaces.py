"""Jobs in namespaces of their own: job_container/tmpfs, and what namespace/linux makes.

Slurm 22.05 has no namespace/linux. So a wrapper starts the real slurmstepd as that plugin does: in
a new PID namespace with its own /proc, and in a user namespace of root's that maps every id."""
import re
import shutil

import pytest

from containers import inside
from harness import HOME, USER, wait_for
from pytorch import DEBIAN, install
from test_crashes import KILLED, log
from test_resources import ADAPTER
from test_stacks import running, stacks_with

WRAP = r"""
stepd=$(command -v slurmstepd)
mkdir -p /run/wrapped
cp "$stepd" /run/wrapped/slurmstepd
echo '#!/bin/sh' >/run/wrapped/wrapper
cat >>/run/wrapped/wrapper <<END
exec unshare --pid --fork --mount-proc nsenter --user=/run/wrapped/user --preserve-credentials \
    sh -c '/run/wrapped/slurmstepd "\$@"; exit' sh "\$@"
END
chmod +x /run/wrapped/wrapper
unshare --user sleep 30 >/dev/null 2>&1 &
while [ /proc/$!/ns/user -ef /proc/self/ns/user ]; do sleep 0.01; done
echo 0 0 4294967295 >/proc/$!/uid_map
echo 0 0 4294967295 >/proc/$!/gid_map
touch /run/wrapped/user
mount --bind /proc/$!/ns/user /run/wrapped/user
kill $!
mount --bind /run/wrapped/wrapper "$stepd"
"""
UNWRAP = 'umount --lazy "$(command -v slurmstepd)" /run/wrapped/user; rm -r /run/wrapped'


@pytest.fixture
def wrapped(cluster):
    """n1 and n2 start each step in namespaces. Only their own mount tables change."""
    cluster.on_each(("n1", "n2"), WRAP)
    yield cluster
    cluster.on_each(("n1", "n2"), UNWRAP)


def test_binding_and_stacks_are_read_in_a_pid_and_user_namespace(wrapped):
    with running(wrapped, "srun", "--mpi=pmi2", "-wn1", "-n2", "--cpu-bind=cores", "sh", "-c",
                 "echo init is $(cat /proc/1/comm) >&2; exec taskset -c 0 sleep 60",
                 says="init is sh\n" * 2) as job:
        stacks_with(wrapped, job, {"clock_nanosleep": "0-1"})
        wait_for(lambda: "binding.shared-core" in wrapped.rollcall("binding", job, user=USER).codes,
                 True)


@pytest.mark.thorough
def test_an_oom_kill_is_known_by_the_hosts_pid(wrapped):
    pid = wrapped.folder / "host-pid"
    pid.unlink(missing_ok=True)
    line = log(f"Memory cgroup out of memory: {KILLED}".replace("$$", f"$(cat {pid})"))
    job = wrapped.start_job("srun", "-wn1", "sh", "-c", "echo up >&2; "
                            f"until [ -s {pid} ]; do sleep 0.05; done; {line}; kill -KILL $$",
                            user="root").expect("up\n")
    wait_for(lambda: "running" in wrapped.steps(wrapped.last_job()).values(), True)
    wrapped.on("n1", f"pgrep --oldest --full '^[a-z/]*sh -c echo up' >{pid}")
    assert job.finish().shown == ["crash.oom"], job
    assert wrapped.srun("-wn1", "sh", "-c", "kill -SEGV $$").shown == ["crash.signal"]


@pytest.mark.thorough
def test_a_deadlock_in_pid_namespaces_is_cancelled(wrapped):
    job = wrapped.srun("--mpi=pmi2", "-wn[1-2]", "-n4", "--rollcall-hang=cancel", "./shapes-mpich",
                       "mismatch")
    assert job.status and job.shown == ["hang.deadlock"], job
    assert wrapped.why().finding("hang.deadlock")["ranks"] == "2"


@pytest.mark.thorough
def test_a_pytorch_hang_in_pid_namespaces_names_its_ranks(wrapped):
    job = DEBIAN.submit(wrapped, "torchrun", install(wrapped, "gloo_shapes.py"), "validation", 0,
                        per_node=1, sbatch=("-wn[1-2]",))
    lines = "rank 0 on n1 .* in DistributedDataParallel.forward .*; rank 1 on n2 .* in barrier"
    try:
        wait_for(lambda: [finding["code"] for finding in job.ask()["findings"]
                          if re.match(lines, finding["summary"])], ["hang.waiting"], within=100)
    finally:
        job.cancel()


@pytest.mark.thorough
def test_a_job_with_its_own_tmp_and_shm_gets_every_verdict(boot):
    cluster = boot(nodes=2, drain="off", memlock_min="1M",
                   slurm=["JobContainerType=job_container/tmpfs", "PrologFlags=Contain"])
    program = shutil.copy(cluster.folder / "shapes-mpich", HOME)
    cluster.write("n1", f"{ADAPTER}/ports/1/state", "4: ACTIVE\n")
    cluster.on("n1", "head -c 235M /dev/zero >/dev/shm/hog")
    assert cluster.srun("-wn1", "-D/", "ls", "-A", "/tmp", "/dev/shm").ok().out.split() == \
        ["/dev/shm:", "/tmp:"]
    assert cluster.srun("-D/", cluster.folder / "shapes-mpich").shown == ["launch.not-found"]
    # A script's status of 127 is not blamed on a file that only the job can see.
    script, failing = HOME / "wrapper.sh", HOME / "failing.sh"
    for path, text in (script, "/tmp/own"), (failing, "exit 127"):
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
    steps = f"timeout 30 srun cp {failing} /tmp/own && timeout 30 srun {script}"
    failed = cluster.run("salloc", "-D/", "-wn1", "sh", "-c", steps, user=USER)
    assert (failed.status, failed.shown) == (127, []), failed
    # A file that only the host has is missing for the job.
    script.write_text(f"#!/bin/sh\n{cluster.folder}/shapes-mpich\n")
    hidden = cluster.srun("-D/", "-wn1", "-n2", script)
    assert (hidden.status, hidden.shown) == (127, ["launch.not-found"]), hidden
    # The program is in the job's own /tmp, which the daemon does not see.
    launch = ("srun", "-D/", "--mpi=pmi2", "-N2", "-n4")
    command = ("sh", "-c",
               f"mkdir /tmp/$$; cp {program} /tmp/$$; exec /tmp/$$/shapes-mpich mismatch")
    with running(cluster, *launch, *command, says="[hang.deadlock]") as job:
        stacks_with(cluster, job, {"MPI_Barrier": "2", "main": "0-3"})
        assert cluster.rollcall("binding", job, user=USER).codes == ["binding.ok"]
        assert "launch.fabric" not in cluster.rollcall("why", job).codes


@pytest.mark.thorough
def test_a_container_is_checked_in_a_job_with_its_own_mounts(boot):
    command = inside("charliecloud", "glibc")
    cluster = boot(nodes=1, slurm=["JobContainerType=job_container/tmpfs", "PrologFlags=Contain"])
    job = cluster.srun("-D/", *command, "/gone", env={"USER": USER})
    assert job.shown == ["launch.not-found"] and "in the container" in job.err, job
