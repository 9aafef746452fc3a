"""A node's one connection to the hub: who may log in on it, and how it comes back."""
import json

import pytest

from harness import CONFIG, USER, sandbox, wait_for
from test_access import make_certificate
from wire import hub_pin, sign

LOGIN, HEARTBEAT = 2, 4
STATE = "/var/tmp/rollcall"

# Sends each request on a new link to the sandbox's hub, and prints the statuses of the replies.
CALLER = """
import json, socket, ssl, struct, sys
tls = ssl._create_unverified_context()
tls.set_alpn_protocols(["rollcall/1"])
for requests in json.load(sys.stdin):
    link = tls.wrap_socket(socket.create_connection(("head", 7411), timeout=20)).makefile("rwb")
    for code, body in requests:
        link.write(struct.pack("!IHH", len(body), 7, code) + body.encode())
        link.flush()
        length, _, status = struct.unpack("!IHH", link.read(8))
        link.read(length)
        print(status, end=" ")
    print()
"""


def login(payload, user="root"):
    return "Munge " + sandbox("run", "--user", user, "munge", stdin=payload).ok().out.strip()


def test_only_roots_own_credential_for_this_hub_logs_in_and_only_once(cluster):
    claim = f"rollcall link {hub_pin()}"
    good = login(claim)
    credentials = [good, good, login(claim, USER), login("rollcall link " + "A" * 43 + "="),
                   "Munge " + sign("POST", "/v1/report"), ""]
    links = [[(LOGIN, credential), (HEARTBEAT, '{"node": "n99"}')] for credential in credentials]
    statuses = cluster.run("/usr/bin/python3", "-ISc", CALLER, stdin=json.dumps(links)).ok().out
    assert [line.split() for line in statuses.splitlines()] == [
        ["200", "404"], ["401", "401"], ["403", "401"], *[["401", "401"]] * 3]


def has_stored(cluster, code):
    return cluster.on("head", f"sqlite3 -cmd '.timeout 9000' {STATE}/hub.db"
                              f" 'SELECT 1 FROM past WHERE codes GLOB \"*{code}*\"'") != ""


def test_a_node_keeps_one_connection_and_resumes_it_without_munge_until_the_key_changes(boot):
    cluster = boot(nodes=1, drain="dry-run")

    def connections():
        return [line.split()[1] for line in cluster.on("n1", "cat /proc/net/tcp").splitlines()
                if ":1CF3 01 " in line]  # to port 7411, established

    [first] = connections()
    cluster.starve("n1")
    wait_for(lambda: has_stored(cluster, "memory.low"))
    assert connections() == [first]

    hub_config = cluster.folder / "no-munge.conf"
    hub_config.write_text("".join(line for line in CONFIG.read_text().splitlines(keepends=True)
                                  if "munge_socket" not in line) + "munge_socket = /nowhere\n")

    def restart_hub_without_munge(before="true"):
        cluster.kill("hub")
        cluster.on("head", f"{before}; setsid rollcall-hub --config {hub_config} </dev/null"
                           " >/dev/null 2>&1 & echo $! >/run/rollcall-hub.pid")

    restart_hub_without_munge()
    cluster.fragment("n1")
    wait_for(lambda: has_stored(cluster, "bigphys.fragmented"))

    restart_hub_without_munge(f"rm {STATE}/hub.key")
    wait_for(lambda: "does not give its key" in cluster.log("n1"))


@pytest.mark.thorough
def test_a_node_sends_nothing_to_a_hub_whose_certificate_it_cannot_verify(stage, boot):
    cert, key = make_certificate(stage.programs.parent / "trusted")
    foreign, _ = make_certificate(stage.programs.parent / "untrusted")
    cluster = boot(nodes=1, drain="dry-run", tls_cert=cert, tls_key=key, tls_ca=cert)
    cluster.configure(tls_ca=foreign)
    wait_for(lambda: "cannot be verified" in cluster.log("n1"))
    cluster.starve("n1")
    wait_for(lambda: "memory.low" in cluster.on("n1", f"cat {STATE}/spool"))
    assert not has_stored(cluster, "memory.low")
    cluster.configure(tls_ca=cert)
    wait_for(lambda: has_stored(cluster, "memory.low"))
