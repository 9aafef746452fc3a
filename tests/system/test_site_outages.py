"""Faults of the whole site, and reports that are too long, through the daemons to Slurm."""
import re

import pytest

from harness import CONFIG, wait_for
from outages import frozen


def reconfigure(cluster, text):
    CONFIG.with_suffix(".new").write_text(CONFIG.read_text() + text)
    CONFIG.with_suffix(".new").replace(CONFIG)
    wait_for(lambda: all("reloaded" in cluster.log(name) for name in cluster.nodes | {"hub"}))


@pytest.mark.thorough
def test_a_site_fault_that_began_while_the_hub_was_away_drains_none_and_is_reported_once(boot):
    cluster = boot(drain_limit="100%", drain_rate="100%", notify_gather="0s")
    told = cluster.folder / "told"
    told.touch()
    told.chmod(0o666)
    reconfigure(cluster, f"\nnotify_command = cat >>{told}\n")

    def outages():
        return re.findall(r"^(Outage|Recovered) .*\[(.*)\]$", told.read_text(), re.MULTILINE)

    cluster.kill("hub")
    cluster.fragment(*cluster.nodes)
    wait_for(lambda: all("[bigphys.fragmented]" in cluster.log(node) for node in cluster.nodes))
    # The worst order of arrival: three nodes report well before the others.
    late = sorted(cluster.nodes - {"n1", "n2", "n5"})
    for node in late:
        cluster.kill(node, "STOP")
    cluster.restart("hub")
    wait_for(lambda: cluster.rollcall("status").status < 2
             and list(cluster.unhealthy().values()).count("fail") == 3)
    for node in late:
        cluster.kill(node, "CONT")
    wait_for(outages, [("Outage", "bigphys.fragmented")])
    assert cluster.drained() == set()

    cluster.await_notifications()
    cluster.kill("hub", "TERM")
    cluster.restart("hub")
    assert cluster.decide("n8") == set()
    cluster.heal_together(*cluster.nodes)
    wait_for(outages, [("Outage", "bigphys.fragmented"), ("Recovered", "bigphys.fragmented")])
    assert [entry["verb"] for entry in cluster.history()
            if entry["code"] == "bigphys.fragmented"] == ["outage", "recovery"]


def test_a_node_with_hundreds_of_findings_is_drained(boot):
    cluster = boot(nodes=4)
    reconfigure(cluster, "".join(f"\nfile /var/tmp/missing-{i} {{ nodes = n1 }}"
                                 for i in range(200)) + "\n")
    wait_for(cluster.drained, {"n1"})
    wait_for(lambda: [finding["evidence"]["left_out"]
                      for finding in cluster.rollcall("node", "n1")["findings"]
                      if finding["code"] == "check.truncated"], [137])


@pytest.mark.thorough
def test_with_the_default_timers_a_frozen_hub_drains_a_bad_node_and_no_site_fault(boot):
    cluster = boot(quick=False, drain_limit="100%", drain_rate="100%")
    with frozen(cluster, "hub"):
        cluster.fragment(*cluster.nodes)
        wait_for(lambda: all("[bigphys.fragmented]" in cluster.log(node) for node in cluster.nodes))
        # This returns once requests to the hub have timed out, as the nodes' reports then have.
        assert cluster.rollcall("status").status == 3
    wait_for(lambda: [entry["verb"] for entry in cluster.history()], ["outage"])
    assert cluster.decide("n8") == set()


@pytest.mark.thorough
def test_a_hub_that_is_cut_off_records_that_once_even_in_a_dry_run(boot):
    cluster = boot(nodes=4, module_size=2, drain="dry-run")

    def entries():
        return [(entry["verb"], entry["code"], entry["dry_run"]) for entry in cluster.history()]

    for node in cluster.nodes:
        cluster.kill(node, "STOP")
    wait_for(entries, [("outage", "hub.cut-off", False)])
    for node in cluster.nodes:
        cluster.kill(node, "CONT")
    wait_for(entries, [("outage", "hub.cut-off", False), ("recovery", "hub.cut-off", False)])
