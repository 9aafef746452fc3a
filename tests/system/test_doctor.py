"""rollcall doctor is quiet where all is well, and gives the fix for each thing that is not.

Most faults are staged in a copy of the configs, which only the doctor is shown."""
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import CONFIG, HOME, USER, call, sandbox, wait_for
from wire import send_to_hub, signed

PLUGSTACK = HOME / "etc/plugstack.conf"


def doctor(host, *before, user="root", **env):
    """`login` is head under another name."""
    rename = ("unshare", "--uts", "sh", "-c", 'echo login >/proc/sys/kernel/hostname; exec "$@"',
              "sh") if host == "login" else ()
    answer = sandbox("on", "head" if rename else host, *rename, "setpriv", "--reuid", user, "env",
                     *(f"{name}={value}" for name, value in env.items()), *before,
                     "rollcall", "doctor", "--json")
    assert all(finding["advice"] for finding in answer["findings"]), answer
    return answer


def statuses(answer):
    return {check["name"]: check["status"] for check in answer["checks"]}


def troubles(answer):
    return [(finding["code"], finding["severity"]) for finding in answer["findings"]]


@pytest.fixture
def etc(cluster):
    folder = Path(tempfile.mkdtemp(dir=cluster.folder)) / "etc"
    shutil.copytree(HOME / "etc", folder)
    folder.parent.chmod(0o755)
    conf = folder / "slurm.conf"
    conf.write_text(conf.read_text().replace(str(PLUGSTACK), "plugstack.conf"))
    return folder


@pytest.fixture
def plugin(cluster):
    return PLUGSTACK.read_text().split()[1]


def plugin_for_slurm_21_08(path):
    call("cc", "-shared", "-xc", "-", "-o", path,
         stdin="const unsigned plugin_version = 0x150803;").ok()
    return path


@pytest.mark.parametrize("user", ["root", USER])
@pytest.mark.parametrize("host", ["head", "login", "n3"])
def test_doctor_finds_nothing_on_a_healthy_cluster(cluster, host, user):
    answer = doctor(host, user=user).ok()
    assert (answer["host"], answer.codes, answer.err) == (host, [], "")
    found = statuses(answer)
    assert found.pop("daemon") == ("ok" if host == "n3" else "skipped")
    assert set(found.values()) == {"ok"} and len(found) == 8


@pytest.mark.parametrize("text, cause", [(None, "No such file"), ("drain = on", "name the hub"),
                                         ("hub = head\nhold = soon", ":2: hold")])
def test_doctor_goes_on_without_a_usable_config(etc, text, cause):
    if text:
        (etc / "other.conf").write_text(text)
    answer = doctor("n1", ROLLCALL_CONF=etc / "other.conf")
    assert (answer.status, troubles(answer)) == (1, [("doctor.config", "fail")])
    assert cause in answer.finding("doctor.config")["summary"]
    assert [statuses(answer)[name] for name in ("plugin", "daemon", "hub")] == \
        ["ok", "ok", "skipped"]


@pytest.mark.parametrize("lines, code, severity, words", [
    ("# optional {plugin}", "plugin", "fail", "does not name rollcall.so"),
    ("optional /opt/rollcall.so", "plugin", "fail", "plugstack.conf:1, does not exist"),
    ("optional {etc}/rollcall.conf", "plugin", "fail", "is not a plugin"),
    ("optional {old}", "plugin-release", "fail", "is built for Slurm 21.08"),
    ("required {plugin}", "plugin", "warn", "no job starts"),
    ("optional {plugin}\noptional {plugin}", "plugin", "fail", "loaded twice"),
    ("optional {plugin} socket=/run/x", "plugin", "fail", "rollcalld at /run/x"),
    ("required {old}\noptional {plugin}", "plugin-release", "fail", "21.08"),
])
def test_doctor_finds_a_plugin_that_is_wired_wrongly(etc, plugin, lines, code, severity, words):
    old = plugin_for_slurm_21_08(etc / "rollcall.so") if "old" in lines else None
    (etc / "plugstack.conf").write_text(lines.format(plugin=plugin, old=old, etc=etc) + "\n")
    answer = doctor("login", user=USER, SLURM_CONF=etc / "slurm.conf")
    assert troubles(answer) == [(f"doctor.{code}", severity)]
    assert words in answer["findings"][0]["summary"]


def test_doctor_follows_includes_and_plugin_dir_past_another_releases_plugin(etc, plugin):
    (etc / "plugstack.conf").write_text("include stack.d/*.conf\n")
    (etc / "stack.d").mkdir()
    (etc / "stack.d/1.conf").write_text(f"optional {plugin_for_slurm_21_08(etc / 'rollcall.so')}\n")
    (etc / "stack.d/2.conf").write_text("optional rollcall-new.so\n")
    (etc / "rollcall-new.so").symlink_to(plugin)
    folders = sandbox("run", "sh", "-c", "scontrol show config | grep ^PluginDir").out.split()[-1]
    with (etc / "slurm.conf").open("a") as conf:
        conf.write(f"PluginDir={folders}:{etc}\n")
    answer = doctor("n1", SLURM_CONF=etc / "slurm.conf").ok()
    assert (answer.codes, statuses(answer)["plugin"]) == ([], "ok")


