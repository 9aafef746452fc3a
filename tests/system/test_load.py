"""The hub with more nodes than it can ask one by one. scripts/bench measures how fast it is."""
import pytest

from fleet import Fleet, query
from harness import USER, wait_for

SIZE = 600
BYTES_USED = """SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""


@pytest.mark.thorough
def test_a_fleet_gets_one_verdict_outlives_a_restart_and_cannot_outgrow_the_database(stage):
    with Fleet(stage, SIZE, heartbeat="2s", database_max="12M") as fleet:
        cluster = fleet.cluster
        [_, row] = cluster.run("rollcall", "status", user=USER).ok().out.splitlines()
        assert row.split() == ["ok", "serving", "601", "f[1-600],n1", "b[0-18],m1"]

        fleet.send("fail 900000")
        wait_for(lambda: cluster.steps(900000), {"900000.0": "failed"})
        verdict = cluster.rollcall("why", 900000, user=USER)
        assert [(found["code"], found["nodes"], found["ranks"]) for found in verdict["findings"]
                ] == [("launch.missing-library", "f[1-600]", "0-599")]

        cluster.kill("hub")
        fleet.send("steps 200")
        wait_for(lambda: fleet.send()["steps"] > 100)
        cluster.restart("hub")
        assert cluster.rollcall("why", 900000, user=USER)["findings"] == verdict["findings"]
        wait_for(lambda: fleet.send()["acknowledged"] > 15000, within=120)
        fleet.send("steps 0")
        wait_for(lambda: int(query(cluster, BYTES_USED)) <= 12 << 20)
        assert query(cluster, "SELECT count(*) FROM past WHERE note NOT NULL") == "0"
        assert (cluster.unhealthy(), cluster.actions()) == ({}, [])
