#!/usr/bin/env python3
"""Fails the build if a file includes a header from a folder that its own does not use.

    check_layers.py ROOT FOLDER:USED,USED...

meson.build passes each folder with all that it may use, directly or through another.
"""
import re
import sys
from pathlib import Path

INCLUDE_ROOTS = ("common", "daemon", ".")


def violations(root: Path, folder: str, allowed: set[str]) -> list[str]:
    found = []
    for source in sorted((root / folder).glob("*.[ch]")):
        for number, line in enumerate(source.read_text().splitlines(), 1):
            match = re.match(r'#include "(.*)"', line)
            places = [source.parent, *(root / name for name in INCLUDE_ROOTS)]
            headers = [place / match[1] for place in places] if match else []
            header = next((path.resolve() for path in headers if path.exists()), None)
            home = str(header.parent.relative_to(root)) if header else folder
            if home != folder and home not in allowed:
                found.append(f"{source.relative_to(root)}:{number}: includes from {home}, which "
                             f"{folder}/meson.build does not use")
    return found


def main(root: str, *layers: str) -> int:
    found = []
    for layer in layers:
        folder, _, used = layer.partition(":")
        found += violations(Path(root).resolve(), folder, set(used.split(",")))
    sys.stderr.writelines(f"{line}\n" for line in found)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
