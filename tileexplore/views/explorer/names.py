"""What the user calls a kernel and its arguments, so that a copied call can be pasted."""

from __future__ import annotations

import ast
import functools
import linecache
import sys
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from types import FrameType
from typing import Any

import tileexplore

_MOST_ITEMS = 32  # of a list or a dict, in which an argument is looked for


def _users_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] == "tileexplore":
        frame = frame.f_back
    return frame


def as_written() -> list[str] | None:
    """The kernel and the positional arguments, if a cell or a script is itself calling `explore`."""
    frame = _users_frame()
    if frame is None or frame.f_code.co_name != "<module>":
        return None
    _, line, _, column = next(islice(frame.f_code.co_positions(), max(frame.f_lasti, 0) // 2, None))
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    except SyntaxError:
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and (node.end_lineno, node.end_col_offset) == (line, column):
            is_ours = ast.unparse(node.func).rpartition(".")[2] == "explore"
            # A sweep's `explore` takes a point, and a comprehension's variables do not outlast it.
            scopes = (ast.ListComp, ast.SetComp, ast.DictComp)
            is_local = any(node in ast.walk(each) for each in ast.walk(tree) if isinstance(each, scopes))
            if is_ours and not is_local and _holds(frame, node.func) is tileexplore.explore:
                return list(map(ast.unparse, node.args))
    return None


def _holds(frame: FrameType, node: ast.expr) -> Any:
    if isinstance(node, ast.Attribute):
        return getattr(_holds(frame, node.value), node.attr, None)
    return frame.f_globals.get(node.id) if isinstance(node, ast.Name) else None


def _spaces() -> list[dict[str, Any]]:
    frame = _users_frame()
    return [frame.f_globals if frame else {}, vars(sys.modules["__main__"])]


def name_of(value: Any) -> str | None:
    """A global of the caller or of the notebook that holds it, or an item of one."""
    named = [(name, each) for space in _spaces() for name, each in list(space.items()) if _is_users(name)]
    items = (pair for name, each in named for pair in _items(name, each))
    return next((name for pairs in (named, items) for name, each in pairs if each is value), None)


def variable_of(value: Any) -> Callable[[], Any]:
    """Gives what the global that now holds it has come to hold."""
    for space in _spaces():
        for name in (name for name, each in list(space.items()) if each is value and _is_users(name)):
            return functools.partial(space.get, name, value)
    return lambda: value


def _is_users(name: Any) -> bool:
    return isinstance(name, str) and not name.startswith("_") and name not in ("In", "Out")


def _items(name: str, holder: Any) -> Iterator[tuple[str, Any]]:
    if type(holder) in (list, tuple, dict) and len(holder) <= _MOST_ITEMS:
        pairs = holder.items() if isinstance(holder, Mapping) else enumerate(holder)
        yield from ((f"{name}[{key!r}]", item) for key, item in pairs if type(key) in (int, str))
