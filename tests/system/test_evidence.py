"""`rollcall evidence` has what a vendor needs after the node has died, and nothing of users."""
from harness import USER, wait_for

KMSG = "/var/tmp/root/dev/kmsg"
LINES = """\
6,1,1,-;zq, "x" app[4242424]: segfault at 0 ip 7f sp 7f error 4 in libzq.so[7f00+1000]
4,2,2,-;CPU: 3 PID: 4242424 Comm: zq Tainted: P OE 5.14.0 #1
3,3,3,-;pcieport 0000:17:00.0: pciehp: Slot(7): Link Down
3,4,4,-;NVRM: Xid (PCI:0000:19:00): 79, pid=4242424, name=a, zq, GPU has fallen off the bus.
3,5,5,-;INFO: task zq:4242424 blocked for more than 120 seconds.
"""


def test_a_dead_nodes_ticket_has_the_part_and_the_lines_and_no_users_text(boot):
    cluster = boot(nodes=3, module_size=0, drain_limit="100%")

    def nodes(which="n[1-2]"):
        return cluster.rollcall("evidence", which)["nodes"]

    for name in "n1", "n2":
        cluster.on(name, "cd /var/tmp/root; mkdir -p sys/bus/pci/slots/7 sys/class/dmi/id;"
                   "echo 0000:19:00 >sys/bus/pci/slots/7/address;"
                   f"printf 'BOX-{name}\\033[2J' >sys/class/dmi/id/product_serial")
        cluster.gpus(name, 2)
    wait_for(lambda: [sum(part["kind"] == "gpu" and "serial" in part for part in node["parts"])
                      for node in nodes("n1") + nodes("n2")], [2, 2])
    cluster.run("rollcall", "drain", "n1", "--reason", "zq's job broke /home/zq").ok()
    cluster.run("rollcall", "resume", "n1").ok()

    for name in "n1", "n2":
        cluster.on(name, f"cat >/var/tmp/lines; cat /var/tmp/lines >>{KMSG}", stdin=LINES)
        wait_for(lambda: "hardware.gpu" in cluster.reasons().get("n1", ""))
    wait_for(lambda: [any(incident["capture"]["parts"] for incident in node["incidents"])
                      for node in nodes()], [True, True])
    wait_for(lambda: "rollcall" in [event.get("by") for event in nodes("n1")[0]["history"]])
    cluster.kill("n1")
    cluster.kill("hub")
    cluster.restart("hub")

    text = wait_for(lambda: cluster.run("rollcall", "evidence", "n[1-2]").out)
    assert "Shortened" in text and text.count("Slot(7)") == 1
    first = cluster.run("rollcall", "evidence", "n1")
    assert first.status == 1
    for wanted in ("NVRM: Xid (PCI:0000:19:00): 79, GPU has fallen off the bus.", "slot 7",
                   "Slot(7): Link Down", "serial 1650000001001", "serial BOX-n1\\x1b[2J",
                   "Left out: 3 lines", "BEFORE", "gpu1/", "drain, by an admin",
                   "drain, by rollcall"):
        assert wanted in first.out, first.out
    assert "1650000001000" not in first.out and "serial 1650000002001" in text
    everything = text + cluster.rollcall("evidence", "n[1-3]").out
    for secret in "zq", "4242424", "root", "\x1b":
        assert secret not in everything

    assert cluster.rollcall("evidence", "n3").status == 0
    assert cluster.rollcall("evidence", "n9").status == 2
    assert cluster.rollcall("evidence", "n1", user=USER).status == 2
    print(text)
