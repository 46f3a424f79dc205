"""Scopes of variables, and snapshots that show what a branch or a loop's body changed."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import BuiltinMethodType
from typing import Any

MISSING = object()


@dataclass(frozen=True)
class Undefined:
    """Stands in a variable that has no one value here. Only reading it is an error."""

    reason: str  # follows the variable's name
    is_conflict: bool = False  # it has values, but they do not agree


@dataclass(eq=False)
class Scope:
    names: frozenset[str]  # those that are local to it, whether set yet or not
    parent: Scope | None = None
    values: dict[str, Any] = field(default_factory=dict)

    def owner(self, name: str) -> Scope | None:
        scope: Scope | None = self
        while scope is not None and name not in scope.names:
            scope = scope.parent
        return scope


class HoldsScope:
    """A function defined inside the kernel, through which its enclosing variables can change."""

    scope: Scope | None


@functools.lru_cache(maxsize=1024)
def assigned_names(node: ast.AST) -> frozenset[str]:
    """The names that the code under a node binds in the scope that it runs in."""
    names: set[str] = set()
    outer: set[str] = set()
    pending = list(ast.iter_child_nodes(node))
    while pending:
        match child := pending.pop():
            case ast.Name(ctx=ast.Store()):
                names.add(child.id)
            case ast.arg():
                names.add(child.arg)
            case ast.alias():
                names.add(child.asname or child.name.partition(".")[0])
            case ast.FunctionDef():
                names.add(child.name)
            case ast.Nonlocal():
                outer.update(child.names)
            case ast.comprehension():
                pending += [child.iter, *child.ifs]
            case ast.Lambda():
                pass
            case _:
                pending += ast.iter_child_nodes(child)
    return frozenset(names - outer)


@dataclass(frozen=True)
class Binding:
    """A place that holds a value: a variable, or an item of a list or dict."""

    owner: int  # the container's id
    key: Any
    container: Any = field(compare=False)

    def get(self) -> Any:
        return (
            self.container[self.key]
            if isinstance(self.container, list)
            else self.container.get(self.key, MISSING)
        )

    def set(self, value: Any) -> None:
        self.container[self.key] = value


_HOLDERS = (tuple, list, dict, set, Scope, HoldsScope, BuiltinMethodType)


class Snapshot:
    """The contents of every scope, list and dict that can be reached from some roots."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.copies: dict[int, tuple[Any, Any]] = {}
        self.scopes: set[int] = set()
        pending = list(roots)
        while pending:
            thing = pending.pop()
            if isinstance(thing, tuple):
                pending += thing
            elif isinstance(thing, Scope):
                self.scopes.add(id(thing.values))
                pending += [thing.values, thing.parent]
            elif isinstance(thing, HoldsScope):
                pending.append(thing.scope)
            elif isinstance(thing, BuiltinMethodType):  # such as a list's pop
                pending.append(thing.__self__)
            elif isinstance(thing, (list, dict, set)) and id(thing) not in self.copies:
                self.copies[id(thing)] = thing, thing.copy()
                parts = thing.values() if isinstance(thing, dict) else thing
                if holders := {kind for kind in set(map(type, parts)) if issubclass(kind, _HOLDERS)}:
                    pending += [part for part in parts if type(part) in holders]

    def before(self, binding: Binding) -> Any:
        return Binding(binding.owner, binding.key, self.copies[binding.owner][1]).get()

    def is_resized(self) -> bool:
        """Whether some list, dict or set has gained or lost items."""
        return any(
            len(now) != len(old) if isinstance(now, list) else set(now) != set(old)
            for owner, (now, old) in self.copies.items()
            if owner not in self.scopes
        )

    def changes(self) -> Iterator[tuple[Binding, Any]]:
        for owner, (now, old) in self.copies.items():
            if isinstance(now, list) and not _is_unchanged(now, old):
                yield from ((Binding(owner, i, now), x) for i, x in enumerate(now) if x is not old[i])
            elif isinstance(now, dict):
                yield from (
                    (Binding(owner, k, now), x) for k, x in now.items() if x is not old.get(k, MISSING)
                )

    def restore(self) -> None:
        for now, old in self.copies.values():
            if not _is_unchanged(now, old):
                now.clear()
                (now.extend if isinstance(now, list) else now.update)(old)


def _is_unchanged(now: Any, old: Any) -> bool:
    if len(now) != len(old) or not all(map(operator.is_, now, old)):
        return False
    return not isinstance(now, dict) or all(map(operator.is_, now.values(), old.values()))
