"""Short here, and long by hand: tests/bench/README.md says how."""
import os

import chaos
import pytest

from kills import kill_in_traffic

SEED = int(os.environ.get("CHAOS_SEED", 1))
SECONDS = int(os.environ.get("CHAOS_SECONDS", 0))
KILLS = int(os.environ.get("CHAOS_KILLS", 24))


@pytest.mark.thorough
def test_through_outages_jobs_run_limits_hold_and_the_hub_ends_in_step_with_slurm(boot):
    storm = chaos.Chaos(boot(chaos.NODES, chaos.MODULE_SIZE, **chaos.SETTINGS), SEED)
    jobs = storm.run(SECONDS)
    delays = sorted(job.seconds - job.twin.seconds for job in jobs)
    print(f"seed {SEED}: {dict(storm.counts)}")
    if SECONDS:  # a time is no fair test on a machine that CI shares
        print(f"behind their twins: median {delays[len(delays) // 2]:.2f} s, most {delays[-1]:.2f}")
        assert [job for job in jobs if job.seconds - job.twin.seconds > job.allowance] == []


def test_no_acknowledged_event_is_lost_or_stored_twice_whoever_is_killed(boot):
    cluster = boot(nodes=2, drain="off", heartbeat="200ms", spool_max="64M")
    counts = kill_in_traffic(cluster, SEED, KILLS)
    print(f"seed {SEED}: {counts}")
    assert counts["hub"] and counts["daemons"]
