#!/usr/bin/env python3
"""Fails the build if a file includes a header from a folder that its own does not use, or a
header that is private to another folder.

    check_layers.py ROOT FOLDER:USED,USED...

meson.build passes each folder with all that it may use, directly or through another.
"""
import re
import sys
from pathlib import Path

INCLUDE_ROOTS = ("common", "daemon", ".")
# These keep all SQL, and all calls to libslurm, in one folder each. The plugin needs constants.
PRIVATE_HEADERS = {
    "hub/db/store.h": ["daemon/hub/db"],
    "sqlite3.h": ["daemon/hub/db"],
    "slurm/slurm.h": ["daemon/slurm-helper", "spank"],
}


def own_sources(folder: Path) -> list[Path]:
    """The folder's files, and those of its subfolders that are no layer themselves."""
    parts = [part for part in folder.iterdir()
             if part.is_dir() and not (part / "meson.build").exists()]
    return sorted(source for part in [folder, *parts] for source in part.glob("*.[ch]"))


def violations(root: Path, folder: str, allowed: set[str]) -> list[str]:
    found = []
    for source in own_sources(root / folder):
        for number, line in enumerate(source.read_text().splitlines(), 1):
            match = re.match(r'#include ["<](.*)[">]', line)
            if not match:
                continue
            where = f"{source.relative_to(root)}:{number}"
            places = [source.parent, *(root / name for name in INCLUDE_ROOTS)]
            headers = [place / match[1] for place in places]
            header = next((path.resolve() for path in headers if path.is_file()), source)
            home = next(str(parent.relative_to(root)) for parent in header.parents
                        if (parent / "meson.build").exists())
            if home not in allowed:
                found.append(f"{where}: includes from {home}, which {folder}/meson.build does not "
                             "use")
            if folder not in PRIVATE_HEADERS.get(match[1], [folder]):
                found.append(f"{where}: {match[1]} is private to {PRIVATE_HEADERS[match[1]][0]}")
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
