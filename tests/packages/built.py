"""Where scripts/test-packages has put what it built."""
import os
import re
from pathlib import Path

from harness import CHECKOUT

WORK = Path(os.environ["ROLLCALL_PACKAGES"])
VERSION = re.findall(r"version: '(.*)'", (CHECKOUT / "meson.build").read_text())[0]
