"""Finds every place that a call, run as plain Python, could read or change."""

from __future__ import annotations

import builtins
import dis
import functools
import gc
import sys
from collections.abc import Collection, Container, Iterable, Iterator
from itertools import pairwise
from types import (
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np
import numpy.random  # NumPy loads it on first use, and the walk must see it before then

from tileexplore.dtypes import DType
from tileexplore.lang.frontend.variables import MISSING, HoldsScope
from tileexplore.lang.guards import purity
from tileexplore.lang.guards.places import (
    CONTAINERS,
    METHODS,
    PLAIN,
    Place,
    entry,
    field,
    fields,
    items,
    own,
    state,
)
from tileexplore.lang.source.matching import nested_code
from tileexplore.lang.values import RunTime, Tensor, Tile

ATOMS = frozenset({bool, int, float, complex, str, bytes, range, type(None), type(...), DType})
ATOMS_AND_TILES = ATOMS | {Tile, Tensor}
SLOTS = (MemberDescriptorType, GetSetDescriptorType)
_WRITERS = {"add", "append", "extend", "write"}  # methods that tell nothing of their object
_CONSTRUCTORS = {"__init__", "__new__"}


class _Names(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]
    imports: frozenset[str]
    read: frozenset[str]  # those that are used for more than `x += 1`, `x[k] = 1` or `x.append(1)`
    written: frozenset[str]


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> _Names:
    steps = [step for inner in nested_code(code) for step in dis.get_instructions(inner)]

    def named(*words: str) -> frozenset[str]:
        return frozenset(step.argval for step in steps if any(word in step.opname for word in words))

    def start(step: Any) -> Any:
        return step.positions.lineno, step.positions.col_offset

    targets = {start(s) for s in steps if s.opname.startswith("STORE") and start(s)[1] is not None}
    read: set[str] = set()
    written: set[str] = set()
    for step, after in pairwise(steps):
        if step.opcode in dis.hasname or step.opname.endswith("DEREF"):
            is_written = start(step) in targets or (after.opcode in dis.hasname and after.argval in _WRITERS)
            (written if is_written else read).add(step.argval)
    return _Names(
        named("_GLOBAL", "LOAD_NAME"),
        named("_ATTR", "LOAD_METHOD", "IMPORT_FROM"),
        named("IMPORT_NAME"),
        frozenset(read),
        frozenset(written),
    )


def user_classes(kind: type) -> list[type]:
    return [each for each in kind.__mro__ if not purity.is_library(each)]


class Reach:
    """The walk goes through code, closures, globals, containers, and the attributes that the code names.

    The call is open if it also reaches what cannot be walked: `os.getenv`, a torch tensor, a deque.
    Otherwise its result depends on `places` alone.
    """

    def __init__(
        self,
        roots: Iterable[Any],
        outside: Container[int],
        attributes: Iterable[str] = (),
        skipped: Container[str] = (),
    ) -> None:
        self.places: dict[Any, Place] = {}
        self.outside: dict[int, Any] = {}  # the objects that were there before the kernel compiled
        self.made: dict[int, Any] = {}  # and the others
        self.opening = ""  # names the first thing that cannot be walked
        self.has_run_time = self.prints = self._is_reflective = False
        self._known_outside, self._skipped, self._attributes = outside, skipped, set(attributes)
        self._read, self._written = set(attributes), set(attributes)  # watched even if missing
        self._holders: list[tuple[Any, bool, set[str]]] = []  # with the attributes followed so far
        self._pending = [(root, False) for root in roots]
        while self._pending:
            while self._pending:
                self._visit(*self._pending.pop())
            for holder, is_outside, done in self._holders:
                for name in sorted(self._wanted(holder, is_outside) - done):
                    done.add(name)
                    self._attribute(holder, name, is_outside)

    @property
    def only_written(self) -> set[str]:
        """The names of logs and tallies, which cannot affect the result."""
        return set() if self._is_reflective else self._written - self._read

    def _follow(self, things: Iterable[Any], is_outside: bool) -> None:
        self._pending += [(thing, is_outside) for thing in things if type(thing) not in ATOMS]

    def _place(self, place: Place, is_outside: bool) -> Any:
        self.places[place.key] = place
        (self.outside if is_outside else self.made)[id(place.owner)] = place.owner
        value = place.read()
        self._follow(() if place.reader is fields else [value], is_outside)
        return value

    def _open(self, thing: Any) -> None:
        self.opening = self.opening or getattr(thing, "__name__", None) or f"a {type(thing).__name__}"

    def _visit(self, thing: Any, is_outside: bool) -> None:
        kind = type(thing)
        if issubclass(kind, RunTime | HoldsScope):
            self.has_run_time = True
            return
        is_outside = is_outside or id(thing) in self._known_outside or issubclass(kind, type | ModuleType)
        if thing is MISSING or id(thing) in self.outside or (id(thing) in self.made and not is_outside):
            return
        if kind is CodeType or thing is sys.stdout or thing is sys.stderr:
            return
        (self.outside if is_outside else self.made)[id(thing)] = thing
        if issubclass(kind, CONTAINERS):
            contents = items(thing)
            if not issubclass(kind, tuple | frozenset):
                self.places[Place(items, thing).key] = Place(items, thing)
            types = set(map(type, contents))
            self.has_run_time |= Tile in types or Tensor in types
            self._follow(() if types <= ATOMS_AND_TILES else contents, is_outside)
        if kind in CONTAINERS:
            return
        if kind is CellType:
            self._place(Place(field, thing, "cell_contents"), is_outside)
        elif kind is slice:
            self._follow([thing.start, thing.stop, thing.step], is_outside)
        elif issubclass(kind, METHODS) and not isinstance(thing.__self__, ModuleType | None):
            function = getattr(thing, "__func__", None)
            is_users = isinstance(function, FunctionType) and not purity.is_library(function)
            self._follow([thing.__self__, function if is_users else None], is_outside)
        elif issubclass(kind, ModuleType):
            if not purity.is_inert(thing):
                self._holders.append((thing, True, set()))
        elif issubclass(kind, type | FunctionType) and not purity.is_library(thing):
            self._holders.append((thing, is_outside, set()))
            self._function(thing, is_outside) if kind is FunctionType else self._class(thing)
        elif issubclass(kind, (type, FunctionType, *METHODS)) or _is_compiled_function(thing):
            self._library_code(thing)
        else:
            self._instance(thing, is_outside)

    def _library_code(self, thing: Any) -> None:
        self._is_reflective |= purity.is_reflective(thing)
        self.prints |= thing is print
        if not purity.is_pure(thing) and type(thing) is not np.ufunc:
            self._open(thing)
        elif isinstance(thing, FunctionType) and not purity.is_inert(thing):
            self._follow([getattr(thing, "__wrapped__", None)], True)
            if hasattr(thing, "registry"):  # of functools.singledispatch
                self._open(thing)

    def _class(self, kind: type) -> None:
        self._follow([type(kind)] if user_classes(type(kind)) else [], True)
        for base in kind.__mro__:
            if purity.is_library(base) and not purity.is_pure(base):
                self._open(base)

    def _function(self, function: FunctionType, is_outside: bool) -> None:
        code, names = function.__code__, _names(function.__code__)
        self._attributes |= names.attributes
        self._read |= names.read
        self._written |= names.written
        self._is_reflective |= "__dict__" in names.attributes
        for place in definition(function):
            self._place(place, is_outside)
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        self._follow([cell for name, cell in cells if name not in self._skipped], is_outside)
        for name in sorted(name for name in names.globals if name not in self._skipped):
            if self._place(Place(entry, function.__globals__, name), True) is MISSING:
                self._follow([getattr(builtins, name, None)], True)
        for name in names.imports:
            self._follow([sys.modules.get(name), sys.modules.get(name.partition(".")[0])], True)
            if name not in sys.modules or function.__globals__.get("__package__"):  # it may be relative
                self.opening = self.opening or f"the module {name}"

    def _instance(self, thing: Any, is_outside: bool) -> None:
        kind = type(thing)
        bases = [base for base in kind.__mro__[:-1] if purity.is_library(base)]
        is_users = not purity.is_library(kind)
        if not is_users and (purity.is_inert(kind) or issubclass(kind, (*PLAIN, *SLOTS))):
            return
        self._holders.append((thing, is_outside, set()))
        if is_users and is_outside:
            self.places[Place(field, thing, "__class__").key] = Place(field, thing, "__class__")
        is_known = all(purity.is_pure(base) or purity.is_random(base) for base in bases)
        if not is_known or any(map(_hides_state, bases)):
            self.places[Place(state, thing).key] = Place(state, thing)
            if is_outside or not is_known:
                self._open(kind)
        elif hasattr(kind, "cache_info"):  # asking a cache again is cheap
            return self._open(thing)
        has_parts = isinstance(thing, Collection | Iterator) or callable(thing) or hasattr(kind, "__get__")
        if has_parts and not is_users and all(map(purity.is_pure, bases)):
            self._is_reflective |= purity.is_reflective(kind)
            self._follow([part for part in gc.get_referents(thing) if part is not kind], is_outside)

    def _wanted(self, holder: Any, is_outside: bool) -> set[str]:
        """Besides what the code names, Python calls special methods by itself."""
        if isinstance(holder, ModuleType):
            is_users = not purity.is_library(holder)
            if type(holder) is not ModuleType or (self._is_reflective and is_users):
                self._open(holder)
            return self._attributes | {"__getattr__"} if is_users else self._attributes
        classes = user_classes(holder if isinstance(holder, type) else type(holder))
        defined = [(name, value) for each in classes for name, value in vars(each).items()]
        wanted = {name for name, value in defined if name.startswith("__") and _is_users_method(value)}
        if not (isinstance(holder, type) or self._is_reflective or self._read & {"type", "__class__"}):
            wanted -= _CONSTRUCTORS
        if self._is_reflective or type(holder).__name__ in ("SimpleNamespace", "Namespace"):
            wanted |= {name for name, _ in defined if not name.startswith("__")}
            for each in [*classes, holder]:
                if hasattr(each, "__dict__"):
                    wanted.update(self._place(Place(fields, each), is_outside or each is not holder))
        return wanted | self._attributes

    def _attribute(self, holder: Any, name: str, is_outside: bool) -> None:
        if name in self._skipped:
            return
        if isinstance(holder, ModuleType):
            if purity.is_library(holder) and purity.is_pure(holder):
                self._follow([vars(holder).get(name)], True)
            elif name in vars(holder) or name in self._written:
                self._place(Place(entry, vars(holder), name), True)
            return
        for place in lookup(holder, name, is_assigned=name in self._written):
            value = self._place(place, is_outside or place.owner is not holder)
            if isinstance(value, classmethod) and not isinstance(holder, type):
                self._follow([type(holder)], True)


def definition(function: FunctionType) -> list[Place]:
    """Its code and defaults, which %autoreload replaces in place."""
    names = ("__code__", "__defaults__", "__kwdefaults__")
    return [Place(field, function, name) for name in names if getattr(function, name)]


def lookup(owner: Any, name: str, is_assigned: bool = False) -> list[Place]:
    """The places that decide what an attribute is. There are none if nothing has it or assigns it."""
    is_class = isinstance(owner, type)
    classes = user_classes(owner if is_class else type(owner))
    found = [vars(each)[name] for each in classes if name in vars(each)]
    places = [Place(own, each, name) for each in classes] if found or (is_assigned and is_class) else []
    if is_class:
        return places
    if found and isinstance(found[0], MemberDescriptorType):
        return [Place(field, owner, name)]
    if hasattr(owner, "__dict__") and (found or is_assigned or name in vars(owner)):
        is_shadowed = name in vars(owner) and not any(hasattr(type(each), "__get__") for each in found)
        return [Place(own, owner, name), *([] if is_shadowed else places)]
    return places


def _is_users_method(thing: Any) -> bool:
    function = getattr(thing, "__func__", thing)
    while isinstance(function, FunctionType) and purity.is_library(function):
        function = getattr(function, "__wrapped__", None)
    return isinstance(function, FunctionType)


def _is_compiled_function(thing: Any) -> bool:
    """Such as NumPy's, which are not Python's kinds of function."""
    return type(thing).__name__ in ("ufunc", "_ArrayFunctionDispatcher", "cython_function_or_method")


def _hides_state(kind: type) -> bool:
    """Whether a library's class keeps what can change somewhere other than in items and attributes."""
    if issubclass(kind, (*PLAIN, *CONTAINERS)) or getattr(kind, "__abstractmethods__", None):
        return False
    return purity.is_random(kind) or issubclass(kind, Collection | Iterator)
