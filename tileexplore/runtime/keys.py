"""Keys under which compilations and launches are found again."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypeVar

import numpy as np

K = TypeVar("K")
V = TypeVar("V")


def value_key(value: Any) -> Hashable:
    """Tells apart what Python finds equal: 1, 1.0 and True, or 0.0 and -0.0."""
    kind: Any = type(value)
    if kind is int or kind is str or value is None:
        return value
    if kind is float:
        return kind, value.hex()
    if kind is bool:
        return kind, value
    if isinstance(value, np.generic | np.ndarray) and not value.dtype.hasobject:
        return kind, value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple | list):
        return kind, *map(value_key, value)
    if kind is dict:
        return kind, *map(value_key, value.items())
    try:
        hash(value)
    except TypeError:
        return object()  # equal to no other key
    return (kind, value) if kind.__eq__ is object.__eq__ else (kind, repr(value), value)


def remember(table: dict[K, V], key: K, value: V, limit: int) -> V:
    """Adds an entry to a table that forgets its older half when it is full. Look-ups stay a plain dict's."""
    if len(table) >= limit:
        for old in list(table)[: limit // 2]:
            table.pop(old, None)
    table[key] = value
    return value
