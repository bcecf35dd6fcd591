"""Prints the import circles among a workspace's crates, Rust files and Python modules.

Usage: python3 tests/structure/circles.py [ROOT]
"""

import ast
import json
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import rust_imports

ROOT = Path(__file__).resolve().parents[2]


def cargo(root, *arguments):
    return subprocess.check_output(["cargo", *arguments], cwd=root, text=True)


def packages(root):
    return json.loads(cargo(root, "metadata", "--no-deps", "--format-version=1"))["packages"]


def circles(graph):
    """Circles of `graph`, such that none is left without the last edge of each."""
    graph = {node: sorted(targets) for node, targets in graph.items()}
    found = []
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return found
        except CycleError as error:
            circle = error.args[1][::-1]
            graph[circle[-2]].remove(circle[-1])
            found.append(" -> ".join(map(str, circle)))


def crate_circles(root):
    """Cargo itself refuses all but those that a dev-dependency closes."""
    return circles({p["name"]: {d["name"] for d in p["dependencies"]} for p in packages(root)})


def rust_circles(root):
    sources = [Path(package["manifest_path"]).with_name("src") for package in packages(root)]
    found = [circle for src in sources for circle in circles(rust_imports.imports(src))]
    return [circle.replace(f"{root}/", "") for circle in found]


def python_circles(root):
    package = root / "client/python/raycastd"
    modules = {file.stem for file in package.glob("*.py*")}
    graph = {}
    for file in package.glob("*.py"):
        paths = (name.split(".") for name in python_imports(ast.parse(file.read_text())))
        inside = ([*path, ""][1] for path in paths if path[0] == package.name)
        graph[file.stem] = {name if name in modules else "__init__" for name in inside}
    return circles(graph)


def python_imports(node):
    """The full names of what the code imports when it runs."""
    children = ast.iter_child_nodes(node)
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = resolve_name("." * node.level + (node.module or ""), "raycastd")
        yield from (f"{base}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.If) and ast.unparse(node.test).split(".")[-1] == "TYPE_CHECKING":
        children = node.orelse
    for child in children:
        yield from python_imports(child)


if __name__ == "__main__":
    root = Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT
    found = crate_circles(root) + rust_circles(root) + python_circles(root)
    print("\n".join(found) or "no circles")
    sys.exit(bool(found))
