"""Kills the hub and the daemons while events are on their way, as fast as they come back.

A node has too few events of its own for that. So numbered ones are added to a dead daemon's spool,
as an earlier run would have left them, and the real daemons deliver them to the real hub. A daemon
forgets an event only when the hub has acknowledged it, and each is a row of the hub's `past`.
"""
import json
import os
import random
import time
from collections import Counter
from pathlib import Path

from harness import DEADLINE, HOME, SANDBOX, Cluster, Process, wait_for
from outages import STATE, host_of, stored

LOT = 1000  # events at a time: four reports
MARK = "planted-"


class Victim:
    """A daemon under a shell of its own, since scripts/sandbox is too slow to hit a report."""

    def __init__(self, cluster: Cluster, name: str):
        self.name, self.planted = name, 0
        self.program = "rollcall-hub" if name == "hub" else "rollcalld"
        self.log = HOME / "log" / (self.program + ("" if name == "hub" else f"-{name}") + ".log")
        init = (HOME / "hosts" / host_of(name)).read_text().split()[0]
        self.state = Path(f"/proc/{init}/root{STATE}")
        self.sockets = Path(f"/proc/{init}/net/tcp")
        cluster.kill(name)
        self.shell = Process(SANDBOX, "on", host_of(name), "sh").child
        self.start()

    def send(self, command: str) -> str:
        self.shell.stdin.write(command + "; echo $?\n")
        self.shell.stdin.flush()
        return self.shell.stdout.readline().strip()

    def start(self) -> None:
        self.send(f"{self.program} </dev/null >>{self.log} 2>&1 & true")

    def kill(self) -> None:
        status = self.send("kill -KILL $!; wait $! 2>/dev/null")
        assert status == "137", f"{self.name} had ended by itself, with {status}"

    def has_lot(self) -> bool:
        """Of its own events, far fewer gather."""
        return (self.state / "spool").stat().st_size > LOT * 100

    def is_sending(self) -> bool:
        return ":1CF3 01 " in self.sockets.read_text() and self.has_lot()  # port 7411, established

    def plant(self) -> None:
        stream, events = f"{MARK}{self.planted}", []
        for number in range(1, LOT + 1):
            self.planted += 1
            finding = {"code": "memory.low", "severity": "info", "blame": "node", "summary": "-",
                       "subject": f"{MARK}{self.planted}"}
            events.append(json.dumps({"type": "health", "stream": stream, "number": number,
                                      "findings": [finding]}))
        with open(self.state / "spool", "a") as spool:
            spool.write("\n" + "\n".join(events) + "\n")  # the kill may have torn the last line


def await_traffic(hub: Victim, nodes: list[Victim]) -> None:
    """Returns as soon as the hub has written something, or there is nothing left to send."""
    log, deadline = hub.state / "hub.db-wal", time.monotonic() + DEADLINE
    before = os.stat(log).st_mtime_ns
    while os.stat(log).st_mtime_ns == before and any(node.has_lot() for node in nodes):
        assert time.monotonic() < deadline, "the hub stores nothing"
        time.sleep(0.001)


def kill_in_traffic(cluster: Cluster, seed: int, kills: int) -> dict[str, int]:
    """A kill counts if it cuts off a daemon that was connected, and had events unacknowledged."""
    dice, counts = random.Random(seed), Counter()
    hub, nodes = Victim(cluster, "hub"), [Victim(cluster, name) for name in sorted(cluster.nodes)]
    wait_for(cluster.unhealthy, {})
    while counts["hub"] + counts["daemons"] < kills:
        for node in nodes:
            if not node.has_lot():
                node.kill()
                node.plant()
                node.start()
                counts["idle"] += 1
        await_traffic(hub, nodes)
        time.sleep(dice.uniform(0, 0.02))  # to anywhere in the next report
        senders = [node for node in nodes if node.is_sending()]
        victim = dice.choice(senders) if senders and dice.random() < 0.5 else hub
        victim.kill()
        busy = any(node.has_lot() for node in senders if victim in (hub, node))
        counts["idle" if not busy else "hub" if victim is hub else "daemons"] += 1
        victim.start()

    wait_for(lambda: any(node.has_lot() for node in nodes), False)
    for node in nodes:
        rows = stored(cluster, f"SELECT codes FROM past WHERE node = '{node.name}'"
                               f" AND codes LIKE '%{MARK}%' ORDER BY id")
        numbers = [int(codes.split(MARK)[1].rstrip(";")) for codes, in rows]
        lost, twice = node.planted - len(set(numbers)), len(numbers) - len(set(numbers))
        assert (lost, twice, numbers == sorted(numbers)) == (0, 0, True), node.name
        counts["events"] += node.planted
    # The daemons' own events are numbered too, and the hub notes a gap.
    assert stored(cluster, "SELECT node, note FROM past WHERE note LIKE '%missing%'") == []
    return dict(counts)
