"""rollcall report, and the daily report. tests/unit/test_report.c has the arithmetic."""
import time

from harness import USER, wait_for


def test_a_bad_or_future_time_is_a_wrong_call(cluster):
    for when, why in (("banana", "as sacct takes it"), ("02/30", "as sacct takes it"),
                      ("now+1hour", "in the future")):
        answer = cluster.rollcall("report", "--since", when, user=USER)
        assert answer.status == 2 and why in answer["error"] and answer["findings"] == []
    answer = cluster.rollcall("report", "--since", "uts1700000000", user=USER)
    assert answer["since"] == 1700000000000
    answer = cluster.rollcall("report", "--since", "2024-01-01", env={"TZ": "JST-9"})
    assert answer["since"] == 1704034800000


def test_a_dry_run_is_reported_and_sent_once_a_day(boot):
    cluster = boot(nodes=2, module_size=1, drain="dry-run", hold="1h")
    cluster.starve("n1")
    wait_for(lambda: ("drain", "n1") in cluster.actions())
    cluster.srun("-w", "n1", "true").ok()
    cluster.scontrol_update("n2", "drain", "reason=new fan")
    cluster.rollcall("mute", "n2", "--for", "2h").ok()
    wait_for(lambda: cluster.rollcall("report")["dry_run"]["jobs"], 1)

    answer = cluster.rollcall("report", user=USER)
    assert answer.status == 1
    assert {(one["code"], one["nodes"]) for one in answer["findings"]} >= {
        ("memory.low", "n1"), ("node.out-of-service", "n2")}
    text = cluster.run("rollcall", "report")
    assert text.status == 1 and text.out.count("n1 would be drained") == 1
    assert [mute["nodes"] for mute in answer["mutes"]] == ["n2"]
    assert (answer["dry_run"]["nodes"], answer["node_seconds"]) == ("n1", 0)

    mailbox = cluster.folder / "mailbox"
    mailbox.touch()
    today = time.localtime().tm_yday
    cluster.configure(notify_command=f"cat >>{mailbox}", notify_report="midnight")
    wait_for(lambda: "would have drained n1" in mailbox.read_text())
    assert "n2 out in Slurm: new fan" in mailbox.read_text()
    assert mailbox.read_text().count("report from") == 1 or time.localtime().tm_yday != today
