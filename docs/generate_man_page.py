#!/usr/bin/env python3
"""Prints a program's man page, made from its --help and that of its commands.

usage: generate_man_page.py PROGRAM VERSION
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

SUMMARIES = {
    "shardprop": "ask how PyTorch ops lay out and shard their outputs",
    "shardpropd": "answer DTensor's metadata and sharding questions on a Unix socket",
}
FLAG = re.compile(r"  (--\S+)(?: ([^\sa-z]\S*|\S+\|\S+)(?= |$))?\s*(.*)")
COMMAND = re.compile(r"^  ([a-z]+) +\S.*\n", re.MULTILINE)


def escaped(text: str) -> str:
    for plain, roff in ("\\", r"\e"), ("-", r"\-"), ("`", r"\(ga"), ("'", r"\(aq"):
        text = text.replace(plain, roff)
    return r"\&" + re.sub(r"[^\x00-\x7f]", lambda found: rf"\[u{ord(found[0]):04X}]", text)


def flags(lines: list[str]) -> Iterator[str]:
    for line in lines:
        if flag := FLAG.match(line):
            name, value, line = flag.groups("")
            yield from (".TP", rf"\fB{escaped(name)}\fR \fI{escaped(value)}\fR")
        if line:
            yield escaped(line.strip())


def paragraphs(text: str) -> Iterator[str]:
    for paragraph in filter(None, text.strip("\n").split("\n\n")):
        lines = paragraph.splitlines()
        if FLAG.match(paragraph):
            yield from flags(lines)
        elif any(line.startswith(" ") for line in lines):
            yield from (".PP", ".nf", *map(escaped, lines), ".fi")
        else:
            yield from (".PP", *map(escaped, lines))


def read_help(*command: str) -> tuple[str, str]:
    """The usage line, and what follows it."""
    usage, rest = subprocess.check_output([*command, "--help"], encoding="utf-8").split("\n\n", 1)
    return escaped(" ".join(usage.split()[1:])), rest


def page(program: str, version: str) -> Iterator[str]:
    name = Path(program).name
    usage, description = read_help(program)
    yield from (f'.TH {name.upper()} 1 "" "shardprop {version}"', ".nh", ".ad l")
    yield from (".SH NAME", rf"{name} \- {SUMMARIES[name]}", ".SH SYNOPSIS", usage)
    yield from (".SH DESCRIPTION", *paragraphs(description))
    for command in COMMAND.findall(description) if "COMMAND" in usage else []:
        usage, details = read_help(program, command)
        yield from (f".SS {command}", rf"\fB{usage}\fR", *paragraphs(details))
    yield from (".SH SEE ALSO", *(f".BR {other} (1)" for other in SUMMARIES if other != name))


if __name__ == "__main__":
    print(*page(str(Path(sys.argv[1]).resolve()), sys.argv[2]), sep="\n")
