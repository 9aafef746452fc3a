"""A finding reaches its user once, for all nodes, by whichever way is open."""
import pytest

from harness import SANDBOX, Process, wait_for


def test_the_same_bad_binding_on_every_node_names_them_all(cluster):
    job = cluster.srun("-N8", "-n16", "--cpu-bind=map_cpu:0,0", "true").ok()
    assert job.shown == ["binding.shared-core"] and "n[2-8]" in job.lines[0], job


def test_another_build_on_a_minority_is_named(cluster):
    cluster.give_library(cluster.nodes)
    cluster.on("n6", "cp libmesh-other.so /var/tmp/lib/libmesh.so.1")
    job = cluster.start_job("srun", "-N8", "./solver", 60).expect("[launch.differs]")
    job = cluster.cancel(job)
    assert job.shown == ["launch.differs"], job
    assert "libmesh.so.1 is not the same build on n6 as on the other 7 nodes" in job.lines[0]

    cluster.give_library(cluster.nodes)
    assert cluster.srun("-N8", "./solver").ok().err == ""
    why = cluster.why()
    assert why.codes == [] and "same builds" in str(why["steps"][0]["ruled_out"])

    # A step that ends at once is compared too.
    cluster.on("n6", "cp libmesh-other.so /var/tmp/lib/libmesh.so.1")
    cluster.srun("-N8", "./solver").ok()
    assert cluster.why().codes == ["launch.differs"]


def test_an_array_is_reported_once(cluster):
    cluster.give_library(set())
    array = cluster.run("sbatch", "--parsable", "--array=1-6", "--output=array-%A-%a",
                        "--wrap=srun ./solver", user="nobody").ok().out.strip()
    wait_for(lambda: cluster.run("squeue", "--noheader").ok().out, "")
    outputs = [path.read_text() for path in cluster.folder.glob(f"array-{array}-*")]
    assert len(outputs) == 6
    assert "".join(outputs).count("[launch.missing-library]") == 1, outputs


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
@pytest.mark.parametrize("lacking, named", [
    ({"n3"}, "n3"), pytest.param({"n1"}, "n1", marks=pytest.mark.thorough),
    pytest.param({"n1", "n2", "n3"}, "n[1-3]", marks=pytest.mark.thorough)])
def test_ranks_under_mpirun_get_the_launch_verdict(cluster, mpi, lacking, named):
    cluster.give_library(cluster.nodes - lacking)
    job = cluster.sbatch("-w", "n[1-3]", script=f"mpiexec.{mpi} ./solver")
    assert job.shown == ["launch.missing-library"], job
    assert f"missing on {named}" in job.lines[0]


def mending_prolog(cluster):
    prolog = cluster.folder / "fix"
    prolog.write_text(f"#!/bin/sh\necho export LD_LIBRARY_PATH={cluster.folder}\n")
    prolog.chmod(0o755)
    return str(prolog)


def run_unseen(cluster, env=None):
    """n2's slurmstepd sleeps through the whole life of mpirun's agent. A strict task waits for its
    daemon before exec, which leaves time to stop slurmstepd."""
    cluster.kill("n2", "STOP")
    try:
        watcher = Process(SANDBOX, "on", "n2", "sh", "-ec", """
            await() { timeout 20 sh -c "until $1; do :; done"; }
            echo watching >&2
            stepd=$(await 'ps -o ppid= -C slurmstepd-held')
            trap 'kill -CONT $stepd' EXIT
            kill -STOP $stepd
            await 'ps -o stat= -C hydra_pmi_proxy | grep -q Z'""", cwd=cluster.folder)
        watcher.expect("watching")
        job = cluster.start_job("salloc", "--quiet", "-w", "n2", "env", "ROLLCALL=strict",
                                "mpiexec.mpich", "./solver", env=env)
        watcher.finish().ok()
    finally:
        cluster.kill("n2", "CONT")
    # mpiexec fails if its input ends between its agent's end and its own.
    wait_for(lambda: job.child.poll() is not None)
    return job.finish()


def test_an_agent_that_ends_before_it_is_seen_bears_out_the_check(cluster):
    cluster.give_library(set())
    run_unseen(cluster)
    assert cluster.why().finding("launch.missing-library")["nodes"] == "n2"


def test_an_agent_that_ends_unseen_behind_a_task_prolog_raises_no_alarm(cluster):
    cluster.give_library(set())
    assert run_unseen(cluster, {"SLURM_TASK_PROLOG": mending_prolog(cluster)}).ok().err == ""
    assert cluster.why().codes == []


def test_a_scripts_own_command_is_explained_when_it_fails(cluster):
    cluster.give_library(set())
    job = cluster.sbatch(script="./solver")
    assert job.shown == ["launch.missing-library"], job


def test_a_task_prolog_that_fixes_the_environment_raises_no_alarm(cluster):
    cluster.give_library(set())
    prolog = mending_prolog(cluster)
    assert cluster.srun("-N2", f"--task-prolog={prolog}", "./solver").ok().err == ""


def test_an_salloc_shell_is_reported_what_open_mpi_would_throw_away(cluster):
    cluster.give_library(cluster.nodes - {"n2"})
    shell = cluster.start_job("salloc", "-w", "n[1-2]", "sh", "-c",
                              "mpiexec.openmpi ./solver; cat").expect("[launch.missing-library]")
    assert shell.finish().shown == ["launch.missing-library"]
