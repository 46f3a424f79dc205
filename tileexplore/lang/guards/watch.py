"""Keeps a compilation true to what it read from outside the kernel.

Every operation on compile-time values comes through here, and `reach` finds the places that it could touch.

    it reads only places            they are watched: each call of the kernel compares them
    it reads more than that         it is replayed: each call of the kernel runs it, and compares the result
    it changes what is read         it is refused, unless the kernel made the object in this loop or branch
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tileexplore.errors import CompileError, Location
from tileexplore.lang.context import GraphBuilder, NeedsInlining
from tileexplore.lang.guards import purity
from tileexplore.lang.guards.current import Watch, straight_line_test
from tileexplore.lang.guards.objects import is_immutable, is_stored, made_by_kernel
from tileexplore.lang.guards.places import (
    CONTAINERS,
    METHODS,
    Place,
    entry,
    field,
    frozen,
    is_same,
    items,
)
from tileexplore.lang.guards.reach import ATOMS_AND_TILES, Reach, definition, lookup, user_classes
from tileexplore.lang.guards.replays import Replay, muted, replay_key, shared_parts

_SNAPPED = (list, dict, set)  # run-time loops and branches see for themselves what changes in these
_PASS_IT = "compute it before the call, and pass it as an argument"


class _Call(NamedTuple):
    run: Callable[[], Any]
    roots: list[Any]  # the function and its arguments
    whole: Reach
    reads: Reach  # without what it only writes to
    ops_before: int
    is_used: bool = True
    is_familiar: bool = False  # its places are watched already
    again: Any = None  # the rest are for a replay
    key: Any = None
    draws: Any = None


class Guards:
    def __init__(self, builder: GraphBuilder) -> None:
        self.builder = builder
        self.held: dict[int, Any] = {}  # lists and dicts inside the objects that the kernel has made
        self.unused: Location | None = None  # of the call whose result the kernel drops
        self._outside: dict[int, Any] = {}
        self._births: dict[int, tuple[Any, int]] = {}  # each object that the kernel made, and at what depth
        self._watches: dict[Any, Watch] = {}
        self._replays: dict[Any, Replay] = {}
        self._familiar: dict[int, Reach] = {}  # by function, so that an unrolled loop walks it once
        self._names: dict[tuple[FunctionType, str], Any] = {}
        self._read: dict[Any, Place] = {}
        self._changed: dict[Any, Place] = {}

    def seal(self) -> Callable[[], bool]:
        """Gives the test of whether the compilation is still current."""
        lost = [w.loc for w in self._watches.values() if not is_same(w.place.read(), w.value)]
        lost += [r.loc for r in self._replays.values() if self._changed and not r.holds()]
        if lost:
            raise CompileError(f"what is read here changes while the kernel compiles; {_PASS_IT}", lost[0])
        return straight_line_test(self._watches.values(), self._replays.values())

    def is_outside(self, thing: Any) -> bool:
        return id(thing) in self._outside

    def adopt(self, thing: Any) -> Any:
        """Notes that a value comes from outside the kernel, and watches the containers in it."""
        pending = [thing]
        while pending:
            part = pending.pop()
            if type(part) in ATOMS_AND_TILES:
                continue
            is_new, self._outside[id(part)] = id(part) not in self._outside, part
            if issubclass(type(part), CONTAINERS):
                place = Place(items, part)
                is_unwatched = place.key not in self._watches and place.key not in self._changed
                if isinstance(part, tuple | frozenset):
                    pending += items(part) if is_new else ()
                elif is_unwatched:
                    self._watches[place.key] = Watch(place, contents := items(part), self.builder.loc)
                    pending += contents
            elif is_new and isinstance(part, functools.partial):
                pending += part.func, part.args, part.keywords
            elif is_new and isinstance(part, METHODS):
                pending += part.__self__, getattr(part, "__func__", None)
        return thing

    def use(self, thing: Any) -> None:
        """A container's items are being read."""
        if id(thing) in self._outside and isinstance(thing, CONTAINERS[2:]):
            self._watch(Place(items, thing))

    def _note(self, place: Place) -> None:
        if (key := place.key) in self._changed:
            self._refuse_change(place)
        self._read[key] = place

    def _watch(self, place: Place) -> Any:
        self._note(place)
        if (watch := self._watches.get(place.key)) is None:
            watch = self._watches[place.key] = Watch(place, place.read(), self.builder.loc)
        return watch.value

    def _refuse_change(self, place: Place) -> NoReturn:
        raise CompileError(
            f"the kernel both changes and reads {place}, which belongs outside it, but it is compiled once "
            f"for many calls; count with a variable of the kernel, or {_PASS_IT}"
        )

    def name(self, function: FunctionType, name: str) -> Any:
        """What a name that is not local means in this function: a closure cell, a global, or MISSING."""
        if (function, name) not in self._names:
            self._names[function, name] = self._look_up(function, name)
        return self._names[function, name]

    def _look_up(self, function: FunctionType, name: str) -> Any:
        free = function.__code__.co_freevars
        if name in free and function.__closure__:
            return self.adopt(
                self._watch(Place(field, function.__closure__[free.index(name)], "cell_contents"))
            )
        return self.adopt(self._watch(Place(entry, function.__globals__, name)))

    def function(self, function: FunctionType) -> None:
        for place in definition(function):
            self.adopt(self._watch(place))

    def attribute(self, owner: Any, name: str, *default: Any) -> Any:
        kind = type(owner)
        if kind in CONTAINERS or is_immutable(owner):
            return getattr(owner, name, *default)
        if issubclass(kind, (ModuleType, type)) and purity.is_library(owner) and purity.is_pure(owner):
            return getattr(owner, name, *default)
        if kind is ModuleType and name in vars(owner):
            return self.adopt(self._watch(Place(entry, vars(owner), name)))
        if not is_stored(owner, name):
            return self.call(functools.partial(_get, name, default), [owner], attributes=[name])
        is_outside = self.is_outside(owner) or issubclass(kind, type)
        places = lookup(owner, name)
        if is_outside and user_classes(kind) and any(place.owner is not owner for place in places):
            self._watch(Place(field, owner, "__class__"))
        for place in places:
            if is_outside or place.owner is not owner:
                self.adopt(self._watch(place))
        return getattr(owner, name)

    def item(self, owner: Any, key: Any) -> Any:
        if type(owner) in CONTAINERS and is_immutable(key):
            self.use(owner)
            return owner[key]
        return self.apply(operator.getitem, owner, key)

    def apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        """An operator, or another function that touches nothing but its operands."""
        return function(*operands) if is_immutable(operands) else self.call(function, operands)

    def shallow(self, function: Callable[[Any], Any], thing: Any) -> Any:
        """As `apply`, for a function that does not look inside a container's items."""
        if type(thing) not in CONTAINERS:
            return self.apply(function, thing)
        self.use(thing)
        return function(thing)

    def call(
        self,
        function: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None = None,
        attributes: Sequence[str] = (),
    ) -> Any:
        """Runs plain Python. If it raises, what it changed is put back."""
        kwargs = kwargs or {}
        if not kwargs and self._is_trivial(function, args):
            result = function(*args)
        else:
            call = self._prepare(function, args, kwargs, attributes)
            result, changes = self._run(call)
            if changes or not call.is_familiar:
                self._account(call, result, changes)
        if not is_immutable(result):
            self._register([result])
        return result

    def _prepare(self, function: Any, args: Sequence[Any], kwargs: Any, attributes: Sequence[str]) -> _Call:
        roots = [function, *args, *kwargs.values()]
        is_plain = not attributes and is_immutable(tuple(roots[1:]))
        run = functools.partial(function, *args, **kwargs)
        if is_plain and (reach := self._familiar.get(id(function))):
            return _Call(run, roots, reach, reach, self.builder.count, is_familiar=True)
        whole = Reach(roots, self._outside, attributes)
        reads = Reach(roots, self._outside, attributes, logs) if (logs := whole.only_written) else whole
        call = _Call(run, roots, whole, reads, self.builder.count, self.builder.loc is not self.unused)
        if reads.opening:  # the kernel may change its own lists before the replay
            again = functools.partial(function, *map(self._copy, args), **self._copy(dict(kwargs)))
            key, draws = replay_key(roots, kwargs, attributes), frozen(purity.random_states())
            return call._replace(again=muted(again) if reads.prints else again, key=key, draws=draws)
        if is_plain and call.is_used and not logs and id(function) in whole.outside:
            self._familiar[id(function)] = whole
        return call

    def _run(self, call: _Call) -> tuple[Any, list[Place]]:
        """The result, and the places that the call changed."""
        before = _contents(call.whole)
        try:
            return call.run(), _changes(call.whole, before)
        except BaseException as error:
            self._familiar.pop(id(call.roots[0]), None)
            stuck = [place for place in _changes(call.whole, before) if not place.restore(before[place.key])]
            if isinstance(error, NeedsInlining) and any(place.key in call.reads.places for place in stuck):
                raise CompileError(f"a helper that makes tiles cannot also advance {stuck[0]}") from None
            raise

    def _account(self, call: _Call, result: Any, changes: Sequence[Place]) -> None:
        whole, reads = call.whole, call.reads
        local = [place for place in changes if id(place.owner) not in whole.outside]
        outer = [place for place in changes if id(place.owner) in whole.outside]
        self._outside |= whole.outside
        self._check_depth(local)
        if changes:
            self._familiar.clear()
        is_repeatable = not local and self.builder.count == call.ops_before
        is_used = call.is_used or not is_repeatable
        if reads.opening and not is_same(frozen(purity.random_states()), call.draws):
            raise CompileError(f"this draws random numbers, but the kernel is compiled once; {_PASS_IT}")
        if is_used and reads.opening:
            if reads.has_run_time or not is_repeatable:
                raise CompileError(
                    f"this uses {reads.opening}, so each call must run it again, but it also works on the "
                    "kernel's own values; read what it needs in a statement of its own"
                )
            shared = self._settle(call.again, result, whole, outer)
            replay = Replay(call.again, shared, frozen(result, shared), self.builder.loc)
            self._replays.setdefault(call.key, replay)
            outer = []
        elif is_used and (caches := [place for place in outer if place.key in reads.places]):
            if not is_repeatable:
                self._refuse_change(caches[0])
            self._settle(call.run, result, reads, caches)
            outer = [place for place in outer if place.key not in reads.places]
        for place in outer:  # a log, which nothing may read
            if place.key in self._read:
                self._refuse_change(place)
            self._changed[place.key] = place
            self._watches.pop(place.key, None)
        for place in reads.places.values():
            is_outside = id(place.owner) in whole.outside
            if not reads.opening and is_outside and (is_used or place.key not in self._changed):
                self._watch(place)
            elif reads.opening and is_used and (is_outside or not isinstance(place.owner, _SNAPPED)):
                self._note(place)
        if local:
            self._register(call.roots)

    def _is_trivial(self, function: Any, args: Sequence[Any]) -> bool:
        """Short cuts for what an unrolled loop may do thousands of times."""
        if type(function) is not BuiltinFunctionType:
            return any(function is kind for kind in (int, float, range, tuple)) and is_immutable(tuple(args))
        owner = function.__self__
        if type(owner) in _SNAPPED and id(owner) not in self._outside:
            return function.__name__ == "append" or (function.__name__ == "pop" and is_immutable(tuple(args)))
        return isinstance(owner, ModuleType) and purity.is_pure(function) and is_immutable(tuple(args))

    def _copy(self, thing: Any) -> Any:
        if self.is_outside(thing) or type(thing) not in (tuple, *_SNAPPED):
            return thing
        if isinstance(thing, dict):
            return {key: self._copy(value) for key, value in thing.items()}
        return type(thing)(map(self._copy, thing))

    def _check_depth(self, changes: Iterable[Place]) -> None:
        for place in changes:
            if place.key in self._read:  # a replay depends on it
                raise CompileError(f"this changes {place}, which an earlier call depends on; change a copy")
            _, depth = self._births.get(id(place.owner), (None, 0))
            if depth < self.builder.depth and not (
                place.reader is items and isinstance(place.owner, _SNAPPED)
            ):
                raise CompileError(
                    f"this changes {place} at compile time, so that must be made inside the same run-time "
                    "loop or branch; count with a variable, or unroll the loop with tuple(range(n))"
                )

    def _register(self, roots: Sequence[Any]) -> None:
        made = made_by_kernel(roots, self._outside)
        for key, thing in made.items():
            base = thing.base if isinstance(thing, np.ndarray) else None  # a view is as old as its array
            _, depth = self._births.get(id(base), (None, self.builder.depth))
            self._births.setdefault(key, (thing, depth))
        if any(type(thing) not in CONTAINERS for thing in made.values()):
            self.held |= {key: thing for key, thing in made.items() if isinstance(thing, _SNAPPED)}

    def _settle(self, again: Callable[[], Any], result: Any, reach: Reach, changes: Sequence[Place]) -> Any:
        """Runs a call once more. It may have filled a cache, but must now leave all as it is."""
        before = _contents(reach)
        second = again()
        if unsettled := _changes(reach, before):
            self._refuse_change(unsettled[0])
        shared = {id(part): part for part in shared_parts(result, second)}
        if not is_same(frozen(result, shared), frozen(second, shared)):
            raise CompileError(
                "this gives a different result each time, or one that cannot be compared, such as an open "
                f"file, but the kernel is compiled once for many calls; {_PASS_IT}"
            )
        for place in changes:
            if place.key in self._read and not (place.reader is items and isinstance(place.owner, dict)):
                self._refuse_change(place)
            self._watches.pop(place.key, None)
        for part in shared.values():
            self.adopt(part)
        return shared


def _get(name: str, default: tuple[Any, ...], owner: Any) -> Any:
    return getattr(owner, name, *default)


def _contents(reach: Reach) -> dict[Any, Any]:
    return {key: reader(owner, name) for key, (reader, owner, name) in reach.places.items()}


def _changes(reach: Reach, before: Mapping[Any, Any]) -> list[Place]:
    return [reach.places[key] for key, now in _contents(reach).items() if not is_same(now, before[key])]
