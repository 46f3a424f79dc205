"""Records what a compilation read from outside the kernel, to tell later whether any of it has changed."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from tileexplore.dtypes import DType
from tileexplore.lang.matching import nested_code
from tileexplore.lang.values import RunTime
from tileexplore.lang.variables import MISSING, HoldsScope

_PLAIN = (bool, int, float, complex, str, bytes, range, type(None), np.generic, np.dtype, DType)
_CONTAINERS = (tuple, list, dict, set, bytearray, np.ndarray)
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "ml_dtypes", "sympy", "torch"}


def is_library(thing: Any) -> bool:
    """Whether a module, function or class belongs to code that never changes and is never inlined."""
    is_module = isinstance(thing, ModuleType)
    name = (thing.__name__ if is_module else getattr(thing, "__module__", None)) or ""
    package, _, rest = name.partition(".")
    if package == "tileexplore":
        return not rest.startswith("kernels")
    if package not in _LIBRARIES:
        return False
    # A user's own file may be named like a module of the standard library.
    file = getattr(sys.modules.get(package), "__file__", None)
    return package not in sys.stdlib_module_names or not file or file.startswith(_STANDARD_LIBRARY)


_STANDARD_LIBRARY = functools.__file__.removesuffix("functools.py")


def is_same(a: Any, b: Any) -> bool:
    """Whether two compile-time values are interchangeable. So 1, 1.0 and True all differ."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(is_same, a, b))
    if isinstance(a, float | np.generic):
        return repr(a) == repr(b)
    return isinstance(a, (*_PLAIN, MethodType)) and bool(a == b)


def _contents(thing: Any, depth: int = 16) -> Any:
    """A copy of all that can change inside containers, as nested tuples."""
    if isinstance(thing, np.ndarray):
        return thing.shape, thing.dtype, thing.tobytes()
    if not depth or not isinstance(thing, _CONTAINERS):
        return thing
    return type(thing), *(
        _contents(x, depth - 1) for x in (thing.items() if isinstance(thing, dict) else thing)
    )


def _cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _attribute(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except Exception:  # a property that fails now: compiling again reports it at the user's line
        return MISSING


class Guards:
    def __init__(self) -> None:
        self._readers: dict[tuple[int, str], Callable[[], Any]] = {}
        self._followed: dict[tuple[int, frozenset[str]], Any] = {}
        self._expected: list[tuple[Callable[[], Any], Any]] = []

    def seal(self) -> None:
        """Takes the values now, after whatever the compilation itself did to them."""
        self._expected = [(read, read()) for read in self._readers.values()]
        self._followed.clear()

    def hold(self) -> bool:
        for read, expected in self._expected:
            found = read()
            if found is not expected and not is_same(found, expected):
                return False
        return True

    def _watch(self, owner: Any, name: str, read: Callable[[], Any]) -> Any:
        value = read()
        if (id(owner), name) not in self._readers:
            if isinstance(value, _CONTAINERS) and value is not read():  # a property that builds it anew
                self._readers[id(owner), name] = lambda: _contents(read())
            else:
                self._readers[id(owner), name] = read
                self.contents(value)
        return value

    def contents(self, thing: Any) -> None:
        if isinstance(thing, tuple):
            for item in thing:
                self.contents(item)
        elif isinstance(thing, _CONTAINERS):
            self._readers[id(thing), ""] = functools.partial(_contents, thing)

    def name(self, function: FunctionType, name: str) -> Any:
        """What a name that is not local means in this function: a closure cell, a global, or MISSING."""
        free = function.__code__.co_freevars
        if name in free and function.__closure__:
            cell = function.__closure__[free.index(name)]
            return self._watch(cell, name, functools.partial(_cell_contents, cell))
        names = function.__globals__
        return self._watch(names, name, functools.partial(names.get, name, MISSING))

    def attribute(self, owner: Any, name: str) -> None:
        if isinstance(owner, (RunTime, *_PLAIN)) or type(owner) in _CONTAINERS:
            return
        if isinstance(owner, ModuleType | type) and is_library(owner):
            return
        value = _attribute(owner, name)
        if not (callable(value) and is_library(value) and not isinstance(value, FunctionType | np.ufunc)) or (
            value is _attribute(owner, name)
        ):
            self._watch(owner, name, functools.partial(_attribute, owner, name))

    def function(self, function: FunctionType) -> None:
        """Its code and defaults, which %autoreload replaces in place."""
        self.attribute(function, "__code__")
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self.attribute(function, name)

    def everything(self, thing: Any, names: frozenset[str] = frozenset()) -> None:
        """All that code run as plain Python may read through `thing`. `names` are attributes it mentions."""
        if isinstance(thing, (RunTime, HoldsScope, *_PLAIN)) or (id(thing), names) in self._followed:
            return
        self._followed[id(thing), names] = thing
        for reached, its_names in self._reach(thing, names):
            self.everything(reached, its_names)

    def _reach(self, thing: Any, names: frozenset[str]) -> list[tuple[Any, frozenset[str]]]:
        if isinstance(thing, functools.partial):
            return [(part, names) for part in (thing.func, thing.args, thing.keywords)]
        if isinstance(thing, MethodType):
            return [(thing.__func__, names), (thing.__self__, names | mentioned(thing.__func__))]
        if isinstance(thing, tuple | list | dict):
            return [(item, names) for item in (thing.values() if isinstance(thing, dict) else thing)]
        if isinstance(thing, FunctionType | ModuleType | type) and is_library(thing):
            return []
        if isinstance(thing, FunctionType):
            self.function(thing)
            own = mentioned(thing)
            found = [self.name(thing, name) for name in own | set(thing.__code__.co_freevars)]
            return [(value, own) for value in (*found, thing.__defaults__, thing.__kwdefaults__)]
        is_namespace = isinstance(thing, ModuleType | type)
        fields = () if is_namespace else (*getattr(thing, "__dict__", ()), *getattr(thing, "__slots__", ()))
        if is_library(type(thing)) and type(thing).__module__.startswith(("tileexplore", "sympy", "torch")):
            return []
        wanted = [n for n in {*names, *fields, "__init__", "__call__"} if _attribute(thing, n) is not MISSING]
        for name in wanted:
            self.attribute(thing, name)
        values = [getattr(thing, name) for name in wanted]
        return [(v, names) for v in values if not callable(v) or isinstance(v, _FOLLOWED_CALLABLES)]


_FOLLOWED_CALLABLES = (FunctionType, MethodType, functools.partial, functools._lru_cache_wrapper)


def mentioned(function: Any) -> frozenset[str]:
    """The globals and attributes that a function's code names."""
    code = getattr(function, "__code__", None)
    return frozenset(name for inner in nested_code(code) for name in inner.co_names) if code else frozenset()
