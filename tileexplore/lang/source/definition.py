"""Finds a function's source text, wherever it was defined, and turns its nodes into locations."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import linecache
import math
import sys
import textwrap
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from tileexplore.errors import CompileError, Location
from tileexplore.lang.source import notebook
from tileexplore.lang.source.matching import Definition, find_definition

_TEXT_FILE = "<string>"
_TEXT_KEY = "__kernel_text__"


@dataclass(frozen=True, eq=False)
class KernelSource:
    """A kernel or helper, with its source as it was when captured."""

    function: FunctionType
    code: CodeType  # the function's, which %autoreload may replace later
    node: Definition
    file: str  # as shown: a path, "Cell In[4]" or "<string>"
    lines: tuple[str, ...]  # of the whole file or cell
    offset: int = 0  # lines of the cell that come before `lines`

    @property
    def is_stale(self) -> bool:
        """Whether the function's code or defaults have been replaced since."""
        if self.code is not self.function.__code__:
            return True
        parameters, named = self.signature.parameters, self.function.__kwdefaults__ or {}
        now = [*(self.function.__defaults__ or ()), *(named[name] for name in parameters if name in named)]
        then = [p.default for p in parameters.values() if p.default is not p.empty]
        return list(map(id, now)) != list(map(id, then))

    @property
    def name(self) -> str:
        return self.function.__name__

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        signature = inspect.signature(self.function, follow_wrapped=False)
        parameters = [
            p.replace(annotation=self._evaluated(p.annotation)) for p in signature.parameters.values()
        ]
        return signature.replace(parameters=parameters)

    def _evaluated(self, annotation: Any) -> Any:
        if isinstance(annotation, str):
            # One that names a variable of an enclosing function cannot be evaluated, and stays text.
            with contextlib.suppress(Exception):
                return eval(annotation, self.function.__globals__)
        return annotation

    @property
    def first_line(self) -> int:
        """The line, in the file or cell, that `text` starts at."""
        decorators = getattr(self.node, "decorator_list", [])
        return min(node.lineno for node in (self.node, *decorators)) + self.offset

    @property
    def text(self) -> str:
        """Whole lines, indented as they were written, so that a Location's columns apply."""
        return "".join(
            f"{line}\n" for line in self.lines[self.first_line - self.offset - 1 : self.node.end_lineno]
        )

    @property
    def loc(self) -> Location:
        return self.locate(self.node, self.name)

    def locate(self, node: Any, function: str, caller: Location | None = None) -> Location:
        text = self.lines[node.lineno - 1]
        start, end = node.col_offset, node.end_col_offset
        if not text.isascii():  # Python counts columns in UTF-8 bytes
            start, end = (len(text.encode()[:column].decode(errors="ignore")) for column in (start, end))
        if node.end_lineno != node.lineno:
            end = len(text.rstrip())
        return Location(self.file, node.lineno + self.offset, start, end, function, text, caller)


def capture(kernel: Any) -> KernelSource:
    """The source of a kernel, from its function or its text."""
    _teach_autoreload()
    function = _define(kernel) if isinstance(kernel, str) else kernel
    if not isinstance(function, FunctionType):
        raise CompileError(
            f"a kernel is made from a function or its source text, got {type(kernel).__name__}"
        )
    source = find_source(function)
    if source is None:
        raise CompileError(
            f"cannot find the source of {function.__name__}: define it in a file or a notebook cell, "
            "or pass its text, as in te.kernel('def ...')"
        )
    if function.__code__.co_flags & (
        inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    ):
        raise CompileError("a kernel must be a plain function, with no yield or async", source.loc)
    for parameter in source.signature.parameters.values():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise CompileError(
                f"a kernel must name each parameter, so it cannot take {parameter}", source.loc
            )
    return source


def _teach_autoreload() -> None:
    """%autoreload updates the functions and classes that were imported by name. This adds kernels."""
    rules = getattr(sys.modules.get("IPython.extensions.autoreload"), "UPDATE_RULES", None)
    if rules is not None and (_are_kernels, _update_kernel) not in rules:
        rules.append((_are_kernels, _update_kernel))


def _are_kernels(*things: Any) -> bool:
    return all(isinstance(inspect.getattr_static(thing, "source", None), KernelSource) for thing in things)


def _update_kernel(old: Any, new: Any) -> None:
    function = old.source.function
    function.__code__ = function.__code__.replace()  # so that whatever was compiled from it is stale
    old.__class__, old.__dict__ = type(new), new.__dict__


def find_source(function: FunctionType) -> KernelSource | None:
    code = function.__code__
    if code.co_filename == _TEXT_FILE and _TEXT_KEY in function.__globals__:
        found = _place(code, function.__globals__[_TEXT_KEY])
        return KernelSource(function, code, found[0], _TEXT_FILE, found[1]) if found else None
    for file, text, offset in notebook.magic_bodies(code.co_filename):
        if found := _place(code, text):
            return KernelSource(function, code, found[0], file, found[1], offset)
    for attempt in range(2):
        if attempt:  # the module may have been edited and reloaded since its lines were cached
            linecache.checkcache(code.co_filename)
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        if found := _place(code, text):
            file, offset = notebook.cell_of(code.co_filename, text) or (code.co_filename, 0)
            return KernelSource(function, code, found[0], file, found[1], offset)
    if text and not code.co_filename.startswith("<"):
        raise CompileError(
            f"{code.co_filename} has changed since {function.__name__} was defined; reload its module",
        )
    return None


@functools.lru_cache(maxsize=512)
def _place(code: CodeType, text: str) -> tuple[Definition, tuple[str, ...]] | None:
    text = _with_plain_newlines(text)
    node = find_definition(code, text)
    return (node, tuple(text.split("\n"))) if node else None


def _with_plain_newlines(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _is_kernel_decorator(node: ast.expr) -> bool:
    return "kernel" in ast.unparse(node).partition("(")[0].split(".")


def _define(text: str) -> Any:
    """Runs a kernel's text. The kernel is its last decorated function, or else its last function."""
    text = textwrap.dedent(_with_plain_newlines(text))
    lines = text.split("\n")

    def at(line: int, column: int = 0, end: int = 0) -> Location:
        return Location(_TEXT_FILE, line, column, end, text=lines[min(line, len(lines)) - 1])

    try:
        tree = ast.parse(text)
        functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
        marked = [node for node in functions if any(map(_is_kernel_decorator, node.decorator_list))]
        for node in marked:
            node.decorator_list = [d for d in node.decorator_list if not _is_kernel_decorator(d)]
        code = compile(tree, _TEXT_FILE, "exec", dont_inherit=True)
    except SyntaxError as error:
        column = max((error.offset or 1) - 1, 0)
        raise CompileError(
            f"invalid Python: {error.msg}", at(error.lineno or 1, column, column + 1)
        ) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise CompileError(f"invalid Python: {error}") from None
    if not functions:
        raise CompileError("a kernel's text must define a function, but it has no def")
    names = {
        "__name__": "__kernel__",
        "te": sys.modules["tileexplore"],
        "math": math,
        "np": np,
        _TEXT_KEY: text,
    }
    try:
        exec(code, names)
    except Exception as error:
        top = error.__traceback__.tb_next if error.__traceback__ else None
        raise CompileError(f"{type(error).__name__}: {error}", at(top.tb_lineno) if top else None) from error
    return names.get((marked or functions)[-1].name)
