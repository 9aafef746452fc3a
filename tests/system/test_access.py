"""TLS, Slurm's PrivateData, nodes' tokens, and each user's share of the hub."""
import re

import pytest

from harness import CHECKOUT, CONFIG, HOME, OTHER_USER, USER, call, wait_for
from outages import frozen
from wire import request, send_to_hub, sign


def make_certificate(folder):
    """By the manual's own command."""
    [command] = re.findall(r"```sh\n(openssl[^`]*)```", (CHECKOUT / "docs/security.md").read_text())
    folder.mkdir()
    call("sh", "-ec", command.replace("head01", "head"), cwd=folder).ok()
    return folder / "rollcall-hub.crt", folder / "rollcall-hub.key"


def test_with_tls_all_works_and_a_hub_that_cannot_be_verified_is_sent_nothing(stage, boot):
    cert, key = make_certificate(stage.programs.parent / "own")
    foreign, _ = make_certificate(stage.programs.parent / "foreign")
    cluster = boot(nodes=2, tls_cert=cert, tls_key=key, tls_ca=cert)
    assert cluster.srun("-N2", "./solver").shown == ["launch.missing-library"]
    assert cluster.rollcall("why", user=USER).codes == ["launch.missing-library"]
    assert send_to_hub(request("GET", "/v1/status", b"", sign("GET", "/v1/status", pin=""))) == 200

    for old, new in ((f"tls_ca = {cert}", f"tls_ca = {foreign}"), (f"tls_ca = {cert}", ""),
                     ("hub = head", "hub = localhost")):
        (cluster.folder / "other.conf").write_text(CONFIG.read_text().replace(old, new))
        refusal = cluster.rollcall("status", env={"ROLLCALL_CONF": "other.conf"})
        assert refusal.status == 3 and "cannot be verified" in refusal["error"], refusal

    cluster.kill("hub")
    key.write_text(foreign.with_suffix(".key").read_text())
    refusal = cluster.run("timeout", "20", "rollcall-hub")
    assert refusal.status == 3 and "a certificate and its key" in refusal.err, refusal


def test_what_private_data_hides_rollcall_hides(boot):
    cluster = boot(nodes=1)
    cluster.srun("true").ok()
    job = cluster.last_job()
    wait_for(lambda: cluster.steps(job))
    refusal = cluster.rollcall("why", job, user=OTHER_USER)
    assert refusal.status == 2 and USER in refusal["error"], refusal
    assert cluster.rollcall("history", user=OTHER_USER).status == 0

    with (HOME / "etc/slurm.conf").open("a") as config:
        config.write("PrivateData=jobs,nodes\n")
    cluster.run("scontrol", "reconfigure").ok()
    wait_for(lambda: cluster.rollcall("status", user=OTHER_USER).status, 2)
    for command in (["node", "n1"], ["history"], ["suspects"]):
        assert "PrivateData" in cluster.rollcall(*command, user=OTHER_USER)["error"]
    real, made_up = (cluster.rollcall("why", number, user=OTHER_USER) for number in (job, 987))
    assert (real.status, real["error"].replace(f"job {job}", "job 987")) == (3, made_up["error"])
    assert cluster.rollcall("why", job, user=USER).status == cluster.rollcall("status").status == 0


def test_a_daemon_that_has_a_token_reports_without_munge(boot):
    cluster = boot(nodes=2, drain="dry-run")
    cluster.on("head", f"mv {HOME}/munge/socket {HOME}/munge/away")
    cluster.starve("n2")
    wait_for(lambda: cluster.on("head", "sqlite3 /var/tmp/rollcall/hub.db 'SELECT node FROM past"
                                        " WHERE codes GLOB \"*memory.low*\"'"), "n2\n")


