"""Questions about a Python object: whether it can change, and who made its parts."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from tileexplore.lang.frontend.variables import HoldsScope
from tileexplore.lang.guards import purity
from tileexplore.lang.guards.places import (
    CONTAINERS,
    items,
)
from tileexplore.lang.guards.reach import ATOMS_AND_TILES, SLOTS, user_classes
from tileexplore.lang.values import RunTime

_UNCHANGING = (RunTime, HoldsScope, np.generic, np.dtype)


def is_immutable(thing: Any) -> bool:
    kind = type(thing)
    if kind is tuple:
        return ATOMS_AND_TILES.issuperset(map(type, thing)) or all(map(is_immutable, thing))
    if kind is slice:
        return is_immutable((thing.start, thing.stop, thing.step))
    return kind in ATOMS_AND_TILES or isinstance(thing, _UNCHANGING)


def is_stored(owner: Any, name: str) -> bool:
    """Whether the attribute is there, and reading it runs no code."""
    kind = owner if isinstance(owner, type) else type(owner)
    if any("__getattribute__" in vars(each) for each in user_classes(type(owner))):
        return False
    home = next((each for each in kind.__mro__ if name in vars(each)), None)
    if home is None:
        return kind is not owner and name in getattr(owner, "__dict__", ())
    found = vars(home)[name]
    if isinstance(found, SLOTS):
        return not purity.is_library(home) and name != "__dict__" and hasattr(owner, name)
    if type(found).__name__ in ("_tuplegetter", "method_descriptor"):
        return True
    return isinstance(found, FunctionType | classmethod | staticmethod) or not hasattr(type(found), "__get__")


def made_by_kernel(roots: Iterable[Any], outside: Mapping[int, Any]) -> dict[int, Any]:
    """The objects within these that the kernel has made."""
    found: dict[int, Any] = {}
    pending = list(roots)
    while pending:
        thing = pending.pop()
        if id(thing) in found or id(thing) in outside or type(thing) in ATOMS_AND_TILES:
            continue
        if isinstance(thing, (*_UNCHANGING, type, ModuleType)) or purity.is_inert(type(thing)):
            continue
        found[id(thing)] = thing
        if isinstance(thing, FunctionType):
            is_users = not purity.is_library(thing)
            pending += (thing.__closure__, thing.__defaults__, *vars(thing).values()) * is_users
        elif isinstance(thing, CONTAINERS):
            pending += items(thing)
        elif all(purity.is_pure(kind) for kind in type(thing).__mro__ if purity.is_library(kind)):
            attributes = getattr(thing, "__dict__", {})
            pending += [*attributes.values(), *(x for x in gc.get_referents(thing) if x is not attributes)]
    return found
