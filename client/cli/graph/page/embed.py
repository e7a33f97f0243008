#!/usr/bin/env python3
"""Prints the page as C strings, with the files that it links put in place.

usage: embed.py PAGE.html
"""

import re
import sys
from pathlib import Path

STYLE = re.compile(r'<link rel="stylesheet" href="([^"]+)">')
SCRIPT = re.compile(r'<script src="([^"]+)"></script>')


def main(page: Path) -> None:
    def read(name: str) -> str:
        return page.with_name(name).read_text("utf-8")

    html = STYLE.sub(lambda link: f"<style>\n{read(link[1])}</style>", read(page.name))
    html = SCRIPT.sub(lambda link: f"<script>\n{read(link[1])}</script>", html)
    for name, text in zip(["page_start", "page_end"], html.split("@DATA@"), strict=True):
        print(f"const char {name}[] =")
        for line in text.encode().splitlines(keepends=True):
            print('"', *(f"\\{byte:o}" for byte in line), '"', sep="")
        print(";")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
