"""Metrics through a real Prometheus, and notifications to a receiver inside the sandbox."""
import json
import re

import pytest
import yaml

from harness import CHECKOUT, HOME, SLOW_HEARTBEAT, USER, call, sandbox, wait_for

RULES = CHECKOUT / "etc/prometheus-rules.yml"
DASHBOARD = json.loads((CHECKOUT / "etc/grafana-dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
SECRET = "T0P-SECRET"

# Notes each request in ./received, and answers with the status in ./status, or never.
RECEIVER = """
import http.server, json, pathlib, sys, threading
class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = pathlib.Path("status").read_text()
        with open("received", "a") as file:
            print(json.dumps(body | {"path": self.path, "status": status}), file=file)
        if status == "never":
            threading.Event().wait()
        self.send_response(int(status))
        self.end_headers()
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8099), Hook)
print("ready", file=sys.stderr, flush=True)
server.serve_forever()
"""


@pytest.fixture
def serve(stage):
    """Starts a server on head, which ends with the sandbox."""
    servers = []

    def start(cluster, *command):
        servers.append(cluster.start(*command))
        return servers[-1]
    yield start
    stage.clear()
    for server in servers:
        server.finish()


def scrape(cluster):
    return cluster.run("curl", "-sf", "--noproxy", "*", "http://head:7411/metrics", user=USER)


def query(cluster, expression):
    reply = cluster.run("curl", "-sf", "--noproxy", "*", "http://127.0.0.1:9090/api/v1/query",
                        "--data-urlencode", f"query={expression}")
    return reply["data"]["result"] if reply.status == 0 else None


def test_the_alert_rules_pass_promtools_checks_and_tests():
    call("promtool", "check", "rules", "--lint-fatal", RULES).ok()
    call("promtool", "test", "rules", CHECKOUT / "tests/system/prometheus-rules-test.yml").ok()


@pytest.mark.thorough
def test_prometheus_scrapes_the_hub_and_answers_every_panel_and_rule(boot, serve):
    cluster = boot(hold="1h")
    gpus = cluster.gpus("n8", count=2)
    (cluster.folder / "prometheus.yml").write_text(yaml.safe_dump({
        "global": {"scrape_interval": "200ms", "evaluation_interval": "200ms"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "rollcall",
                            "static_configs": [{"targets": ["head:7411"]}]}]}))
    serve(cluster, "prometheus", "--config.file=prometheus.yml", "--log.level=warn",
          "--storage.tsdb.path=/var/tmp/prometheus", "--web.listen-address=127.0.0.1:9090")
    wait_for(lambda: query(cluster, 'rollcall_nodes{health="ok",state="serving"} == 8'))

    assert cluster.srun("-N2", "--job-name=private", "./solver").shown == ["launch.missing-library"]
    cluster.fragment("n5", "n6")
    wait_for(lambda: query(cluster, 'sum(rollcall_nodes{state="drained"}) == 4'))
    gpus.set(1, pcie_width=8)
    for expression in QUERIES:
        filled = expression.replace("$instance", "head:7411").replace("$__rate_interval", "1m")
        wait_for(lambda: query(cluster, filled))
    wait_for(lambda: query(cluster, 'ALERTS{alertname="RollcallModuleFailing"}'))

    page = scrape(cluster).ok().out
    check = call("promtool", "check", "metrics", stdin=page).ok()
    assert check.out + check.err == ""
    assert {'rollcall_node_unwell{node="n5",module="m2",health="fail",state="drained"} 1',
            'rollcall_node_findings{code="bigphys.fragmented",severity="fail"} 2',
            'rollcall_job_findings_total{code="launch.missing-library"} 1',
            'rollcall_drain_limit_used_nodes{limit="held",partition="all"} 4',
            f"rollcall_least_bigphys_block_bytes {96 << 20}"} <= set(page.splitlines())
    assert not re.search(f"{USER}|private|solver|\\b(user|uid|job)=", page)
    served = set(re.findall(r"^# TYPE (\w+)", page, re.MULTILINE))
    assert set(re.findall(r"rollcall_\w+", RULES.read_text() + json.dumps(DASHBOARD))) <= served
    manual = (CHECKOUT / "docs/api.md").read_text()
    assert set(re.findall(r"^\| `((?:rollcall|process)_\w+)`", manual, re.MULTILINE)) == served

    cluster.configure(metrics="off")
    assert scrape(cluster).status == 22
    wait_for(lambda: query(cluster, 'ALERTS{alertname="RollcallHubDown",instance="head:7411"}'))


class Receiver:
    def __init__(self, cluster, serve):
        self.folder = cluster.folder
        self.answer(200)
        (self.folder / "received").touch()
        (self.folder / "url").write_text(f"http://127.0.0.1:8099/{SECRET}\n")
        (self.folder / "url").chmod(0o600)
        serve(cluster, "/usr/bin/python3", "-c", RECEIVER).expect("ready")

    def answer(self, status):
        (self.folder / "status.new").write_text(str(status))
        (self.folder / "status.new").replace(self.folder / "status")

    def got(self, status=200):
        lines = (self.folder / "received").read_text().split("\n")[:-1]
        return [body for body in map(json.loads, lines) if body["status"] == str(status)]

    def events(self):
        return [(event["verb"], event["nodes"]) for body in self.got() for event in body["events"]]


@pytest.mark.thorough
def test_a_modules_drain_the_limit_and_the_return_are_each_reported_once(boot, serve):
    cluster = boot(drain="off", notify_gather="0s", heartbeat=SLOW_HEARTBEAT)
    hook, mail = Receiver(cluster, serve), cluster.folder / "mail"
    cluster.configure(notify_webhook=cluster.folder / "url",
                      notify_command=f'cat >>{mail}; cp "$ROLLCALL_JSON" {mail}.json')
    cluster.fragment("n5", "n6")
    wait_for(cluster.unhealthy, {"n5": "fail", "n6": "fail"})
    cluster.configure(drain="on")
    wait_for(hook.events, [("drain", "n[5-8]")])
    assert "Drained n[5-8] (all of module m2): " in hook.got()[0]["text"]
    assert hook.got()[0]["path"] == f"/{SECRET}"

    cluster.starve("n1")
    wait_for(lambda: len(hook.events()), 2)
    cluster.await_notifications()
    assert 'channel="command",outcome="delivered"} 2' in scrape(cluster).out
    cluster.kill("hub")
    cluster.restart("hub")
    wait_for(lambda: "drain.limit" in cluster.rollcall("status").codes)
    cluster.heal_together("n1", "n5", "n6")
    wait_for(hook.events, [("drain", "n[5-8]"), ("limit", "n1"), ("return", "n[5-8]")])
    wait_for(lambda: re.findall(r"^(Drained|Reached|Returned) ", mail.read_text(), re.MULTILINE),
             ["Drained", "Reached", "Returned"])
    wait_for(lambda: '"verb":"return"' in mail.with_suffix(".json").read_text())
    assert cluster.rollcall("doctor").codes == []


@pytest.mark.thorough
def test_a_message_outlasts_a_broken_receiver_and_a_dead_hub(boot, serve):
    cluster = boot(nodes=2, drain="dry-run", notify_gather="0s")
    hook = Receiver(cluster, serve)
    cluster.rollcall("drain", "n2").ok()
    wait_for(lambda: cluster.on("head", "sqlite3 /var/tmp/rollcall/hub.db "
                                "'SELECT announced FROM action'"), "1\n")
    hook.answer(503)
    cluster.configure(notify_webhook=cluster.folder / "url", notify_command="exit 7")
    cluster.rollcall("drain", "n1", "--reason", "<!channel> @here http://a.example").ok()
    wait_for(lambda: len(hook.got(503)) >= 2)
    status = cluster.rollcall("status", user=USER)
    assert [finding["summary"] for finding in status["findings"]] == [
        "notifications by webhook fail: it answers with status 503",
        "notifications by command fail: it exited with 7"]

    hook.answer("never")
    wait_for(lambda: hook.got("never"))
    cluster.rollcall("resume", "n1").ok()
    cluster.kill("hub")
    hook.answer(200)
    cluster.restart("hub")
    wait_for(hook.events, [("drain", "n1"), ("resume", "n1")])
    text = hook.got()[0]["text"]
    assert "\n[dry run] Would drain n1 " in text and "&lt;!channel&gt;" in text
    assert not re.search(r"[<>]|@here|://|a\.example", text)

    hook.answer(400)
    cluster.rollcall("drain", "n1").ok()
    wait_for(lambda: hook.got(400))
    hook.answer(200)
    cluster.rollcall("resume", "n1").ok()
    wait_for(lambda: hook.events()[2:], [("resume", "n1")])
    assert SECRET not in cluster.log("hub") + sandbox("run", "rollcall", "doctor").out
    (cluster.folder / "url").chmod(0o644)
    assert "webhook's URL" in cluster.rollcall("doctor").finding("doctor.config")["summary"]


def test_only_so_many_nodes_are_named_and_none_where_slurm_keeps_them_private(boot):
    cluster = boot(nodes=1, slurm=["NodeName=x[1-1500] NodeAddr=127.0.0.1 State=DOWN Reason=spare"])
    page = wait_for(lambda: 'state="down"} 1500\n' in (text := scrape(cluster).out) and text)
    assert page.count('node="x') == 1000 and "rollcall_series_left_out 500\n" in page
    assert "x[1-1500]" in cluster.rollcall("doctor", user=USER).out

    with (HOME / "etc/slurm.conf").open("a") as config:
        config.write("PrivateData=nodes\n")
    cluster.run("scontrol", "reconfigure").ok()
    page = wait_for(lambda: "node=" not in (text := scrape(cluster).ok().out) and text)
    assert 'state="down"} 1500\n' in page
    assert "x[1-1500]" not in cluster.rollcall("doctor", user=USER).ok().out
    assert "x[1-1500]" in cluster.rollcall("doctor").out
