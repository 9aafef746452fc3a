"""Questions to a hub whose database holds a year of a busy cluster."""
import statistics
from typing import Iterator

from figure import Figure
from fleet import Fleet, query
from harness import USER, Stage, wait_for
from hub_load import time_command

NODES = 10000
STEPS_A_DAY = 10000
ACTIONS = 20000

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
INSERT INTO action (time, verb, nodes, code, reason, actor, dry_run, outcome, evidence)
    SELECT time, 'drain', 'f' || first, 'memory.low', 'rollcall: memory.low', 'rollcall', 0, 'done',
    '{{}}' FROM made LIMIT {actions};
COMMIT;
SELECT page_count * page_size FROM pragma_page_count, pragma_page_size;
"""


def measure(stage: Stage, quick: bool) -> Iterator[Figure]:
    steps = 365 * STEPS_A_DAY // (20 if quick else 1)
    with Fleet(stage, NODES, quick=False, keep="400d") as fleet:
        cluster = fleet.cluster
        cluster.kill("hub")
        size = query(cluster, FILL.format(steps=steps, nodes=NODES, actions=ACTIONS), within=900)
        cluster.restart("hub")
        wait_for(fleet.has_settled, within=180)
        # A user's `suspects` would be answered from the search before.
        for command, user, target in (("why", USER, 1000), ("history f7", USER, 1000),
                                      ("suspects", "root", 5000)):
            times = time_command(cluster, 1 if quick else 10, "rollcall", *command.split(),
                                 user=user)
            yield Figure(f"hub-year-{command.split()[0]}", times[-1], target, "ms",
                         f"the slowest of {len(times)}; median {statistics.median(times):.0f} ms; "
                         f"{steps} steps in {int(size) / 2 ** 30:.1f} GB")
