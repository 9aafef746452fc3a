"""scripts/bench keeps its interface. Times depend on the machine, so no test holds them."""
import pytest

from harness import CHECKOUT, HOME, call

BENCH = CHECKOUT / "scripts/bench"


@pytest.mark.thorough
def test_a_launch_adds_no_filesystem_calls_for_each_task(no_sandbox):
    [figure] = call(BENCH, "--quick", "--json", "launch-calls", within=300).ok()["benchmarks"]
    assert (figure["name"], figure["met"]) == ("launch-calls", True), figure
    assert figure["value"] <= figure["target"]
    assert not HOME.exists()


def test_an_unknown_benchmark_is_refused_with_the_choices():
    refusal = call(BENCH, "--json", "lunch")
    assert (refusal.status, refusal.out) == (2, "")
    assert '"lunch"' in refusal.err and "fault-to-drain" in refusal.err


def test_the_manual_describes_every_benchmark():
    names = [line.split()[0] for line in call(BENCH, "--list").ok().out.splitlines()]
    manual = (CHECKOUT / "tests/bench/README.md").read_text()
    assert names and [name for name in names if f"### {name}\n" not in manual] == []
