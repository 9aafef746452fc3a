"""An installation from source, whose source and build folder are gone."""
from built import WORK
from harness import CHECKOUT, call


def test_the_demo_runs():
    call(CHECKOUT / "scripts/demo", env={"SANDBOX_INSTALLED": str(WORK / "meson")}, within=600).ok()
