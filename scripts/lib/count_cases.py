"""Prints how many cases of a JUnit report passed, failed and were skipped."""
import sys
from xml.etree import ElementTree

outcomes = [{child.tag for child in case}
            for case in ElementTree.parse(sys.argv[1]).iter("testcase")]
print(sum(not outcome & {"failure", "error", "skipped"} for outcome in outcomes),
      sum(bool(outcome & {"failure", "error"}) for outcome in outcomes),
      sum(outcome & {"failure", "error", "skipped"} == {"skipped"} for outcome in outcomes))
