"""Calls a transform's methods on any kind of index, allowing for what a user's subclass may assume."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from tileexplore.layout.checks import LayoutError
from tileexplore.layout.indices import MultiIndex, is_concrete, shielded

# What code that expects an int raises when it gets something else.
_NOT_AN_INT = (TypeError, ValueError, LookupError, AttributeError)


def evaluate(method: Any, index: MultiIndex) -> Any:
    if method.__module__.startswith(f"{__package__}."):
        return method(index)
    if not all(map(is_concrete, index)):
        return _on_symbols(method, index)
    if any(isinstance(entry, np.ndarray) for entry in index):
        return _on_arrays(method, index)
    return method(index)


def _on_arrays(method: Any, index: MultiIndex) -> Any:
    """All at once if the method allows, or else one index at a time."""
    with suppress(*_NOT_AN_INT):
        # Copies keep a `u += 1` from changing the value of the dimension above.
        return method(MultiIndex.of(e.copy() if isinstance(e, np.ndarray) else e for e in index))
    arrays = np.broadcast_arrays(*index)
    points = zip(*(array.ravel().tolist() for array in arrays), strict=True)
    results = np.array([method(MultiIndex.of(point)) for point in points])
    return results.T.reshape(results.shape[1:] + arrays[0].shape)


def _on_symbols(method: Any, index: MultiIndex) -> Any:
    try:
        # `symbol == 0` is quietly False, which would give a wrong formula. A probe exposes such tests.
        with suppress(*_NOT_AN_INT):
            method(MultiIndex.of(entry if is_concrete(entry) else _Probe() for entry in index))
        return method(MultiIndex.of(map(shielded, index)))
    except (_BranchedError, *_NOT_AN_INT) as error:
        raise LayoutError(
            f"{method.__qualname__} does not work on symbolic indices ({error}):"
            " write it with + - * // % and layout.xor, and no `if` or table look-up"
        ) from error


class _BranchedError(Exception):
    pass


class _Probe:
    """An index that takes any arithmetic, and objects to being tested."""

    def _anything(self, other: Any = None) -> _Probe:
        return self

    def _object(self, other: Any = None) -> NoReturn:
        raise _BranchedError("it depends on a test of an index")

    __add__ = __sub__ = __mul__ = __floordiv__ = __mod__ = __xor__ = __and__ = __or__ = _anything
    __radd__ = __rsub__ = __rmul__ = __rxor__ = __rand__ = __ror__ = __neg__ = _anything
    __lt__ = __le__ = __gt__ = __ge__ = __lshift__ = __rshift__ = _anything
    __bool__ = __eq__ = __ne__ = __hash__ = _object
