"""What a compilation knows of its mesh, and the parameters that the kernel gets for it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal, NamedTuple

from tileexplore import dtypes
from tileexplore.ir.core import Value
from tileexplore.ir.types import I64, Facts, TensorType, Type, global_tensor

MeshAxes = tuple[tuple[str, int], ...]  # each axis's name and length. Ranks count in row-major order
Sharding = tuple[int | None, ...]  # for each axis of a tensor, the mesh axis that cuts it
_ALIGNMENT = 16


class Hidden(NamedTuple):
    """A parameter that the user does not pass.

    "rank" is an int64. "barriers" is the mesh's own symmetric uint64 vector, `barrier_length` long, which
    starts at zero and is never cleared. "whole" is a dense, row-major, aligned buffer with the dtype and
    whole shape of the sharded argument at `position`; its contents need not last between calls.
    """

    kind: Literal["rank", "barriers", "whole"]
    position: int | None = None


def barrier_length(ranks: int) -> int:
    """The grid's counter, this rank's count of barriers, and one for each peer's arrivals."""
    return 2 + ranks


@dataclass
class MeshState:
    axes: MeshAxes
    params: tuple[Value, ...]  # the kernel's own
    shardings: Mapping[Value, Sharding]
    hidden: dict[Hidden, Value] = field(default_factory=dict)
    warp_copies: int = 0  # so far. Each goes to the next warp

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(length for _, length in self.axes)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def rank(self) -> Value:
        return self._parameter(Hidden("rank"), I64, "own_rank")

    def barriers(self) -> Value:
        facts = Facts(0, _ALIGNMENT, 8, True, alias=len(self.params) * 2)
        type = TensorType((-1,), dtypes.uint64, "mesh", facts=facts)
        return self._parameter(Hidden("barriers"), type, "barriers")

    def whole(self, shard: Value) -> Value:
        rank, known = len(shard.shape), shard.tensor.facts
        assert known is not None
        multiple = known.multiple if known.contiguous == rank - 1 else shard.dtype.itemsize
        facts = Facts(rank - 1, multiple if rank > 1 else _ALIGNMENT, multiple, known.forward, known.huge)
        hidden = Hidden("whole", self.params.index(shard))
        return self._parameter(hidden, global_tensor(rank, shard.dtype, facts), f"{shard.name}_whole")

    def _parameter(self, hidden: Hidden, type: Type, name: str) -> Value:
        return self.hidden.setdefault(hidden, Value(type, name))

    def keep_only(self, used: Collection[Value]) -> None:
        self.hidden = {hidden: value for hidden, value in self.hidden.items() if value in used}

    def attributes(self) -> dict[str, Any]:
        """Of the kernel's tile.func."""
        wholes = tuple(
            (place, hidden.position, self.shardings[self.params[hidden.position]])
            for place, hidden in enumerate(self.hidden, len(self.params))
            if hidden.position is not None
        )
        return {"mesh": self.shape} | ({"wholes": wholes} if wholes else {})
