"""The daemons tell systemd that they are ready, alive, reloading and stopping.

The test holds the notify socket, as systemd would.
"""
import socket
from contextlib import closing

import pytest

from harness import CONFIG, DEADLINE, SANDBOX, Process, wait_for


def expect(notify):
    return notify.recv(4096).decode()


def news(notify):
    return wait_for(lambda: (said := expect(notify)) != "WATCHDOG=1" and said)


def drain_queue(notify):
    notify.setblocking(False)
    try:
        while True:
            expect(notify)
    except BlockingIOError:
        notify.settimeout(DEADLINE)


@pytest.mark.thorough
@pytest.mark.parametrize("name, host, program", [("hub", "head", "rollcall-hub"),
                                                 ("n1", "n1", "rollcalld")])
def test_a_daemon_tells_systemd_of_its_start_watchdog_reloads_and_end(boot, name, host, program):
    cluster = boot(nodes=1)
    cluster.kill(name)
    path = cluster.folder / "notify"
    with closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as notify:
        notify.bind(str(path))
        notify.settimeout(DEADLINE)
        daemon = Process(SANDBOX, "on", host, "sh", "-c",
                         f"echo $$ >/run/{program}.pid; WATCHDOG_PID=$$ exec {program}",
                         env={"NOTIFY_SOCKET": str(path), "WATCHDOG_USEC": "800000"}, cwd="/tmp")
        assert expect(notify) == "READY=1\nSTATUS="
        assert f'"{program}"' in cluster.on(host, "ss --listening --processes --tcp --unix")
        assert [expect(notify), expect(notify)] == ["WATCHDOG=1"] * 2

        cluster.kill(name, "HUP")
        assert [news(notify), news(notify)] == ["RELOADING=1", "READY=1\nSTATUS="]
        CONFIG.write_text(CONFIG.read_text() + "hodl = 1s\n")
        assert news(notify) == "RELOADING=1"
        assert (said := news(notify)).startswith("READY=1\nSTATUS=") and "hodl" in said

        drain_queue(notify)
        cluster.kill(name, "TERM")
        assert news(notify) == "STOPPING=1"
    daemon.finish().ok()
