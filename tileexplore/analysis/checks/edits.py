"""A kernel's source as it would be after an edit. No file or function of the user's is changed."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import CellType, FunctionType
from typing import Any

from tileexplore.diagnostics import SourceEdit
from tileexplore.errors import ArgumentError, CompileError
from tileexplore.lang.source.definition import KernelSource


@dataclass(eq=False)
class _StandIn:
    """Takes a helper's place. The front end inlines whatever is callable and has a `source`."""

    source: KernelSource

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self.source.function(*args, **keywords)


def edited_source(sources: Sequence[KernelSource], edit: SourceEdit) -> KernelSource:
    """`sources` are the kernel's, then its helpers'. The edit may be in any of them."""
    edited = [_edited(source, edit) if source.file == edit.file else source for source in sources]
    if not any(_holds(source, edit) for source in sources):
        raise ArgumentError(f"line {edit.line} of {edit.file} is not as this fix expects", sources[0].loc)
    helpers = {source.function: _StandIn(source) for source in edited[1:]}
    if all(new is old for new, old in zip(edited[1:], sources[1:], strict=True)):
        return edited[0]
    for helper in helpers.values():
        helper.source = _calling(helper.source, helpers)
    return _calling(edited[0], helpers)


def _holds(source: KernelSource, edit: SourceEdit) -> bool:
    start = edit.line - source.offset - 1
    is_within = source.file == edit.file and source.node.lineno <= start + 1 <= (source.node.end_lineno or 0)
    return is_within and source.lines[start : start + len(edit.old)] == edit.old


def _edited(source: KernelSource, edit: SourceEdit) -> KernelSource:
    start = edit.line - source.offset - 1
    if source.lines[start : start + len(edit.old)] != edit.old:
        return source
    lines = (*source.lines[:start], *edit.new, *source.lines[start + len(edit.old) :])
    place = (type(source.node), edit.moved(source.loc) - source.offset, source.node.col_offset)
    try:
        nodes: list[Any] = [n for n in ast.walk(ast.parse("\n".join(lines))) if type(n) is place[0]]
    except SyntaxError as error:
        raise CompileError(f"the edit leaves invalid Python: {error.msg}", source.loc) from None
    node = next((node for node in nodes if (node.lineno, node.col_offset) == place[1:]), None)
    if node is None:
        raise CompileError(f"the edit removes {source.name}", source.loc)
    return replace(source, node=node, lines=lines)


def _calling(source: KernelSource, helpers: dict[FunctionType, _StandIn]) -> KernelSource:
    """A copy whose globals and closure name the stand-ins."""

    def swapped(value: Any) -> Any:
        function = value.source.function if type(value) is _StandIn else value
        return helpers.get(function, value) if type(function) is FunctionType else value

    def swapped_cell(cell: CellType) -> CellType:
        try:
            return CellType(swapped(cell.cell_contents))
        except ValueError:  # not yet assigned
            return cell

    old = source.function
    names = {name: swapped(value) for name, value in old.__globals__.items()}
    closure = old.__closure__ and tuple(map(swapped_cell, old.__closure__))
    new = FunctionType(old.__code__, names, old.__name__, old.__defaults__, closure)
    new.__kwdefaults__, new.__annotations__ = old.__kwdefaults__, old.__annotations__
    return replace(source, function=new)
