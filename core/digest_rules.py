"""Writes a C file with a digest of the sources that decide answers, and the build's list of them.

usage: digest_rules.py ROOT OUTPUT DEPENDENCIES
"""

import hashlib
import sys
from pathlib import Path

FOLDERS = ("core", "proto")
SUFFIXES = (".c", ".h", ".inc", ".build")


def main(root: str, output: str, dependencies: str) -> None:
    files = [path for folder in FOLDERS for path in Path(root, folder).rglob("*")]
    sources = sorted(path for path in files if path.suffix in SUFFIXES and path.is_file())
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    Path(output).write_text(f'const char rules_digest[] = "{digest[:16]}";\n')
    names = " ".join(str(path).replace(" ", "\\ ") for path in sources)
    Path(dependencies).write_text(f"{output}: {names}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
