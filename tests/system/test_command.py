"""The rollcall command: its answers, its help and its exit statuses."""
import pytest

from harness import HOME, SLOW_HEARTBEAT, USER, bigphys, call, meminfo, nodes, wait_for

COMMANDS = ["check", "status", "node", "history", "why", "drain", "resume", "mute"]


@pytest.fixture
def check(cluster):
    """Runs `rollcall check` outside the sandbox, as an ordinary user with no config."""
    def run(*arguments):
        return call("setpriv", f"--reuid={USER}", "env", "--ignore-environment",
                    HOME / "prefix/bin/rollcall", "check", *arguments)
    return run


@pytest.fixture
def root(cluster, request):
    """A healthy node's files."""
    folder = cluster.folder / request.node.name
    (folder / "proc").mkdir(parents=True)
    (folder / "proc/meminfo").write_text(meminfo(available_mb=15000))
    (folder / "proc/bigphysarea").write_text(bigphys(largest_mb=512))
    return folder


def statuses(answer):
    return {check["name"]: check["status"] for check in answer["checks"]}


def test_check_needs_no_config_daemon_slurm_or_root(check):
    answer = check("--json")
    total = next(int(line.split()[1]) for line in open("/proc/meminfo") if "MemTotal" in line)
    assert answer["readings"]["memory_total_bytes"] == total * 1024
    assert answer.status == ("fail" in statuses(answer).values())
    assert "memory" in check().out


def test_check_skips_what_a_root_does_not_have(check, root):
    answer = check("--root", root, "--json").ok()
    assert answer.codes == []
    made = {name: status for name, status in statuses(answer).items() if status != "skipped"}
    assert made == {"memory": "ok", "capacity": "ok", "bigphys": "ok"}


def test_check_fails_for_a_fault_and_gives_the_numbers(check, root):
    (root / "proc/bigphysarea").write_text(bigphys(largest_mb=96))
    answer = check("--root", root, "--json")
    assert (answer.status, answer.codes) == (1, ["bigphys.fragmented"])
    assert "96 MB of a 512 MB pool [bigphys.fragmented]" in check("--root", root).out


@pytest.mark.parametrize("damage", ["malformed", "unreadable"])
def test_check_says_unknown_for_a_damaged_file(check, root, damage):
    if damage == "malformed":
        (root / "proc/meminfo").write_bytes(b"MemTotal: \xff\0 kB\n")
    else:
        (root / "proc/meminfo").chmod(0o600)
    answer = check("--root", root, "--json")
    assert (answer.status, answer.codes) == (3, ["check.unknown"])
    assert (statuses(answer)["memory"], statuses(answer)["bigphys"]) == ("unknown", "ok")


def test_check_refuses_a_root_that_is_not_there(check, root):
    answer = check("--root", root / "absent", "--json")
    assert answer.status == 2 and "absent" in answer["error"]


def test_status_folds_a_healthy_cluster_as_sinfo_does(cluster):
    text = cluster.run("rollcall", "status", user=USER).ok().out
    assert "n[1-8]" in text or ("n[1-4]" in text and "n[5-8]" in text)
    status = cluster.rollcall("status", user=USER).ok()
    assert (status["drain"], status.codes) == ("on", [])
    assert [(node["name"], node["module"], node["health"], node["drained"])
            for node in status["nodes"]] == [
        (f"n{number}", "m1" if number <= 4 else "m2", "ok", False) for number in range(1, 9)]


@pytest.mark.parametrize("choice, names", [("m2", nodes(5, 8)), ("n[2-3,8]", {"n2", "n3", "n8"})])
def test_status_takes_a_module_or_a_hostlist(cluster, choice, names):
    assert {node["name"] for node in cluster.rollcall("status", choice).ok()["nodes"]} == names


def test_node_gives_checks_and_readings(cluster):
    node = cluster.rollcall("node", "n3", user=USER).ok()
    assert (node["name"], node["module"], node["health"]) == ("n3", "m1", "ok")
    assert statuses(node)["bigphys"] == "ok"
    assert node["readings"]["bigphys_largest_free_bytes"] == 512 << 20
    assert "512 MB" in cluster.run("rollcall", "node", "n3").ok().out


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_with_examples(cluster, command):
    assert command in cluster.run("rollcall", "--help").ok().out
    examples = cluster.run("rollcall", command, "--help").ok().out.partition("Example")[2]
    assert f"rollcall {command}" in examples


@pytest.mark.parametrize("words, culprit", [
    ("stauts", "status"), ("status --loud", "--loud"), ("status n99", "n99"), ("status m9", "m9"),
    ("node", "NAME"), ("node n99", "n99"), ("history --limit many", "many"),
    ("why yesterday", "yesterday"), ("drain", "NODES"), ("drain n[1-", "n[1-"),
    ("drain n[1,99]", "n99"), ("resume n99", "n99"), ("mute n1 --for ever", "ever"),
    ("mute n1 --code no.such", "no.such"),
])
def test_a_wrong_call_says_what_is_wrong_and_does_nothing(cluster, words, culprit):
    answer = cluster.rollcall(*words.split())
    assert (answer.status, answer.codes) == (2, []), answer
    assert culprit in answer["error"] and culprit in answer.lines[0]
    assert cluster.history() == []


def test_the_status_is_1_only_where_something_fails(boot):
    cluster = boot(heartbeat=SLOW_HEARTBEAT)
    cluster.fragment("n5")
    wait_for(cluster.drained, {"n5"})
    assert [cluster.rollcall(*words.split()).status for words in (
        "status", "status m2", "node n5", "status m1", "node n6")] == [1, 1, 1, 0, 0]
    assert "bigphys.fragmented" in cluster.run("rollcall", "history").ok().out

    cluster.heal("n5")
    wait_for(lambda: cluster.rollcall("status").status, 0)
    past = cluster.rollcall("node", "n5").ok()["past"]
    assert ["bigphys" in entry["text"] for entry in past if "verb" not in entry] == [
        False, True, False]
