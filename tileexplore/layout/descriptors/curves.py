"""The order in which a thread visits a box of elements."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from tileexplore.layout.checks import LayoutError, integer, integers, permutation
from tileexplore.layout.indices import MultiIndex, flat, index_within, shaped_like, unflat
from tileexplore.layout.values import Displayable, Value


class SpaceFillingCurve(Value, Displayable):
    """`dim_access_order` lists dimensions slowest first. A snake turns round instead of jumping back."""

    def __init__(
        self,
        tensor_lengths: Sequence[int],
        dim_access_order: Sequence[int],
        scalars_per_access: Sequence[int],
        snake_curved: bool = True,
    ) -> None:
        self.tensor_lengths = integers(tensor_lengths, "tensor_lengths", 1)
        rank = len(self.tensor_lengths)
        self.dim_access_order = integers(dim_access_order, "dim_access_order")
        self.scalars_per_access = integers(scalars_per_access, "scalars_per_access", 1, rank)
        self.snake_curved = bool(snake_curved)
        permutation(list(self.dim_access_order), rank, "dim_access_order")
        for dim, (length, scalars) in enumerate(
            zip(self.tensor_lengths, self.scalars_per_access, strict=True)
        ):
            if length % scalars:
                raise LayoutError(
                    f"dimension {dim} has length {length}, not a multiple of {scalars} scalars per access"
                )

    def _access_lengths(self) -> list[int]:
        return [self.tensor_lengths[dim] // self.scalars_per_access[dim] for dim in self.dim_access_order]

    def get_num_of_access(self) -> int:
        return prod(self._access_lengths())

    def get_index(self, n: Any) -> MultiIndex:
        """The first element of access `n`, which may be an array."""
        lengths = self._access_lengths()
        if isinstance(n, int):
            integer(n, "the access number", 0, prod(lengths))
        (n,) = index_within([n], "the access numbers", [prod(lengths)])
        digits = unflat(n, lengths)
        index = MultiIndex(len(lengths))
        for k, (dim, digit) in enumerate(zip(self.dim_access_order, digits, strict=True)):
            if self.snake_curved:
                backwards = flat(digits[:k], lengths[:k]) % 2
                digit = digit + backwards * (lengths[k] - 1 - 2 * digit)
            index[dim] = shaped_like(digit * self.scalars_per_access[dim], [n])
        return index

    def get_step_between(self, a: Any, b: Any) -> MultiIndex:
        return self.get_index(b) - self.get_index(a)

    def get_forward_step(self, n: Any) -> MultiIndex:
        return self.get_step_between(n, n + 1)

    def get_backward_step(self, n: Any) -> MultiIndex:
        return self.get_step_between(n, n - 1)
