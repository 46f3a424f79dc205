"""Finds the definition behind a code object, and refuses text that has been edited since."""

from __future__ import annotations

import ast
import bisect
import dis
import functools
import inspect
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_TELLING_OPS = {"BINARY_OP", "COMPARE_OP", "IS_OP", "CONTAINS_OP", "LOAD_SMALL_INT"}
_TELLING_CODES = {*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree}
_TELLING_CODES |= {code for name, code in dis.opmap.items() if name in _TELLING_OPS or "UNARY" in name}


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


@functools.lru_cache(maxsize=32)
def _read(text: str) -> tuple[list[Definition], list[CodeType]]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gave them when it first ran this text
            tree = ast.parse(text)
            module = compile(tree, "<source>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return [], []
    return [node for node in ast.walk(tree) if isinstance(node, Definition)], list(nested_code(module))


def _gist(code: CodeType) -> list[Any]:
    """Its names, constants and operators in order: all that survives how and where it was compiled."""
    steps = (step for inner in nested_code(code) for step in dis.get_instructions(inner))
    kept = (step.argval for step in steps if step.opcode in _TELLING_CODES)
    return [len(x) if isinstance(x, frozenset) else repr(x) for x in kept if not isinstance(x, CodeType)]


def _is_same_code(live: CodeType, fresh: CodeType) -> bool:
    if live.co_name != fresh.co_name:
        return False
    if (live.co_code, live.co_names, live.co_consts) == (fresh.co_code, fresh.co_names, fresh.co_consts):
        return True
    # pytest rewrites asserts, and `from __future__ import annotations` may be in force in a cell.
    is_rewritten = any("@pytest_ar" in inner.co_names for inner in nested_code(live))
    return is_rewritten or _gist(live) == _gist(fresh) or _has_annotated_helper(live)


def _has_annotated_helper(code: CodeType) -> bool:
    import __future__

    is_lazy = code.co_flags & __future__.annotations.compiler_flag
    return bool(is_lazy) and any(isinstance(constant, CodeType) for constant in code.co_consts)


def _starts(node: Definition) -> set[int]:
    return {each.lineno for each in (node, *getattr(node, "decorator_list", []))}


def _holds(node: ast.expr, code: CodeType) -> bool:
    spans = [span for span in code.co_positions() if span[2] or span[3]]
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return all(start <= (line, column) and (last, stop) <= end for line, last, column, stop in spans)


def find_definition(code: CodeType, text: str) -> Definition | None:
    return _at_its_line(code, text) or _moved(code, text)


def _moved(code: CodeType, text: str) -> Definition | None:
    """%autoreload compiles an edited function apart from its file, and leaves others at their old lines."""
    name = code.co_qualname.replace("__autoreload_class__", "").rpartition(">")[2]
    for fresh in reversed(_read(text)[1]):
        is_named = fresh.co_name == code.co_name and fresh.co_qualname.endswith(name)
        if is_named and all(part(fresh) == part(code) for part in (inspect.getargs, _gist, _jumps)):
            return _at_its_line(fresh, text)
    return None


def _jumps(code: CodeType) -> list[int]:
    """Where each jump lands, counted as in `_gist`. Indentation shows only here."""
    steps = list(dis.get_instructions(code))
    telling = [step.offset for step in steps if step.opcode in _TELLING_CODES]
    return [bisect.bisect_left(telling, step.argval) for step in steps if step.opcode in dis.hasjrel]


def _at_its_line(code: CodeType, text: str) -> Definition | None:
    definitions, codes = _read(text)
    line = code.co_firstlineno
    nodes = [n for n in definitions if getattr(n, "name", "<lambda>") == code.co_name and line in _starts(n)]
    if len(nodes) > 1:  # lambdas on one line: the innermost that holds all of the code
        nodes = [node for node in nodes if isinstance(node, ast.Lambda) and _holds(node.body, code)]
    if not nodes:
        return None
    starts = _starts(nodes[-1])
    is_fresh = any(fresh.co_firstlineno in starts and _is_same_code(code, fresh) for fresh in codes)
    return nodes[-1] if is_fresh else None
