"""Lists what changed from the newest release with rules to another PyTorch.

usage: changes.py NEWEST_PYTHON OTHER_PYTHON
"""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

from core.meta.generate_schemas import ops_of
from tests.conftest import BUILD

SOURCES = "from shardprop.torch._build import source_files as f; print(json.dumps(f()))"
ANSWERS = """
from shardprop._check.command import HELLO, compare_all
for op, verdicts in compare_all()[0].items():
    if (verdict := verdicts[HELLO["torch"]]).difference:
        print(f"{op}: {verdict.difference.value}\\n    {verdict.request}")
"""


def output_of(python, script):
    environment = os.environ | {"PYTHONPATH": str(BUILD / "client/python")}
    command = [python, "-c", f"import json\n{script}"]
    return subprocess.check_output(command, env=environment, text=True)


def changes(old, new):
    """Marks each name of the two dictionaries that was added (+), removed (-) or changed (~)."""
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            yield "+" if name not in old else "-" if name not in new else "~", name


def schema_lines(old, new):
    for mark, name in changes(old, new):
        yield f"{mark} {name}"
        for key in ("schema", "flags") if mark == "~" else ():
            if old[name][key] != new[name][key]:
                yield f"    {old[name][key]}\n    {new[name][key]}"


def definitions(source):
    """The code of each function and variable, without what cannot change an answer."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body[0] = ast.Pass()
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        if isinstance(node, ast.arg):
            node.annotation = None
    found = {}

    def add(statements, prefix):
        for node in statements:
            if isinstance(node, ast.ClassDef):
                add(node.body, f"{node.name}.")
            elif not isinstance(node, ast.Import | ast.ImportFrom):
                code = ast.unparse(node)
                name = getattr(node, "name", None) or code.partition("\n")[0].split(" = ")[0][:60]
                found[prefix + name] = found.get(prefix + name, "") + code

    add(tree.body, "")
    return found


def all_definitions(python):
    files = json.loads(output_of(python, SOURCES))
    return {
        f"{name}: {definition}": code
        for name, path in files.items()
        if name.endswith(".py")
        for definition, code in definitions(Path(path).read_bytes()).items()
    }


def main(newest, other):
    print("Schemas, and whether DTensor has a strategy\n")
    print(*schema_lines(ops_of(newest), ops_of(other)), sep="\n")
    print("\nStrategies, meta kernels and decompositions\n")
    for mark, name in changes(all_definitions(newest), all_definitions(other)):
        print(mark, name)
    print("\nAnswers, each with a request for `shardprop query`\n", flush=True)
    print(output_of(other, ANSWERS), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
