"""With nothing but `hub = HOST`, nothing private crosses the network in the clear."""
import hashlib
import ssl

from harness import USER, wait_for
from outages import STATE, killed
from wire import request, send_to_hub, sign, signed

# Records every packet on the sandbox's head to or from the hub's port, until its input ends.
CAPTURE = """
import select, socket, struct, sys
tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(3))
tap.setsockopt(socket.SOL_SOCKET, 33, 32 << 20)  # SO_RCVBUFFORCE
print("capturing", file=sys.stderr, flush=True)
while tap in select.select([tap, sys.stdin], [], [])[0]:
    packet = tap.recv(1 << 17)
    if 7411 in struct.unpack_from("!HH", packet.ljust(44), 40 if packet[0] >> 4 == 6 else 20):
        print(packet.hex())
"""


def curl(cluster, *arguments):
    out = cluster.run("curl", "-sk", "--noproxy", "*", "-w", "%{http_code}", *arguments).ok().out
    return int(out[-3:]), out[:-3]


def test_the_traffic_holds_no_job_name_verdict_or_token(cluster):
    cluster.give_library(set())
    capture = cluster.start("sh", "-c", 'exec /usr/bin/python3 -ISc "$0" >packets', CAPTURE)
    capture.expect("capturing")
    job = cluster.srun("-N2", "-J", "secret-project", "./solver")
    assert job.shown == ["launch.missing-library"]
    assert cluster.rollcall("why", user=USER).codes == ["launch.missing-library"]
    link = cluster.rollcall("web", user=USER).ok()
    assert link["url"].startswith("https://head:7411/#")
    status, jobs = curl(cluster, "--oauth2-bearer", link["pass"], "https://head:7411/v1/jobs")
    assert status == 200 and str(cluster.last_job()) in jobs
    capture.finish().ok()

    traffic = bytes.fromhex((cluster.folder / "packets").read_text()).decode("latin-1")
    assert "GET /v1/key" in traffic  # what is in the clear does show
    for private in ("secret-project", "solver", "missing-library", link["pass"], "Authorization",
                    "Rollcall-Token", "/v1/report"):
        assert private not in traffic


def test_plain_http_gets_the_metrics_or_a_status_that_makes_no_daemon_drop_events(cluster):
    assert curl(cluster, "http://head:7411/metrics")[0] == 200
    for arguments in (["http://head:7411/"], ["http://head:7411/v1/status"],
                      ["--data", "{}", "http://head:7411/v1/report"]):
        status, text = curl(cluster, *arguments)
        assert status == 426 and "HTTPS" in text


def test_a_credential_that_names_another_key_or_none_is_refused(cluster):
    for pin in ("", "A" * 43 + "="):
        credential = sign("GET", "/v1/status", pin=pin)
        assert send_to_hub(request("GET", "/v1/status", b"", credential)) == 401
    assert send_to_hub(signed("GET", "/v1/status")) == 200


def test_the_key_is_kept_and_a_new_one_is_picked_up(boot):
    cluster = boot(nodes=2)

    def fingerprint():
        wait_for(lambda: cluster.rollcall("web").status, 0)
        return cluster.rollcall("web")["fingerprint"]

    first = fingerprint()
    assert cluster.on("head", f"stat -c %a {STATE}/hub.key") == "600\n"
    shown = cluster.on("head", "openssl s_client -connect head:7411 2>/dev/null | openssl x509")
    assert hashlib.sha256(ssl.PEM_cert_to_DER_cert(shown)).digest().hex(":").upper() == first
    with killed(cluster, "hub"):
        pass
    assert fingerprint() == first

    with killed(cluster, "hub"):
        cluster.on("head", f"truncate -s 100 {STATE}/hub.key")
        cluster.starve("n1")
    assert fingerprint() != first
    wait_for(cluster.drained, {"n1"})
