"""The recovery procedures in docs/admin-guide.md."""
import sqlite3
from contextlib import closing

import pytest

import wire
from harness import CONFIG, HOME, wait_for
from outages import STATE, disk_full, frozen, give_small_disk, killed, stopped, stored

DATABASE = f"{STATE}/hub.db"
PAGE = 4096


def hub(cluster, *arguments):
    return cluster.run("rollcall-hub", *arguments)


def sums(cluster):
    """Of the database, and of its log if that holds anything."""
    return cluster.on("head", f"find {DATABASE} {STATE}/hub.db-wal -size +0 -exec cksum {{}} + ||:")


def drain_by_fault(cluster, node):
    cluster.starve(node)
    wait_for(lambda: [(action["verb"], action["nodes"], action["outcome"])
                      for action in cluster.history()][-1:], [("drain", node, "done")])


def overwrite(cluster, table):
    """Returns a command that spoils the table's first page."""
    (page,), = stored(cluster, f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'")
    return f"yes | dd of={DATABASE} bs={PAGE} seek={page - 1} count=1 iflag=fullblock conv=notrunc"


@pytest.fixture
def four(boot):
    return boot(nodes=4, module_size=0, drain_limit="100%", drain_rate="100%", hold="200ms")


@pytest.mark.thorough
def test_a_damaged_database_is_reported_and_left_alone_until_a_backup_is_restored(four):
    cluster = four
    drain_by_fault(cluster, "n1")
    hub(cluster, "--backup", "good.db").ok()
    assert (cluster.folder / "good.db").stat().st_mode & 0o777 == 0o600
    damages = [f"truncate -s 0 {DATABASE}", f"truncate -s {3 * PAGE} {DATABASE}",
               f"cp /bin/sh {DATABASE}", overwrite(cluster, "action")]
    cluster.kill("hub", "TERM")
    for damage in damages:
        hub(cluster, "--restore", "good.db").ok()
        cluster.on("head", damage)
        before = sums(cluster)
        cluster.restart("hub")
        status = cluster.rollcall("status")
        assert status.status == 1 and DATABASE in status.finding("hub.damaged")["summary"], damage
        assert "damaged" in cluster.rollcall("history")["error"]
        assert hub(cluster, "--backup", "good.db").status == 3
        cluster.kill("hub", "TERM")
        assert sums(cluster) == before, damage

    cluster.restart("hub")
    cluster.starve("n2")
    wait_for(lambda: cluster.unhealthy().get("n2"), "fail")
    assert cluster.rollcall("drain", "n3").status == 3
    assert "another one is running" in hub(cluster, "--restore", "good.db").err
    with stopped(cluster, "hub"):
        for bad in ("/etc/passwd", "absent.db", DATABASE):
            assert hub(cluster, "--restore", bad).status == 3
        assert (sums(cluster), cluster.drained()) == (before, {"n1"})
        aside = hub(cluster, "--restore", "good.db").ok().out.split()[-1]
        assert cluster.on("head", f"cksum <{aside}").split() == before.split()[:2]
    wait_for(cluster.actions, [("drain", "n1"), ("restore", ""), ("drain", "n2")])
    assert "hub.damaged" not in cluster.rollcall("status").codes

    # Too large to be read at the start.
    with closing(sqlite3.connect(cluster.folder / "good.db")) as database, database:
        database.execute("INSERT INTO told VALUES ('padding', zeroblob(17e6), 0, NULL)")
        database.execute("UPDATE action SET evidence = zeroblob(17e6)")
    damage = overwrite(cluster, "past_by_node")
    with stopped(cluster, "hub"):
        hub(cluster, "--restore", "good.db").ok()
        cluster.on_each(cluster.nodes, "kill -STOP $(cat /run/rollcalld.pid)")
        cluster.on("head", damage)
    assert "hub.damaged" not in cluster.rollcall("status").codes
    assert "damaged" in cluster.rollcall("node", "n1")["error"]
    before = sums(cluster)
    cluster.on_each(cluster.nodes, "kill -CONT $(cat /run/rollcalld.pid)")
    for _ in range(2):
        with stopped(cluster, "hub"):
            assert sums(cluster) == before
        assert "hub.damaged" in cluster.rollcall("status").codes

    # Without a backup.
    with stopped(cluster, "hub"):
        cluster.on("head", f"mkdir {STATE}/damaged; mv {DATABASE}* {STATE}/damaged")
    wait_for(lambda: {verb for verb, _ in cluster.actions()}, {"adopt"})
    cluster.heal("n1")
    wait_for(cluster.drained, {"n2"})


@pytest.mark.thorough
def test_a_standby_takes_over_from_an_older_backup_and_the_first_hub_comes_back_harmless(four):
    cluster = four
    cluster.srun("true").ok()
    job = cluster.last_job()
    wait_for(lambda: list(cluster.steps(job).values()), ["completed"])
    drain_by_fault(cluster, "n1")
    hub(cluster, "--backup", "nightly.db").ok()

    # All of this is acknowledged, and not in the backup.
    cluster.heal("n1")
    wait_for(cluster.drained, set())
    drain_by_fault(cluster, "n2")
    # This happens while no hub listens.
    with killed(cluster, "hub"):
        cluster.starve("n1")
        wait_for(lambda: cluster.log("n1").count("[memory.low]"), 2)
        CONFIG.write_text(CONFIG.read_text().replace("hub = head", "hub = n3"))
        cluster.on("n3", "rollcall-hub --restore nightly.db; setsid --fork rollcall-hub"
                         f" </dev/null >{HOME}/log/rollcall-standby.log 2>&1")
        wait_for(cluster.drained, {"n1", "n2"})

    wait_for(lambda: "[hub.cut-off]" in cluster.log("hub"))
    assert cluster.unhealthy() == {"n1": "fail", "n2": "fail"}
    assert list(cluster.steps(job).values()) == ["completed"]
    assert any("missing" in entry["text"] for entry in cluster.rollcall("node", "n1")["past"])
    cluster.heal("n2")
    wait_for(lambda: (cluster.drained(), cluster.actions()), ({"n1"}, [
        ("drain", "n1"), ("restore", ""), ("return", "n1"), ("adopt", "n2"), ("drain", "n1"),
        ("return", "n2")]))
    assert stored(cluster, "SELECT verb, nodes FROM action WHERE actor = 'rollcall'") == [
        ("drain", "n1"), ("return", "n1"), ("drain", "n2")]


@pytest.mark.thorough
def test_a_hub_that_was_stopped_starts_on_a_full_disk_and_says_so(four):
    cluster = four
    give_small_disk(cluster, "hub")
    cluster.kill("hub", "TERM")
    with disk_full(cluster, "hub"):
        cluster.restart("hub")
        cluster.starve("n1")
        wait_for(lambda: "hub.cannot-store" in cluster.rollcall("status").codes)
    wait_for(cluster.drained, {"n1"})


@pytest.mark.thorough
def test_a_full_disk_a_frozen_munged_and_a_slurmctld_that_forgets_only_put_a_drain_off(four):
    cluster = four
    give_small_disk(cluster, "hub")
    wait_for(cluster.unhealthy, {})
    with disk_full(cluster, "hub"):
        cluster.starve("n1")
        wait_for(lambda: "hub.cannot-store" in cluster.rollcall("status").codes)
        assert cluster.drained() == set()
    wait_for(cluster.drained, {"n1"})
    assert "hub.cannot-store" not in cluster.rollcall("status").codes

    # Each of these would hold the hub's loop for longer than the next one waits.
    requests = [wire.signed("GET", "/v1/status") for _ in range(3)]
    with frozen(cluster, "munged"):
        assert [wire.send_to_hub(request) for request in requests] == [503] * 3
        cluster.starve("n2")
        wait_for(lambda: stored(cluster, "SELECT 1 FROM past WHERE node = 'n2' AND codes != ''"))
        cluster.on("head", "cp -a /var/tmp/slurmctld /var/tmp/slurmctld.saved")
    wait_for(cluster.drained, {"n1", "n2"})
    wait_for(lambda: cluster.history()[-1]["outcome"], "done")

    with killed(cluster, "slurmctld"):
        cluster.on("head", "cp -a /var/tmp/slurmctld.saved/* /var/tmp/slurmctld")
    wait_for(lambda: [verb for verb, nodes in cluster.actions() if "2" in nodes],
             ["drain", "return", "drain"])
