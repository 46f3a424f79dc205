"""Ways to write a candidate fix. It may be wrong, so runtime/reports/fixes.py compiles each one first."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator
from typing import Any

from tileexplore.analysis.subject import Subject
from tileexplore.diagnostics import Fix, SourceEdit
from tileexplore.errors import Location
from tileexplore.lang.source.definition import KernelSource

_SHARED_PARAMETERS = ("shape", "dtype", "swizzle", "pad", "layout")
_SMALLEST_EXTENT = 16


def spelled(**keywords: Any) -> str:
    return ", ".join(f"{name}={_literal(value)}" for name, value in keywords.items())


def _literal(value: Any) -> str:
    return json.dumps(value) if isinstance(value, str) else repr(value)


def setting(**changes: Any) -> Fix:
    """Other values for options or constants."""
    return Fix(f"use {spelled(**changes)}", changes)


def tile_sizes(subject: Subject) -> dict[str, int]:
    """The constants that only cut the work up: the divisor of a `cdiv`, or the step of a `range`."""
    if not subject.sources:
        return {}
    steps = {name for call in _calls(subject.sources[0]) for name in _step_of(call)}
    for loop in (node for node in ast.walk(subject.sources[0].node) if isinstance(node, ast.For)):
        steps -= set(_units_of_data(loop))
    return {name: size for name, size in subject.constants.items() if name in steps and type(size) is int}


def _step_of(call: ast.Call) -> list[str]:
    position = {"cdiv": 1, "range": 2}.get(ast.unparse(call.func).rpartition(".")[2], len(call.args))
    return [arg.id for arg in call.args[position : position + 1] if isinstance(arg, ast.Name)]


def _units_of_data(loop: ast.For) -> Iterator[str]:
    """A size is part of the data's format if its tiles' index picks an element, as of a table of scales."""
    indices = loop.target.elts if isinstance(loop.target, ast.Tuple) else [loop.target]
    places = [node.slice for node in ast.walk(loop) if isinstance(node, ast.Subscript)]
    places += [node for node in ast.walk(loop) if isinstance(node, ast.Tuple) and node is not loop.target]
    bare = {ast.unparse(each) for place in places for each in getattr(place, "elts", [place])}
    for index, extent in zip(indices, getattr(loop.iter, "args", ()), strict=False):
        if ast.unparse(index) in bare and isinstance(extent, ast.Call):
            yield from _step_of(extent)


def smaller_tiles(subject: Subject) -> list[Fix]:
    sizes = tile_sizes(subject).items()
    return [setting(**{name: n // 2}) for name, n in sizes if n % 2 == 0 and n >= 2 * _SMALLEST_EXTENT]


def delete_line(loc: Location) -> Fix:
    edit = SourceEdit(loc.file, loc.line, (loc.text,), ())
    return Fix(f"remove {loc.text.strip()} from line {loc.line}", edit=edit)


def change_shared(subject: Subject, loc: Location | None, **wanted: Any) -> Fix | None:
    """Other arguments for the `te.shared` call at `loc`; None leaves one out.

    Where the call passes one of the kernel's constants, the constant changes and the source stays.
    """
    source, call = next((place for place in calls_in(subject) if is_at(*place, loc)), (None, None))
    if source is None or call is None or any(isinstance(arg, ast.Starred) for arg in call.args):
        return None
    given: dict[str | None, ast.expr] = dict(zip(_SHARED_PARAMETERS, call.args, strict=False))
    given |= {keyword.arg: keyword.value for keyword in call.keywords}
    texts = {name: text_of(source, node) for name, node in given.items()}
    changes, new = {}, dict(texts)
    for name, value in wanted.items():
        if source is subject.sources[0] and texts.get(name) in subject.constants:
            value = {"pad": 0, "swizzle": "auto"}.get(name) if value is None else value
            if subject.constants[texts[name]] != value:
                changes[texts[name]] = value
        elif value is None:
            new.pop(name, None)
        elif name not in given or ast.unparse(given[name]) != repr(value):
            new[name] = _literal(value)
    if new == texts or None in given:
        return setting(**changes) if changes else None
    positional = _SHARED_PARAMETERS[: min(len(call.args), 2)]
    arguments = (text if name in positional else f"{name}={text}" for name, text in new.items())
    text = f"{text_of(source, call.func)}({', '.join(arguments)})"
    description = f"write {text} on line {call.lineno + source.offset}"
    description += f", and use {spelled(**changes)}" if changes else ""
    return Fix(description, changes, replacement(source, call, text))


def calls_in(subject: Subject) -> Iterator[tuple[KernelSource, ast.Call]]:
    return ((source, call) for source in subject.sources for call in _calls(source))


def _calls(source: KernelSource) -> Iterator[ast.Call]:
    return (node for node in ast.walk(source.node) if isinstance(node, ast.Call))


def is_at(source: KernelSource, node: ast.expr, loc: Location | None) -> bool:
    return loc is not None and source.locate(node, loc.function, loc.caller) == loc


def text_of(source: KernelSource, node: ast.expr) -> str:
    if node.lineno != node.end_lineno:
        return ast.unparse(node)
    return source.lines[node.lineno - 1].encode()[node.col_offset : node.end_col_offset].decode()


def replacement(source: KernelSource, node: ast.expr, text: str) -> SourceEdit:
    old = source.lines[node.lineno - 1 : node.end_lineno]
    before, after = old[0].encode()[: node.col_offset], old[-1].encode()[node.end_col_offset :]
    return SourceEdit(
        source.file, node.lineno + source.offset, old, (before.decode() + text + after.decode(),)
    )
