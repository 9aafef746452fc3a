"""docs/openapi.yaml is true of the real hub. A reply may hold no member that it does not describe,
so a new route needs its entry there and a call here."""
import json
import re
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import jsonschema
import yaml

from harness import CHECKOUT, USER, sandbox, wait_for
from wire import claim, encode

SPEC = yaml.safe_load((CHECKOUT / "docs/openapi.yaml").read_text())
OPERATIONS = {(method.upper(), path): operation for path, methods in SPEC["paths"].items()
              for method, operation in methods.items()}
CURL = """
printf %s "$1" | curl -sk --noproxy '*' -X "$2" -w '\\n%{http_code} %{content_type}' \\
    -H "Authorization: Munge $(munge -s "$4")" ${1:+--data-binary @-} "https://head:7411$3"
"""


def strict(part):
    """As JSON Schema: references are filled in, and objects are closed."""
    if isinstance(part, list):
        return [strict(item) for item in part]
    if not isinstance(part, dict):
        return part
    if "$ref" in part:
        _, _, kind, name = part["$ref"].split("/")
        return strict(SPEC["components"][kind][name])
    part = {key: strict(value) for key, value in part.items()}
    if "allOf" in part:
        first, second = part["allOf"]
        return first | {"required": first["required"] + second["required"],
                        "properties": first["properties"] | second["properties"]}
    if part.get("type") == "object":
        part.setdefault("additionalProperties", False)
    if part.get("nullable"):
        part["type"] = [part["type"], "null"]
    return part


class Client:
    """Holds each request and its reply to the file."""

    def __init__(self):
        self.answered = set()

    def __call__(self, target, body=b"", user="root", status=200, path=None):
        method, url = "POST" if body else "GET", urlsplit(target)
        operation = strict(OPERATIONS[method, path or url.path])
        assert set(parse_qs(url.query)) <= {one["name"] for one in operation.get("parameters", [])}
        if body:
            jsonschema.Draft4Validator(
                operation["requestBody"]["content"]["application/json"]["schema"]).validate(body)
        out = sandbox("run", "--user", user, "sh", "-c", CURL, "sh", encode(body).decode(), method,
                      target, claim(method, target, body)).ok().out
        text, code, kind = re.fullmatch(r"(.*)\n(\d+) ([^;]*).*", out, re.DOTALL).groups()
        assert int(code) == status, text
        content = operation["responses"].get(code, operation["responses"]["default"])["content"]
        reply = json.loads(text) if kind == "application/json" else text
        described = content.get(kind) or content[kind.split("/")[0] + "/*"]
        jsonschema.Draft4Validator(described["schema"]).validate(reply)
        if status == 200:
            self.answered.add((method, path or url.path))
        return reply


def test_the_file_is_valid_openapi():
    schema = Path("/usr/share/openapi-specification/schemas/v3.0/schema.json")
    jsonschema.validate(SPEC, json.loads(schema.read_text()))


def test_the_file_has_the_hubs_routes_and_says_who_may_call_each():
    rows = re.findall(r'\{"([A-Z]+)", "([^"]+)", FOR_(\w+)',
                      (CHECKOUT / "daemon/hub/api/routes.c").read_text())
    assert {route: operation["x-access"] for route, operation in OPERATIONS.items()} == \
        {(method, path): access.lower() for method, path, access in rows}


def ask_about_jobs(cluster, ask):
    cluster.srun("-N2", "./solver")
    assert ask("/v1/why", user=USER)["findings"]
    ask("/v1/untold", {"job": str(cluster.last_job()), "partition": "all"}, user=USER)
    running = cluster.start_job("srun", "--mpi=pmix", "-N2", "-n4", "./shapes-openmpi", "mismatch")
    running.expect("begun")
    job = cluster.last_job()
    wait_for(lambda: cluster.steps(job))
    assert ask(f"/v1/binding?job={job}")["steps"]
    assert ask(f"/v1/why?job={job}")["steps"]
    wait_for(lambda: ask(f"/v1/watch?job={job}")["worlds"])
    wait_for(lambda: ask(f"/v1/stacks?job={job}&full=1")["odd_stacks"])
    assert ask("/v1/jobs?troubled=1")["jobs"]
    ask(f"/v1/why?job={job}", user="daemon", status=403)
    cluster.cancel(running)


def ask_about_nodes(cluster, ask):
    cluster.fragment("n1")
    wait_for(cluster.drained, {"n1"})
    ask("/v1/drain", {"nodes": "n2", "reason": "a new fan"})
    ask("/v1/drain", {"nodes": "n2"}, user=USER, status=403)
    ask("/v1/mute", {"nodes": "n2", "for": 60000, "code": "memory"})
    findings = ask("/v1/status?of=m1")["findings"]
    assert ask("/v1/node?name=n1&check=1")["past"] and "muted_until" in ask("/v1/node?name=n2")
    ask("/v1/node?name=n99", status=400)
    ask("/v1/resume", {"nodes": "n2"})
    verdict = [findings[0] | {"code": "node.failing", "nodes": "n3"}]
    ask("/v1/hunt", {"findings": verdict}, user=USER)
    assert ask("/v1/hunt", {"findings": verdict, "drain": True})["actions"]
    assert len(ask("/v1/history?of=m1&limit=10")["actions"]) == 5
    test = ask("/v1/test", {"nodes": "n1"})
    wait_for(lambda: ask("/v1/test", {"id": test["id"]})["done"])
    ask("/v1/suspects?of=m1")
    assert ask("/v1/evidence?of=m1")["nodes"][0]["incidents"]
    assert ask("/v1/report?since=0")["lost"]
    assert ask("/v1/inventory?of=m1&fields=memory,bios")["groups"]
    assert ask("/v1/doctor?host=n1")["node"] == "n1"
    assert ask("/v1/status?fold=1")["nodes"][0]["count"]
    ask("/metrics")
    ask("/v1/key")


def ask_as_the_page(ask):
    ask("/")
    ask("/web/index.html", path="/web/{file}")
    ask("/v1/pass", {"for": 60000}, user=USER)
    ask("/v1/caller")
    assert ask("/v1/map?of=m1")["modules"]
    assert ask("/v1/readings?name=n1")["readings"]


def speak_as_a_node(cluster, ask):
    cluster.kill("n4")
    ask("/v1/report", {"node": "n4", "backlog": 0, "events": [
        {"type": "health", "stream": "test", "number": 1, "findings": []}]})
    assert ask("/v1/heartbeat", {"node": "n4", "wait": 0, "health": "test-2"})["orders"]
    ask("/v1/answer", {"node": "n4", "request": 1})


def test_every_route_answers_as_the_file_says(boot):
    cluster, ask = boot(nodes=4), Client()
    ask_about_jobs(cluster, ask)
    ask_about_nodes(cluster, ask)
    ask_as_the_page(ask)
    speak_as_a_node(cluster, ask)
    assert ask.answered == set(OPERATIONS)
