"""A database that is deleted under the hub."""
from harness import CONFIG, wait_for
from outages import STATE, stopped


def test_a_deleted_database_is_saved_again_and_reported_everywhere(boot):
    cluster = boot(nodes=2, notify_gather="0s")
    told = cluster.folder / "told"
    told.touch()
    told.chmod(0o666)
    CONFIG.write_text(CONFIG.read_text() + f"\nnotify_command = cat >>{told}\n")
    wait_for(lambda: "reloaded" in cluster.log("hub"))
    cluster.rollcall("mute", "n1", "--for", "1h").ok()

    cluster.on("head", f"rm {STATE}/hub.db*")
    wait_for(lambda: "[hub.database-recovered]" in told.read_text())
    assert "hub.database-recovered" in cluster.rollcall("status").codes
    assert "was deleted" in cluster.run("rollcall", "doctor").out
    assert "was deleted" in cluster.log("hub")
    with stopped(cluster, "hub"):
        pass
    assert cluster.actions() == [("mute", "n1"), ("restore", "")]