def test_doctor_says_why_a_node_does_not_track_nccl(etc, plugin):
    shutil.copytree(Path(plugin).parent, etc / "lib/rollcall")
    (etc / "lib/rollcall/librollcall-nccl.so").unlink()
    (etc / "plugstack.conf").write_text(f"optional {etc}/lib/rollcall/rollcall.so\n")
    (etc / "nccl.conf").write_text("NCCL_PROFILER_PLUGIN=comma\n")
    conf = etc / "own.conf"
    settings = f"hub = head\ntracker = on\nroot = {etc.parent}\n"

    def summaries(text):
        conf.write_text(text)
        answer = doctor("n1", SLURM_CONF=etc / "slurm.conf", ROLLCALL_CONF=conf)
        return [found["summary"] for found in answer["findings"]
                if found["code"] == "doctor.plugin"]

    missing, taken = summaries(settings)
    assert "librollcall-nccl.so" in missing and "profiler to comma" in taken
    assert summaries(settings + "tracker_nccl = off\n") == []


def test_doctor_does_not_fail_a_head_for_lacking_the_plugin(etc):
    (etc / "plugstack.conf").write_text("optional /opt/rollcall.so\n")
    assert troubles(doctor("head", SLURM_CONF=etc / "slurm.conf").ok()) == \
        [("doctor.plugin", "info")]


def test_doctor_tells_a_dead_munged_from_one_with_another_key(cluster, etc):
    conf, socket = etc / "rollcall.conf", etc / "socket"
    conf.write_text(f"hub = head\nmunge_socket = {socket}\n")
    assert "enable --now munge" in doctor("head", ROLLCALL_CONF=conf).finding("doctor.munge")[
        "advice"]
    cluster.on("head", f"mungekey -ck {etc}/key; munged --force --socket={socket} "
               f"--key-file={etc}/key --pid-file={etc}/pid --seed-file={etc}/seed "
               f"--log-file={etc}/log")
    answer = doctor("head", ROLLCALL_CONF=conf)
    cluster.on("head", f"kill $(cat {etc}/pid)")
    assert "different munge keys" in answer.finding("doctor.munge")["summary"]


def test_doctor_finds_this_machines_clock_wrong(cluster):
    answer = doctor("login", "faketime", "-f", "+90")
    assert troubles(answer) == [("doctor.clock", "warn")]
    assert "ahead of the hub's" in answer["findings"][0]["summary"]


def test_doctor_finds_what_is_wrong_with_the_daemons_and_the_cluster(boot):
    cluster = boot(nodes=3, module_size=2, heartbeat="200ms", hub_user="daemon")
    CONFIG.write_text(CONFIG.read_text().replace("n[3-3]", "n33"))
    wait_for(lambda: "reloaded" in cluster.log("hub"))
    cluster.kill("n1")
    cluster.kill("n2", "STOP")
    assert "does not listen" in doctor("n1", user=USER).finding("doctor.daemon")["summary"]
    wait_for(cluster.unhealthy, {"n1": "silent", "n2": "silent"})
    # With so quick a heartbeat, n3 too is silent whenever it is delayed.
    answer = wait_for(lambda: (seen := doctor("n2")).finding("doctor.nodes")["nodes"] == "n[1-2]"
                      and seen)
    assert "does not hear" in answer.finding("doctor.daemon")["summary"]
    loose, unknown = (one for one in answer["findings"] if one["code"] == "doctor.modules")
    assert loose["nodes"] == "n3" and "n33" in unknown["summary"]

    cluster.scontrol_update("n2", "down", "Reason=broken")
    wait_for(lambda: doctor("head").finding("doctor.nodes")["nodes"], "n1")
    wait_for(lambda: send_to_hub(signed("POST", "/v1/heartbeat", {"node": "n1", "clock": 1000}))
             and [one["nodes"] for one in doctor("head")["findings"]
                  if one["code"] == "doctor.clock"], ["n1"])

    cluster.kill("hub")
    assert doctor("n1").codes == ["doctor.hub", "doctor.daemon"]
    assert doctor("login").codes == ["doctor.hub"]

    cluster.on("head", "chown -R daemon /var/tmp/rollcall")
    hub = cluster.start("rollcall-hub", user="daemon").expect("listens")
    wait_for(lambda: ("doctor.drain", "fail") in troubles(doctor("login", user=USER)))
    assert cluster.rollcall("drain", "n3").status == 3
    sandbox("down").ok()
    hub.finish()