# Holds connections to the sandbox's hub: some that never finish their headers, and some that are
# signed and never send the body that they promise. Prints how many of those were refused.
HOARDER = """
import resource, socket, ssl, subprocess, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (4000, 4000))
tls = ssl._create_unverified_context()
def hold(text, wrap=lambda peer: peer):
    peer = wrap(socket.create_connection(("head", 7411)))
    peer.sendall(text.encode())
    return peer
tokens = [subprocess.check_output(["munge", "-n"], text=True).strip() for _ in range(160)]
slow = [hold("POST /v1/untold HTTP/1.1\\r\\nHost: head\\r\\nContent-Length: 262144\\r\\n"
             f"Authorization: Munge {token}\\r\\n\\r\\n", tls.wrap_socket) for token in tokens]
print(slow[-1].recv(12).decode(), flush=True)
mute = [hold("GET /v1/sta") for _ in range(3000)]
print("ended", len(mute[0].recv(1)), file=sys.stderr, flush=True)
sys.stdin.read()
"""


@pytest.mark.thorough
def test_a_user_who_hoards_connections_is_refused_and_the_others_are_served(cluster):
    hoarder = cluster.start("/usr/bin/python3", "-ISc", HOARDER, user=USER).expect("ended 0")
    assert cluster.rollcall("status", user=OTHER_USER).ok().codes == []
    assert hoarder.finish().ok().out == "HTTP/1.1 429\n"
    wait_for(lambda: cluster.rollcall("status", user=USER).status, 0)


@pytest.mark.thorough
def test_connections_that_say_nothing_keep_nobody_out(cluster):
    hoarder = cluster.start("/usr/bin/python3", "-ISc", """
import resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (4000, 4000))
mute = [socket.create_connection(("head", 7411)) for _ in range(3000)]
print("held", file=sys.stderr, flush=True)
sys.stdin.read()
print({peer.recv(1) for peer in mute})""", user=USER).expect("held")
    assert cluster.rollcall("status", user=OTHER_USER).ok().codes == []
    assert hoarder.finish().ok().out == "{b''}\n"


# Calls a frozen hub as 300 nodes, and then as a user. Prints how many of the nodes were answered
# before the user, by the times at which the kernel got the answers.
CROWD = """
import socket, ssl, struct, sys
def client_hello(protocols):
    context, hello = ssl._create_unverified_context(), ssl.MemoryBIO()
    if protocols:
        context.set_alpn_protocols(protocols)
    try:
        context.wrap_bio(ssl.MemoryBIO(), hello).do_handshake()
    except ssl.SSLWantReadError:
        return hello.read()
def call(hello):
    peer = socket.create_connection(("head", 7411))
    peer.setsockopt(socket.SOL_SOCKET, 29, 1)  # SO_TIMESTAMP
    peer.sendall(hello)
    return peer
def answered(peer):
    return struct.unpack("ll", peer.recvmsg(1, 64)[1][0][2])
of_node, of_user = client_hello([]), client_hello(["h2", "http/1.1"])
nodes, user = [call(of_node) for _ in range(300)], call(of_user)
print("called", file=sys.stderr, flush=True)
moment = answered(user)
print(sum(answered(node) < moment for node in nodes))
"""


def test_a_users_question_passes_a_crowd_of_nodes(boot):
    cluster = boot(nodes=1)
    with frozen(cluster, "hub"):
        crowd = cluster.start("/usr/bin/python3", "-ISc", CROWD).expect("called")
    assert int(crowd.finish().ok().out) < 100


# Begins 3,000 handshakes as nodes, and finishes none.
STALLED_LINKS = """
import resource, socket, ssl, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (4000, 4000))
context, out = ssl._create_unverified_context(), ssl.MemoryBIO()
context.set_alpn_protocols(["rollcall/1"])
try:
    context.wrap_bio(ssl.MemoryBIO(), out).do_handshake()
except ssl.SSLWantReadError:
    hello = out.read()
peers = []
for _ in range(3000):
    peers.append(socket.create_connection(("head", 7411)))
    peers[-1].sendall(hello)
print("held", file=sys.stderr, flush=True)
sys.stdin.read()
"""


@pytest.mark.thorough
def test_handshakes_that_stall_keep_neither_users_nor_nodes_out(boot):
    cluster = boot(nodes=1, drain="dry-run")
    cluster.kill("n1")
    hoarder = cluster.start("/usr/bin/python3", "-ISc", STALLED_LINKS, user=USER).expect("held")
    assert cluster.rollcall("history", user=OTHER_USER).ok()["actions"] == []
    cluster.starve("n1")
    cluster.restart("n1")
    wait_for(cluster.unhealthy, {"n1": "fail"})
    hoarder.finish().ok()
