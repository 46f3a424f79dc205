"""The base of every coordinate transform, ours and the user's."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tileexplore.layout.checks import MAX_ENUMERATED, LayoutError, listed
from tileexplore.layout.descriptors.evaluation import evaluate
from tileexplore.layout.indices import (
    MultiIndex,
    all_of,
    as_index,
    every_index,
    is_concrete,
    shielded,
    unflat,
)
from tileexplore.layout.values import Displayable, Value

_MAX_PIECES = 256  # of a symbolic inverse that has to list its cases


class Guarantee(NamedTuple):
    """Runs of `length` indices of a dimension are `stride` apart in memory. -1 means unknown."""

    length: int = -1
    stride: int = -1


class Transform(Value, Displayable):
    """A map from upper indices (the user's side) to lower indices (the memory side).

    A subclass needs `get_upper_lengths` and `calculate_lower_index`; the rest has defaults.

        class Reverse(Transform):
            def __init__(self, length): self.length = length
            def get_upper_lengths(self): return [self.length]
            def calculate_lower_index(self, upper): return [self.length - 1 - upper[0]]

    Written with `+ - * // %` and `xor`, and no `if`, it also gives formulas and compiles into kernels.
    """

    @abstractmethod
    def get_upper_lengths(self) -> list[int]: ...

    @abstractmethod
    def calculate_lower_index(self, upper: Sequence[Any]) -> Sequence[Any]: ...

    def get_lower_lengths(self) -> list[int] | None:
        """The lengths that the lower dimensions must have, or None to accept any."""
        return None

    def fits_lower_length(self, dim: int, length: int) -> bool:
        lengths = self.get_lower_lengths()
        return lengths is None or lengths[dim] == length

    def get_num_of_upper_dimension(self) -> int:
        return len(self.get_upper_lengths())

    def get_num_of_lower_dimension(self) -> int:
        lengths = self.get_lower_lengths()
        if lengths is None:
            lower = self.calculate_lower_index(MultiIndex(self.get_num_of_upper_dimension()))
            return len(listed(lower, f"the result of {type(self).__name__}.calculate_lower_index"))
        return len(lengths)

    def is_valid_upper_index(self, upper: Sequence[Any]) -> Any:
        """False where the index is padding."""
        return True

    def calculate_upper_guarantees(self, lower: Sequence[Guarantee]) -> list[Guarantee]:
        return [Guarantee()] * self.get_num_of_upper_dimension()

    def calculate_upper_index(self, lower: Sequence[Any]) -> Sequence[Any]:
        """The one upper index that maps to `lower`, found by search. Raises if there is not just one."""
        lower = as_index(lower, "the lower index", self.get_num_of_lower_dimension())
        if not all(map(is_concrete, lower)):
            return self._piecewise_inverse(lower)
        lengths = self.get_upper_lengths()

        def position(*point: int) -> int:
            if point not in self._preimages:
                raise LayoutError(f"{self!r} maps no upper index to {list(point)}")
            first, *others = self._preimages[point]
            if others:
                both = f"{unflat(first, lengths)} and {unflat(others[0], lengths)}"
                raise LayoutError(f"{self!r} is ambiguous: {both} both map to {list(point)}")
            return first

        if any(isinstance(entry, np.ndarray) for entry in lower):
            positions = np.frompyfunc(position, len(lower), 1)(*lower)
            return MultiIndex.of(unflat(np.asarray(positions, np.int64), lengths))
        return MultiIndex.of(unflat(position(*lower), lengths))

    def sympy_upper_to_lower(self, upper: Sequence[Any]) -> list[Any]:
        return self._symbolic(self.calculate_lower_index, upper)

    def sympy_lower_to_upper(self, lower: Sequence[Any]) -> list[Any]:
        return self._symbolic(self.calculate_upper_index, lower)

    def _lower_from_checked(self, upper: Sequence[Any], count: int) -> Sequence[Any]:
        """For an adaptor, which has checked `upper` and expects `count` lower values."""
        has_own_formula = type(self).sympy_upper_to_lower is not Transform.sympy_upper_to_lower
        if has_own_formula and any(hasattr(entry, "free_symbols") for entry in upper):
            lower = self.sympy_upper_to_lower(list(map(shielded, upper)))
        else:
            lower = evaluate(self.calculate_lower_index, MultiIndex.of(upper))
        return as_index(lower, f"the lower index of {type(self).__name__}", count)

    def _symbolic(self, method: Callable[..., Any], index: Sequence[Any]) -> list[Any]:
        import sympy

        result = list(evaluate(method, MultiIndex.of(listed(index, "the index"))))
        result = as_index(result, f"the result of {type(self).__name__}", len(result))
        return [sympy.sympify(entry, strict=True) for entry in result]

    @cached_property
    def _preimages(self) -> dict[tuple[int, ...], list[int]]:
        """For each lower index, the flat upper indices that map to it."""
        count = prod(self.get_upper_lengths())
        if count > MAX_ENUMERATED:
            raise LayoutError(
                f"{self!r} has no formula for its inverse, and {count} indices are too many to search"
                f" (the limit is {MAX_ENUMERATED})"
            )
        lower = evaluate(self.calculate_lower_index, MultiIndex.of(every_index(self.get_upper_lengths())))
        columns = [np.broadcast_to(entry, count).tolist() for entry in lower]
        table: dict[tuple[int, ...], list[int]] = {}
        for position in range(count):
            table.setdefault(tuple(column[position] for column in columns), []).append(position)
        return table

    def _piecewise_inverse(self, lower: Sequence[Any]) -> MultiIndex:
        import sympy

        if len(self._preimages) > _MAX_PIECES or any(not hasattr(e, "free_symbols") for e in lower):
            raise LayoutError(
                f"{self!r} has no formula for its inverse; cases are listed only for SymPy symbols,"
                f" and up to {_MAX_PIECES} of them"
            )
        cases = [
            (Transform.calculate_upper_index(self, point), sympy.And(*map(sympy.Eq, lower, point)))
            for point in self._preimages
        ]
        return MultiIndex.of(
            sympy.Piecewise(*((upper[k], condition) for upper, condition in cases))
            for k in range(self.get_num_of_upper_dimension())
        )


class ClosedFormTransform(Transform):
    """A transform with a formula in each direction. This class checks what goes in and comes out."""

    @abstractmethod
    def _lower(self, *upper: Any) -> Sequence[Any]: ...

    @abstractmethod
    def _upper(self, *lower: Any) -> Sequence[Any]:
        """The preimage, supposing that there is one."""

    def calculate_lower_index(self, upper: Sequence[Any]) -> MultiIndex:
        return MultiIndex.of(
            self._lower(*as_index(upper, "the upper index", self.get_num_of_upper_dimension()))
        )

    def _lower_from_checked(self, upper: Sequence[Any], count: int) -> Sequence[Any]:
        if type(self).calculate_lower_index is ClosedFormTransform.calculate_lower_index:
            return self._lower(*upper)
        return super()._lower_from_checked(upper, count)

    def calculate_upper_index(self, lower: Sequence[Any]) -> MultiIndex:
        lower = as_index(lower, "the lower index", self.get_num_of_lower_dimension())
        upper = MultiIndex.of(self._upper(*lower))
        if all(map(is_concrete, lower)):
            inside = [(u >= 0) & (u < n) for u, n in zip(upper, self.get_upper_lengths(), strict=True)]
            returns = [a == b for a, b in zip(self._lower(*upper), lower, strict=True)]
            found, *points = np.broadcast_arrays(all_of(inside + returns), *lower)
            if not found.all():
                missed = [int(entry.flat[found.argmin()]) for entry in points]
                raise LayoutError(f"{self!r} maps no upper index to {missed}")
        return upper
