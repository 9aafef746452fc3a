"""The NCCL tracker is named where it is wanted. tests/unit/test_nccl_tracker.c checks its page."""
import re

import pytest

from harness import CONFIG, call, wait_for
from test_tracker_loading import BUILD

TRACKER = BUILD / "spank/tracker/librollcall-nccl.so"


def test_steps_get_it_unless_they_turn_it_off_or_name_another_profiler(cluster):
    job = cluster.sbatch("-n2", script="""
        show='echo ${NCCL_PROFILER_PLUGIN-unset}'
        srun -n1 --rollcall-hang=off sh -c "$show"
        NCCL_PROFILER_PLUGIN=comma srun -n1 sh -c "$show"
        mkdir meeting
        NCCL_DEBUG=INFO srun ./nccl-job meeting healthy | sort
        echo $SLURM_ROLLCALL_NCCL""").ok()
    assert job.out.splitlines() == [
        "unset", "comma", "profiler: Rollcall", "profiler: Rollcall", "rank 0 done",
        "rank 0 ready", "rank 1 done", "rank 1 ready", "calls"], job


@pytest.mark.thorough
def test_the_site_can_choose_kernel_events_or_switch_it_off(boot):
    cluster = boot(nodes=1, tracker_nccl="Kernels")
    show = ("sh", "-c", "echo $SLURM_ROLLCALL_NCCL ${NCCL_PROFILER_PLUGIN##*/}")
    assert cluster.srun(*show).out == "kernels librollcall-nccl.so\n"
    CONFIG.write_text(CONFIG.read_text().replace("Kernels", "off"))
    wait_for(lambda: cluster.srun(*show).out, "\n")


def test_it_needs_only_glibc_2_17_and_exports_only_nccls_symbols():
    versions = re.findall(r"Name: (\S+)", call("readelf", "--version-info", TRACKER).ok().out)
    assert versions and all(re.fullmatch(r"GLIBC_2\.([0-9]|1[0-7])(\.\d+)?", name)
                            for name in versions), versions
    assert re.findall(r"NEEDED.*\[(.*)\]", call("readelf", "-d", TRACKER).out) == ["libc.so.6"]
    exported = call("nm", "-Dj", "--defined-only", TRACKER).ok().out.split()
    assert exported and all(re.fullmatch(r"ncclProfiler_v\d+", name) for name in exported), exported
