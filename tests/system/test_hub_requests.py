"""A forged, replayed, oversized or malformed request gets a 4xx and changes nothing."""
import json
import re

import pytest

from harness import CHECKOUT, SLOW_HEARTBEAT, USER, wait_for
from wire import claim, encode, request, send_to_hub, sign, signed

DRAIN = {"nodes": "n1"}
FAULT = {"type": "health", "stream": "made-up", "number": 1, "checks": [], "findings": [
    {"code": "memory.low", "severity": "fail", "blame": "node", "summary": "made up"}]}
REPORT = {"node": "n1", "events": [FAULT]}
ROUTES = ["POST /v1/report", "POST /v1/heartbeat", "GET /v1/status", "GET /v1/node?name=n1",
          "GET /v1/history", "GET /v1/why", "POST /v1/drain", "POST /v1/resume", "POST /v1/mute"]


def state_of(cluster):
    """What a request could have changed. Entering the sandbox costs more than these commands."""
    node, status, history, drained = cluster.run("sh", "-ec", r"""
        for command in "node n1" status history; do rollcall $command --json; printf '\0'; done
        sinfo --noheader --states=drain,down --format=%N""").ok().out.split("\0")
    return (json.loads(node)["past"], {entry["health"] for entry in json.loads(status)["nodes"]},
            json.loads(history)["actions"], drained.split())


@pytest.fixture
def refused(cluster):
    """Sends a request, sees that nothing came of it, and returns its status."""
    past = cluster.rollcall("node", "n1")["past"]

    def send(data):
        status = send_to_hub(data)
        assert state_of(cluster) == (past, {"ok"}, [], [])
        return status
    return send


def with_a_foreign_key(cluster, payload):
    """A credential that is in order, but for another cluster's munge key."""
    return cluster.on("n8", """
        cd $(mktemp -d -p /var/tmp)
        mungekey --create --keyfile=key
        munged --force --key-file=$PWD/key --socket=$PWD/socket --pid-file=$PWD/pid \
            --log-file=$PWD/log --seed-file=$PWD/seed 2>/dev/null
        munge --socket=$PWD/socket
        kill $(cat pid)""", stdin=payload).strip()


def test_the_manuals_curl_example_works(cluster):
    [example] = re.findall(r"```sh\n([^`]*curl[^`]*)```", (CHECKOUT / "docs/api.md").read_text())
    answer = cluster.run("sh", "-ec", example, user=USER, env={"no_proxy": "head"}).ok()
    assert {node["name"] for node in answer["nodes"]} == cluster.nodes


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_needs_a_credential(refused, route):
    assert refused(request(*route.split(), DRAIN if "POST" in route else b"")) == 401


def test_a_forged_credential_is_refused(cluster, refused):
    real = sign("POST", "/v1/drain", DRAIN)
    middle = len(real) // 2
    altered = real[:middle] + ("A" if real[middle] != "A" else "B") + real[middle + 1:]
    foreign = with_a_foreign_key(cluster, claim("POST", "/v1/drain", DRAIN))
    for credential in ("", "root", altered, real[:middle], foreign):
        assert refused(request("POST", "/v1/drain", DRAIN, credential)) == 401


def test_a_credential_is_good_for_its_own_request_alone(refused):
    for other in (("POST", "/v1/drain", {"nodes": "n2"}), ("POST", "/v1/resume", DRAIN),
                  ("GET", "/v1/drain", DRAIN)):
        assert refused(request("POST", "/v1/drain", DRAIN, sign(*other))) == 401


@pytest.mark.parametrize("target, body", [
    ("/v1/report", REPORT), ("/v1/heartbeat", {"node": "n1"}), ("/v1/drain", DRAIN),
    ("/v1/resume", DRAIN), ("/v1/mute", DRAIN | {"for": 1000}),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_user_can_speak_neither_for_a_node_nor_as_an_admin(refused, target, body):
    assert refused(signed("POST", target, body | {"uid": 0}, user=USER)) == 403


@pytest.mark.parametrize("target, body", [("/v1/report", REPORT), ("/v1/drain", DRAIN)],
                         ids=["report", "drain"])
def test_an_oversized_request_is_refused(refused, target, body):
    assert refused(signed("POST", target, encode(body) + b" " * (5 << 20))) == 413


def test_oversized_headers_are_refused(refused):
    assert 400 <= refused(request("POST", "/v1/drain", DRAIN, "A" * 100_000)) < 500


MALFORMED = {
    "empty": ("/v1/drain", b""),
    "not JSON": ("/v1/drain", b"nodes=n1"),
    "cut short": ("/v1/drain", b'{"nodes": "n1"'),
    "more after the object": ("/v1/drain", b'{"nodes": "n1"} {}'),
    "not an object": ("/v1/drain", ["n1"]),
    "too deep": ("/v1/drain", b'{"nodes": "n1", "x": ' + b"[" * 5000 + b"]" * 5000 + b"}"),
    "no nodes": ("/v1/drain", {}),
    "nodes of the wrong type": ("/v1/drain", {"nodes": ["n1"]}),
    "an open hostlist": ("/v1/drain", {"nodes": "n[1-"}),
    "a huge hostlist": ("/v1/drain", {"nodes": "n[1-999999999]"}),
    "one unknown node": ("/v1/drain", {"nodes": "n1,n99"}),
    "a NUL in a name": ("/v1/drain", {"nodes": "n1\0n99"}),
    "a NUL in a key": ("/v1/drain", {"nodes\0not": "n1"}),
    "a NUL in the path": ("/v1/drain%00not", DRAIN),
    "a negative time": ("/v1/mute", DRAIN | {"for": -1}),
    "no events": ("/v1/report", {"node": "n1"}),
    "an unknown sender": ("/v1/report", REPORT | {"node": "n99"}),
    "one bad event": ("/v1/report", REPORT | {"events": [FAULT, {"type": "health"}]}),
    "too many events": ("/v1/report", REPORT | {"events": [FAULT] * 1000}),
}


@pytest.mark.parametrize("kind", MALFORMED)
def test_a_malformed_request_is_refused(refused, kind):
    assert 400 <= refused(signed("POST", *MALFORMED[kind])) < 500


def test_an_unknown_route_or_method_is_refused(refused):
    assert refused(signed("POST", "/v2/drain", DRAIN)) == 404
    assert refused(signed("GET", "/v1/drain?nodes=n1")) == 405


def test_a_replayed_request_is_refused(boot):
    cluster = boot(nodes=2)
    drain = signed("POST", "/v1/drain", DRAIN)
    assert (send_to_hub(drain), cluster.drained()) == (200, {"n1"})
    cluster.rollcall("resume", "n1").ok()
    assert (send_to_hub(drain), cluster.drained()) == (401, set())
    assert cluster.actions() == [("drain", "n1"), ("resume", "n1")]


def test_the_report_that_others_may_not_send_is_taken_from_root(boot):
    cluster = boot(nodes=2, heartbeat=SLOW_HEARTBEAT)
    cluster.kill("n1")
    assert send_to_hub(signed("POST", "/v1/report", REPORT)) == 200
    wait_for(cluster.drained, {"n1"})
