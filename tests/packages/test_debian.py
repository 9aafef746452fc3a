"""The Debian packages, on a cluster that has never seen Rollcall or its build dependencies."""
import re

import pytest

from built import VERSION, WORK
from clean_root import DAEMONS, clean_cluster
from harness import USER, call, wait_for

# The most exposure, of 100, that systemd-analyze may find. The node daemon must see everything.
EXPOSURE = {"rollcall-hub": 48, "rollcalld": 91}


@pytest.fixture
def cluster(tmp_path):
    with clean_cluster(tmp_path) as cluster:
        yield cluster


def configure(cluster, line):
    cluster.on("head", f"echo '{line}' >>/etc/slurm/rollcall.conf")


def node(cluster, name):
    return next(node for node in cluster.rollcall("status")["nodes"] if node["name"] == name)


def health(cluster):
    status = cluster.rollcall("status")
    return '"nodes"' in status.out and {node["name"]: node["health"] for node in status["nodes"]}


def follow_the_readme(cluster, build):
    """Ends with n2 drained. The one addition is `root`, under which the test makes the fault."""
    cluster.everywhere(lambda host: cluster.install(host, build))
    assert not any(cluster.everywhere(cluster.is_running))
    configure(cluster, "hub = head")
    configure(cluster, "root = /var/tmp/root")
    cluster.everywhere(lambda host: cluster.on(host, f"systemctl enable --now {DAEMONS[host]}"))
    cluster.on("head", "cat /usr/share/rollcall/plugstack.conf.example >>/etc/slurm/plugstack.conf")
    wait_for(lambda: health(cluster), {"n1": "ok", "n2": "ok"})
    cluster.run("rollcall", "doctor").ok()
    assert cluster.srun("./no-such-program").shown == ["launch.not-found"]

    cluster.fragment("n2")
    wait_for(lambda: node(cluster, "n2")["would_drain"], within=60)
    assert cluster.drained() == set() and cluster.history()[-1]["dry_run"]
    configure(cluster, "drain = on")
    configure(cluster, "tracker = on")
    wait_for(cluster.drained, {"n2"})
    assert "bigphys.fragmented" in cluster.reasons()["n2"]
    wait_for(lambda: "librollcall-mpi.so" in cluster.srun("printenv", "LD_PRELOAD").out)


def hold_a_job(cluster, then):
    """Starts a job whose first step runs `then` once `release` has been called."""
    job = cluster.submit(f"srun sh -c 'touch started; until [ -e go ]; do sleep 0.1; done; {then}'"
                         "; srun echo second step")
    wait_for(lambda: (cluster.folder / "started").exists())
    wait_for(lambda: list(cluster.steps(job).values()).count("running"), 2)
    return job


def release(cluster, job):
    """Lets the job end, and returns its output."""
    (cluster.folder / "go").touch()
    wait_for(lambda: "JobState=COMPLETED" in cluster.run("scontrol", "show", "job", job).out)
    return (cluster.folder / f"{job}.out").read_text()


def remove(cluster, verb):
    cluster.everywhere(lambda host: cluster.on(host, f"apt-get {verb} --yes rollcall"))
    assert not any(cluster.everywhere(cluster.is_running))
    assert cluster.on_each(DAEMONS, "find /usr -name '*rollcall*'") == [""] * len(DAEMONS)


def test_the_readmes_steps_drain_a_node_and_removal_leaves_slurm_as_it_was(cluster):
    follow_the_readme(cluster, "debian")
    healthy = cluster.srun("hostname").ok()
    assert (healthy.out, healthy.err) == ("n1\n", "")
    job = hold_a_job(cluster, "echo first step")
    assert "python" not in cluster.on("n1", "dpkg-query --show")
    wait_for(lambda: cluster.rollcall("stacks", job).status, 0)
    assert release(cluster, job) == "first step\nsecond step\n"

    cluster.on("head", ": >/etc/slurm/plugstack.conf; rollcall resume n2")
    remove(cluster, "purge")
    after = cluster.srun("-N2", "hostname").ok()
    assert (sorted(after.out.split()), after.err) == (["n1", "n2"], "")
    cluster.on("head", "test -s /etc/slurm/rollcall.conf; test -n \"$(ls /var/lib/rollcall)\"")


def test_an_upgrade_loses_nothing_and_jobs_start_even_after_a_careless_removal(cluster):
    def verdict(job):
        return [(finding["code"], finding["nodes"], finding["summary"])
                for finding in cluster.rollcall("why", job)["findings"]]

    def history():
        return [[action[key] for key in ("id", "time", "verb", "nodes", "reason", "outcome")]
                for action in cluster.history()]

    follow_the_readme(cluster, "released")
    cluster.srun("sh", "-c", "kill -ABRT $$")
    crashed = cluster.last_job()
    running = hold_a_job(cluster, "kill -SEGV $$")
    wait_for(lambda: cluster.history()[-1]["outcome"], "done")
    before = wait_for(lambda: verdict(crashed)), history(), cluster.reasons()

    cluster.install("head", "debian")
    cluster.everywhere(lambda host: cluster.install(host, "debian"))
    wait_for(lambda: health(cluster), {"n1": "ok", "n2": "fail"}, within=60)
    for name in cluster.nodes:
        wait_for(lambda: cluster.rollcall("node", name)["version"], VERSION)
    assert (verdict(crashed), history(), cluster.reasons()) == before
    assert list(cluster.steps(running).values()) == ["running"] * 2
    assert cluster.srun("./no-such-program").shown == ["launch.not-found"]

    # The first step has the old plugin, and the second the new one.
    output = release(cluster, running)
    assert re.findall(r"\[([a-z]+\.[a-z-]+)\]$", output, re.MULTILINE) == ["crash.signal"], output
    assert output.endswith("second step\n") and "ld.so" not in output
    wait_for(lambda: sorted(cluster.steps(running).values()), ["completed", "completed", "failed"])
    assert cluster.rollcall("why", running, user=USER).codes == ["crash.signal"]

    configure(cluster, "hold = 1s")
    cluster.heal("n2")
    wait_for(cluster.drained, set(), within=60)
    cluster.run("rollcall", "doctor").ok()

    remove(cluster, "remove")  # plugstack.conf still names the plugin
    assert sorted(cluster.srun("-N2", "hostname").ok().out.split()) == ["n1", "n2"]


@pytest.mark.parametrize("daemon", EXPOSURE)
def test_systemd_accepts_the_packaged_unit_and_finds_it_confined(daemon, tmp_path):
    for package in (WORK / "debian").glob("rollcall*.deb"):
        call("dpkg-deb", "--extract", package, tmp_path).ok()
    unit = tmp_path / f"{daemon}.service"
    text = (tmp_path / "lib/systemd/system" / unit.name).read_text()
    unit.write_text(text.replace("=/usr/sbin/", f"={tmp_path}/usr/sbin/"))
    verdict = call("systemd-analyze", "verify", "--man=no", unit).ok()
    assert "rollcall" not in verdict.out + verdict.err
    call("systemd-analyze", "security", "--offline=yes", f"--threshold={EXPOSURE[daemon]}",
         unit).ok()
