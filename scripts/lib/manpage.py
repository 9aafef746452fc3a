#!/usr/bin/env python3
"""Prints a man page, made from the manual's Markdown by way of scdoc.

    manpage.py SCDOC PAGE VERSION DOC_DIR

It knows the Markdown that the manual uses: headings, paragraphs, lists, tables and code. A table
becomes a list, since its last column would not fit a terminal.
"""
import re
import subprocess
import sys
from pathlib import Path
from typing import Iterator, List

DOCS = Path(__file__).resolve().parents[2] / "docs"

# Each page's summary and source: a file, or one section of it.
PAGES = {
    "rollcall.1": ("explain failed Slurm jobs and unhealthy nodes", "commands.md"),
    "rollcall.conf.5": ("the configuration of Rollcall", "configuration.md"),
    "rollcalld.8": ("watch a compute node and its job steps", "commands.md#The daemons"),
    "rollcall-hub.8": ("collect what the nodes find, and drain bad ones",
                       "commands.md#The daemons"),
}


def escape(text: str) -> str:
    return re.sub(r"([\\*_])", r"\\\1", text)


def unlink(link: "re.Match[str]") -> str:
    words, page = link.group(1), link.group(2).split("#")[0]
    return words if page in ("", words) else f"{words} ({page})"


def inline(markdown: str) -> str:
    text = re.sub(r"\[([^][]+)\]\(([^()\s]+)\)", unlink, markdown)
    # groff breaks lines only at spaces, which a long list may also have.
    text = re.sub(r"`[\w.,-]{60,}`", lambda value: value.group().replace(",", ", "), text)
    parts = re.split(r"`([^`]+)`", text)
    line = "".join(f"*{escape(part)}*" if index % 2 else escape(part.replace("**", ""))
                   for index, part in enumerate(parts))
    # At the start of a line these would be markup.
    return "\\" + line if re.match(r"[-.#;:|\[\]`]", line) else line


def cells(row: str) -> List[str]:
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row)[1:-1]]


def table(rows: List[str]) -> Iterator[str]:
    heads = cells(rows[0])
    for row in map(cells, rows[2:]):
        filled = [(head, cell) for head, cell in zip(heads, row) if cell]
        yield inline(filled[0][1])
        yield "\t" + "++\n".join(inline(f"{head}: {cell}" if len(heads) > 2 and head else cell)
                                 for head, cell in filled[1:])
        yield ""


def block(lines: List[str]) -> Iterator[str]:
    heading = re.match(r"(#+) (.*)", lines[0])
    if heading:
        title = heading.group(2).replace("`", "")
        yield f"## {title}" if len(heading.group(1)) > 2 else f"# {title.upper()}"
    elif lines[0].startswith("|"):
        yield from table(lines)
    elif re.match(r"(-|\d+\.) ", lines[0]):
        mark = "-" if lines[0][0] == "-" else "."
        for item in re.split(r"(?m)^(?:-|\d+\.) ", "\n".join(lines))[1:]:
            yield f"{mark} {inline(' '.join(item.split()))}"
    else:
        yield inline(" ".join(line.strip() for line in lines))


def convert(markdown: str) -> Iterator[str]:
    for index, part in enumerate(re.split(r"(?m)^ *```.*\n", markdown)):
        if index % 2:
            yield "```\n" + part.replace("\\", "\\\\") + "```\n"
            continue
        for lines in filter(str.strip, re.split(r"\n{2,}", part)):
            yield "\n".join(block(lines.strip().splitlines())).rstrip("\n") + "\n"


def read(source: str) -> str:
    name, _, section = source.partition("#")
    text = (DOCS / name).read_text(encoding="utf-8")
    if section:
        text = "# \n" + text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    body = text.split("\n", 1)[1].lstrip()
    if not body.startswith("```"):
        return "# Description\n\n" + body
    synopsis, rest = body.split("\n```\n", 1)
    return f"# Synopsis\n\n{synopsis}\n```\n\n# Description\n\n{rest}"


def main(scdoc: str, page: str, version: str, doc_dir: str) -> int:
    name, number = page.rsplit(".", 1)
    summary, source = PAGES[page]
    others = ["*{}*({})".format(*other.rsplit(".", 1)) for other in PAGES if other != page]
    blocks = [f'{name}({number}) "Rollcall {version}"\n', "# NAME\n", f"{name} - {summary}\n"]
    blocks += convert(read(source))
    blocks += ["# SEE ALSO\n", ", ".join(others) + "\n",
               f"The pages whose names end in .md are in {escape(doc_dir)}.\n"]
    made = subprocess.run([scdoc], input="\n".join(blocks).encode(), stdout=subprocess.PIPE)
    # A key or an option must not be hyphenated.
    sys.stdout.buffer.write(made.stdout.replace(b"\n.TH ", b"\n.nr HY 0\n.TH ", 1))
    return made.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
