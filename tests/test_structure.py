"""The shape of the package: small folders that explain themselves, no cycles, and operands read by name."""

import ast
import graphlib
from pathlib import Path

import pytest

import tileexplore
from tileexplore.ir.ops import OPS

PACKAGE = Path(tileexplore.__file__).parent
TREES = {path: ast.parse(path.read_text(encoding="utf-8")) for path in sorted(PACKAGE.rglob("*.py"))}
FOLDERS = [PACKAGE, *(path for path in PACKAGE.rglob("*") if path.is_dir() and path.name != "__pycache__")]


def where(path, node):
    return f"{path.relative_to(PACKAGE)}:{node.lineno}"


def nodes(kind):
    return [(path, node) for path, tree in TREES.items() for node in ast.walk(tree) if isinstance(node, kind)]


def test_no_folder_is_crowded():
    counts = {folder.name: sum(path.is_file() for path in folder.iterdir()) for folder in FOLDERS}
    assert {name: count for name, count in counts.items() if count > 20} == {}


def test_each_package_says_what_it_holds():
    assert [
        path for path, tree in TREES.items() if not ast.get_docstring(tree) and path.stem == "__init__"
    ] == []


def imports(node):
    """Those that run, at load time or in a function."""
    if isinstance(node, ast.ImportFrom):
        for alias in node.names:
            folder = PACKAGE.parent.joinpath(*node.module.split("."))
            places = [folder / f"{alias.name}.py", folder / alias.name / "__init__.py"]
            yield from [path for path in [*places, folder.with_suffix(".py")] if path in TREES][:1]
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def test_no_import_cycle_hides_in_a_function():
    graph = {path: set(imports(tree)) for path, tree in TREES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_operands_are_read_by_name():
    """Only the IR's own core knows their places."""

    def is_literal(index):
        return not any(isinstance(part, ast.Name) for part in ast.walk(index))

    found = [
        where(path, node)
        for path, node in nodes(ast.Subscript)
        if getattr(node.value, "attr", "") == "args" and is_literal(node.slice)
        if ast.unparse(node.value.value) not in ("call", "node", "error")  # Python's own
    ]
    assert found == []


@pytest.mark.parametrize("method", ["operand", "operands"])
def test_each_name_of_an_operand_is_in_the_table(method):
    known = {name for info in OPS.values() for name in info.places}
    calls = [(path, node) for path, node in nodes(ast.Call) if getattr(node.func, "attr", "") == method]
    names = [(path, arg) for path, call in calls for arg in call.args if isinstance(arg, ast.Constant)]
    names = [(path, arg) for path, arg in names if isinstance(arg.value, str)]
    assert names and [where(path, arg) for path, arg in names if arg.value not in known] == []
