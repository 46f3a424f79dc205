"""Places that hold Python's values, and how to tell whether a value is still the same."""

from __future__ import annotations

import operator
import pickle
from collections import OrderedDict
from collections.abc import Callable, Container, Iterator
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

from tileexplore.dtypes import DType
from tileexplore.lang.frontend.variables import MISSING

PLAIN = (bool, int, float, complex, str, bytes, range, type(None), np.generic, np.dtype, DType)
CONTAINERS = (tuple, frozenset, list, dict, set, bytearray, np.ndarray)
METHODS = (MethodType, BuiltinFunctionType, MethodWrapperType)
_EQUATABLE = (*PLAIN, *METHODS)
_STATE_DEPTH = 8


def is_same(a: Any, b: Any) -> bool:
    """Whether two compile-time values are interchangeable. So 1, 1.0 and True all differ."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(is_same, a, b)))
    if isinstance(a, float | np.generic):
        return repr(a) == repr(b)
    return isinstance(a, _EQUATABLE) and bool(a == b)


def frozen(thing: Any, kept: Container[int] = (), depth: int = -1) -> Any:
    """A copy in nested tuples, for `is_same`. Objects whose ids are `kept` stand for themselves.

    With a `depth`, it only has to show that the object has been changed.
    """
    seen: dict[int, tuple[int, Any]] = {}

    def copy(thing: Any, depth: int) -> Any:
        if isinstance(thing, (*PLAIN, type, ModuleType)) or id(thing) in kept or not depth:
            return thing if depth or isinstance(thing, PLAIN) else None
        if id(thing) in seen and not isinstance(thing, tuple):
            return seen[id(thing)][0]
        seen[id(thing)] = len(seen), thing
        if (parts := _parts(thing, is_whole=depth < 0)) is None:
            return thing
        return type(thing), *(copy(part, depth - 1) for part in parts)

    return copy(thing, depth)


def _parts(thing: Any, is_whole: bool) -> Any:
    if type(thing) in CONTAINERS:
        return items(thing)
    if isinstance(thing, MappingProxyType):
        return items(dict(thing))
    if isinstance(thing, FunctionType):
        cells = [field(cell, "cell_contents") for cell in thing.__closure__ or ()]
        return thing.__code__, thing.__defaults__, thing.__kwdefaults__, *cells
    try:
        if hasattr(type(thing), "__dlpack__"):  # a tensor, which is slow to pickle
            return (str(thing.dtype), repr(thing.tolist())) if is_whole else (thing._version,)
        if type(thing) in (type({}.keys()), type({}.values()), type({}.items())):
            return tuple(thing)
        reduced = thing.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    except Exception:  # it cannot be looked into
        return None
    if isinstance(reduced, str):
        return None
    return [list(part) if isinstance(part, Iterator) else part for part in reduced[1:]]


def entry(names: dict[str, Any], name: str) -> Any:
    return names.get(name, MISSING)


def own(owner: Any, name: str) -> Any:
    return owner.__dict__.get(name, MISSING)


def field(owner: Any, name: str) -> Any:
    """An attribute whose reading runs no Python."""
    try:
        return getattr(owner, name, MISSING)
    except ValueError:  # an empty cell
        return MISSING


def fields(owner: Any, _: str = "") -> tuple[str, ...]:
    return tuple(name for name in owner.__dict__ if not name.startswith("__"))


def items(container: Any, _: str = "") -> tuple[Any, ...]:
    if isinstance(container, dict):
        base: Any = OrderedDict if isinstance(container, OrderedDict) else dict  # not the user's own methods
        return *base.keys(container), *base.values(container)
    if isinstance(container, np.ndarray):
        contents = container.flat if container.dtype.hasobject else [container.tobytes()]
        return container.dtype, container.shape, *contents
    return tuple(next(kind for kind in CONTAINERS if isinstance(container, kind)).__iter__(container))


def state(owner: Any, _: str = "") -> Any:
    """Of a library's object. An iterator does not show how far it is, so it never has the same state."""
    return object() if isinstance(owner, Iterator) else frozen(owner, depth=_STATE_DEPTH)


class Place(NamedTuple):
    reader: Callable[[Any, str], Any]  # one of the functions above
    owner: Any
    name: str = ""

    @property
    def key(self) -> tuple[Any, int, str]:
        return self.reader, id(self.owner), self.name

    def read(self) -> Any:
        return self.reader(self.owner, self.name)

    def restore(self, value: Any) -> bool:
        """Puts back what `read` gave, if it can."""
        reader, owner, name = self
        if reader is items and isinstance(owner, list | dict | set):
            owner.clear()
            pairs = zip(value, value[len(value) // 2 :], strict=False)
            owner.extend(value) if isinstance(owner, list) else owner.update(
                dict(pairs) if isinstance(owner, dict) else value
            )
        elif reader is entry:
            owner.pop(name) if value is MISSING else owner.update({name: value})
        elif reader is own or reader is field:
            base: Any = type if isinstance(owner, type) else object
            base.__delattr__(owner, name) if value is MISSING else base.__setattr__(owner, name, value)
        else:
            return reader is fields
        return True

    def __str__(self) -> str:
        if self.name == "cell_contents":
            return "a variable of an enclosing function"
        kind = (self.owner if isinstance(self.owner, type) else type(self.owner)).__name__
        return self.name if self.reader is entry else f"{kind}.{self.name}" if self.name else f"a {kind}"
