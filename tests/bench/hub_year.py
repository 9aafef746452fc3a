"""Questions to a hub whose database holds a year of a busy cluster."""
import statistics
from typing import Iterator

from fault_to_drain import SETTINGS, log_line
from figure import Figure
from fleet import Fleet, query
from harness import USER, Cluster, Stage, wait_for
from hub_load import time_command

NODES = 10000
STEPS_A_DAY = 10000
ACTIONS = 20000
DRY_RUN_DAYS = 30

# Copies of the real step that went well. Half of the jobs have one node, a quarter two, and so on;
# only the first part of each is stored.
FILL = """
PRAGMA synchronous = OFF;
PRAGMA cache_size = -500000;
BEGIN;
CREATE TEMP VIEW made AS SELECT value + 100 AS job, 65534 - value % 200 AS uid,
    1000 * unixepoch() - ({steps} - value) * 31536000000 / {steps} AS time,
    1 + value * 7919 % ({nodes} - 1024) AS first, min(value & -value, 1024) AS size
    FROM generate_series(1, {steps});
INSERT INTO step (key, job, restart, id, uid, array_job, array_task, started, time, troubled,
    builds) SELECT job, job, 0, 0, uid, 0, 0, time, time, 0, 0 FROM made;
INSERT INTO part SELECT job, 'step-0', 'f' || first, (SELECT body FROM part WHERE step = 1)
    FROM made;
INSERT INTO outcome (job, restart, uid, array_job, program, started, ending, nodes)
    SELECT job, 0, uid, 0, job % 601, time, 1 + (abs(random()) % 10 = 0),
    format('f[%d-%d]', first, first + size - 1) FROM made;
-- Each drain hits four jobs and ends after five hours. The last month is a dry run.
CREATE TEMP VIEW fault AS SELECT value, 'f' || (1 + value * 7919 % {nodes}) AS node,
    1000 * unixepoch() - 18000000 - ({actions} / 2 - value) * 31536000000 / ({actions} / 2) AS time,
    json_array('memory.low', 'gpu.lost', 'fabric.link', 'memory.ecc') ->> (value % 4) AS code,
    value > {actions} / 2 * (365 - {dry_run_days}) / 365 AS dry_run
    FROM generate_series(1, {actions} / 2);
INSERT INTO action (time, verb, nodes, code, reason, actor, dry_run, outcome, evidence, announced)
    SELECT time + 18000000 * later.value, iif(later.value, 'return', 'drain'), node, code,
    'rollcall: ' || code, 'rollcall', dry_run, 'done', format('{{"findings": []%1000s}}', ''), 1
    FROM fault, generate_series(0, 1) AS later ORDER BY 1;
INSERT INTO hit (job, uid, generation, restart, array_job, array_task, node, code, summary, time,
    affected) SELECT 4 * fault.value + job.value, 65534 - fault.value % 200, 0, 0, 0, 0, node, code,
    code, time, 1 FROM fault, generate_series(0, 3) AS job;
-- Each field has had several values, and a rollout takes a day.
DELETE FROM inventory;
WITH field (name, versions) AS (VALUES ('kernel', 12), ('gpu_driver', 6), ('microcode', 4),
    ('firmware', 2), ('adapter_firmware', 2))
INSERT INTO inventory (node, until, field, since, value, previous)
    SELECT 'f' || node.value,
    iif(age.value, 1000 * unixepoch() - age.value * 31536000000 / versions + node.value * 8640,
        9223372036854775807),
    name, 1000 * unixepoch() - (age.value + 1) * 31536000000 / versions + node.value * 8640,
    versions - age.value, nullif(versions - age.value - 1, 0)
    FROM generate_series(1, {nodes}) AS node, field, generate_series(0, 11) AS age
    WHERE age.value < versions;
COMMIT;
SELECT page_count * page_size FROM pragma_page_count, pragma_page_size;
"""

# Asks the hub for its key every 5 ms until its input ends, and prints the longest wait.
PROBE = """
import http.client, select, sys, time
longest = 0
while not select.select([sys.stdin], [], [], 0.005)[0]:
    began = time.monotonic()
    hub = http.client.HTTPConnection("head", 7411)
    hub.request("GET", "/v1/key")
    hub.getresponse().read()
    hub.close()
    longest = max(longest, time.monotonic() - began)
print(1000 * longest)
"""

# Runs both commands over and over until its input ends.
OVERVIEWS = """
while :; do
    rollcall report --since now-365days; rollcall inventory; echo begun >&2
done >/dev/null &
cat; kill $!
"""


def time_with_stall(cluster: Cluster, seconds: float, *command: str) -> tuple[list[float], float]:
    """The command's times, and the longest that the hub kept another request waiting meanwhile."""
    probe = cluster.start("/usr/bin/python3", "-ISc", PROBE)
    times = time_command(cluster, seconds, *command, user="root")
    return times, float(probe.finish().ok().out)


def time_overviews(cluster: Cluster, seconds: float) -> Iterator[Figure]:
    _, idle = time_with_stall(cluster, seconds, "true")
    for name, command in (("report", "report"), ("report-year", "report --since now-365days"),
                          ("inventory", "inventory")):
        times, stall = time_with_stall(cluster, seconds, "rollcall", *command.split())
        yield Figure(f"hub-year-{name}", times[-1], 1000, "ms",
                     f"the slowest of {len(times)}; median {statistics.median(times):.0f} ms")
        yield Figure(f"hub-year-{name}-stall", stall, 250, "ms",
                     f"the longest that another request waited; {idle:.0f} ms with no command")


def time_drains(cluster: Cluster, count: int) -> Figure:
    """From a kernel line to its drain: by turns alone, and during a stream of overviews."""
    alone, during = [], []
    for trial in range(count):
        alone.append(log_line(cluster, 2 * trial, count))
        stream = cluster.start("sh", "-c", OVERVIEWS).expect("begun")
        during.append(log_line(cluster, 2 * trial + 1, count))
        stream.finish().ok()
    before, after = statistics.median(alone), statistics.median(during)
    return Figure("hub-year-drain", after / before, 1.1, "times",
                  f"{after:.2f} s against {before:.2f} s in {count} pairs; "
                  f"the slowest {max(during):.2f} s and {max(alone):.2f} s")


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    steps = 365 * STEPS_A_DAY // (20 if quick else 1)
    with Fleet(stage, NODES, keep="400d", **SETTINGS) as fleet:
        cluster = fleet.cluster
        cluster.kill("hub")
        size = query(cluster, FILL.format(steps=steps, nodes=NODES, actions=ACTIONS,
                                          dry_run_days=DRY_RUN_DAYS), within=900)
        cluster.restart("hub")
        wait_for(fleet.has_settled, within=180)
        yield from time_overviews(cluster, 5 if quick else 10)
        yield time_drains(cluster, 3 if quick else 15)
        # A user's `history` would be rate limited, and `suspects` answered from the search before.
        for command, user, target in (("why 300", USER, 1000), ("history f7", "root", 1000),
                                      ("suspects", "root", 5000)):
            times = time_command(cluster, 1 if quick else 10, "rollcall", *command.split(),
                                 user=user)
            yield Figure(f"hub-year-{command.split()[0]}", times[-1], target, "ms",
                         f"the slowest of {len(times)}; median {statistics.median(times):.0f} ms; "
                         f"{steps} steps in {int(size) / 2 ** 30:.1f} GB")
