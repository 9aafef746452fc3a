"""Clusters that use auth/slurm. Debian 12's Slurm is too old: set SANDBOX_SLURM_PREFIX."""
import os
import re

import pytest

from harness import HOME, USER, call, sandbox, wait_for

PREFIX = os.environ.get("SANDBOX_SLURM_PREFIX", "/usr")
RELEASE = re.search(r"\d+\.\d+", call(f"{PREFIX}/sbin/slurmd", "-V").out).group()
pytestmark = pytest.mark.skipif(RELEASE < "23.11",
                                reason=f"auth/slurm needs Slurm 23.11, and this is {RELEASE}")

# A client written from docs/api.md. It prints the status of each of its requests.
CLIENT = """
import base64, hashlib, hmac, http.client, os, socket, ssl, struct
def mac(key, text):
    return hmac.digest(key, text.encode(), "sha256")
def credential(claim):
    payload = f"{claim} {os.urandom(16).hex()}".encode()
    sack = socket.socket(socket.AF_UNIX)
    sack.connect("/run/slurmctld/sack.socket")
    sack.sendall(struct.pack(">HIIII", 40 << 8, 16 + len(payload), 64001, 2**32 - 2, len(payload))
                 + payload)
    signed, signature = sack.makefile("rb").read()[4:-1].decode().rsplit(".", 1)
    secret = base64.urlsafe_b64decode(signature + "=")
    proof = base64.urlsafe_b64encode(mac(secret, "rollcall client")).decode().rstrip("=")
    return f"{signed}~{proof}", secret
def get(target, text):
    hub = http.client.HTTPSConnection("head", 7411, context=ssl._create_unverified_context())
    hub.request("GET", target, headers={"Authorization": "Slurm " + text})
    return hub.getresponse()
hello, secret = credential("rollcall hello")
key, seal = get("/v1/key", hello).read().decode().rsplit(" ", 1)
assert seal == mac(secret, key).hex()
claim = f"rollcall request GET /v1/status {hashlib.sha256().hexdigest()} {key.split()[2]}"
once = credential(claim)[0]
print(get("/v1/status", once).status, get("/v1/status", once).status,
      get("/v1/history", credential(claim)[0]).status, get("/v1/status", hello).status)
"""


def as_user(host, *command):
    return sandbox("on", host, "setpriv", "--reuid", USER, "--regid", "nogroup", "--clear-groups",
                   "rollcall", *command, "--json")


def stop_slurmd(cluster, node):
    cluster.on(node, "kill $(cat /run/slurmd.pid)")
    wait_for(lambda: "sack.socket" not in cluster.on(node, "ss --listening --unix"))


def test_a_cluster_needs_no_munged(boot):
    cluster = boot(nodes=3, module_size=0, options=["--auth=slurm", "--configless"],
                   slurm=["AuthInfo=use_client_ids"])
    assert sandbox("pid", "munged").status != 0
    for host in "head", "n1":
        checks = {check["name"]: check for check in as_user(host, "doctor")["checks"]}
        assert "auth/slurm" in checks["munge"]["detail"] and checks["hub"]["status"] == "ok"
    assert f"you are {USER}" in as_user("n1", "drain", "n1", "--reason", "test")["error"]
    # Accepted, replayed, made for another request, and made to fetch the key.
    assert cluster.run("/usr/bin/python3", "-c", CLIENT, user=USER).ok().out == "200 401 401 401\n"

    # n3 becomes a configless login node.
    cluster.kill("n3")
    stop_slurmd(cluster, "n3")
    assert "no slurmd or sackd" in as_user("n3", "status")["error"]
    assert "doctor.auth-slurm" in as_user("n3", "doctor").codes
    cluster.on("n3", "rm /run/slurm/conf")  # slurmd's link, where sackd makes a folder
    cluster.on("n3", "sackd -D --conf-server head </dev/null >/var/tmp/sackd.log 2>&1 &")
    wait_for(lambda: '"n1"' in as_user("n3", "status").out)
    cluster.on("n3", "head --bytes=1024 /dev/urandom >/etc/slurm/slurm.key")
    answer = sandbox("on", "n3", "rollcall", "doctor", "--json")
    assert "not made with the hub's Slurm key" in answer.finding("doctor.auth-slurm")["summary"]

    # A node authenticates while slurmd is down, and a hub while slurmctld is.
    stop_slurmd(cluster, "n2")
    cluster.kill("slurmctld")
    cluster.kill("n2")
    cluster.starve("n2")
    cluster.restart("n2")
    wait_for(lambda: '"memory.' in as_user("n1", "node", "n2").out)


def test_a_cluster_moves_from_munge_while_the_hub_runs(boot):
    cluster = boot(nodes=2, module_size=0, options=["--auth=munge"])
    cluster.on("head", f"umask 077; head --bytes=1024 /dev/urandom >{HOME}/etc/slurm.key")
    # With both, root uses Slurm's key, and users have only munge so far.
    assert as_user("n1", "status").status == 0
    cluster.rollcall("status").ok()
    cluster.kill("munged")
    assert as_user("n1", "status").status == 3
    cluster.kill("n1")
    cluster.starve("n1")
    cluster.restart("n1")
    wait_for(lambda: cluster.unhealthy().get("n1"), "fail")
