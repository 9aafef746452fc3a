"""The daemons under a name service that hangs."""
import subprocess

import pytest

from harness import CHECKOUT, CONFIG, SANITIZED, USER, wait_for


@pytest.mark.skipif(bool(SANITIZED), reason="the sanitizer's library must be loaded first")
def test_hung_lookups_stall_neither_daemon_and_grant_nothing(boot):
    cluster = boot(nodes=2, admins=USER)
    cluster.rollcall("mute", "n1", "--for", "1h", user=USER).ok()
    library, hang = cluster.folder / "hung.so", cluster.folder / "hang"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library,
                    CHECKOUT / "tests/unit/hung_lookups.c", "-ldl"], check=True)
    hang.touch()

    def restart(name, host, program):
        log = cluster.folder / f"{name}.log"
        cluster.kill(name, "TERM")
        cluster.on(host, f"HANG_WHILE={hang} LD_PRELOAD={library} setsid {program}"
                   f" </dev/null >{log} 2>&1 & echo $! >/run/{program}.pid")
        return log

    hub_log, node_log = restart("hub", "head", "rollcall-hub"), restart("n1", "n1", "rollcalld")
    wait_for(lambda: cluster.rollcall("status", user=USER).status < 2)
    assert "you are uid 65534" in cluster.rollcall("mute", "n2", user=USER)["error"]
    cluster.rollcall("mute", "n2").ok()
    wait_for(lambda: "cannot resolve the hub's host name" in node_log.read_text())
    CONFIG.write_text(CONFIG.read_text().replace(f"admins = {USER}", "admins = 65534"))
    wait_for(lambda: "reloaded" in hub_log.read_text() and "reloaded" in node_log.read_text())
    cluster.rollcall("mute", "n1", "--for", "1h", user=USER).ok()
    hang.unlink()
