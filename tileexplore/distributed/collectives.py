"""The collectives between launches, by torch.distributed. Each is ordered on torch's current stream."""

from __future__ import annotations

from collections.abc import Collection
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as c10d

from tileexplore.distributed.arrays import as_bits
from tileexplore.distributed.sharding import team_of, teams, window
from tileexplore.dtypes import as_dtype
from tileexplore.lang.meshes import MeshAxes
from tileexplore.runtime.arguments.meshes import Sharding

PATIENCE = timedelta(minutes=10)  # for the other ranks to reach a collective step


class Collectives:
    """`library` is "nccl", or "gloo", for which data goes through the host."""

    def __init__(self, axes: MeshAxes, rank: int, library: str) -> None:
        self.axes, self.rank, self.library = axes, rank, library
        self.groups: dict[tuple[int, ...], Any] = {}  # by their ranks

    def all_gather(self, whole: Any, shard: Any, sharding: Sharding) -> None:
        if not whole.numel():
            return
        team, group = self._team(sharding)
        # As bytes, since neither library knows every dtype.
        dense = as_bits(shard).clone(memory_format=torch.contiguous_format)
        mine = self._staged(dense).reshape(-1).view(torch.uint8)
        received = mine.new_empty((len(team), len(mine)))
        if group is None:
            received[0] = mine
        else:
            c10d.all_gather(list(received), mine, group=group)
        elements = as_bits(whole)
        parts = received.to(whole.device).view(elements.dtype)
        for rank, part in zip(team, parts, strict=True):
            elements[window(rank, whole.shape, self.axes, sharding)].copy_(part.view(shard.shape))

    def reduce(self, shard: Any, whole: Any, sharding: Sharding) -> None:
        """Scatters sums along the axes that cut the tensor, then sums each part along the other axes."""
        if not whole.numel():
            return
        team, group = self._team(sharding)
        addends = _summable(whole)
        windows = (window(rank, whole.shape, self.axes, sharding) for rank in team)
        parts = self._staged(torch.stack([addends[each].reshape(-1) for each in windows]))
        total = parts[team.index(self.rank)]
        if group is not None and self.library == "nccl":
            total = torch.empty_like(total)
            c10d.reduce_scatter(total, list(parts), group=group)
        elif group is not None:  # gloo has no reduce-scatter in older torch
            c10d.all_reduce(parts, group=group)
        _, copies = self._team([axis for axis in range(len(self.axes)) if axis not in sharding])
        if copies is not None:
            c10d.all_reduce(total, group=copies)
        total = total.to(shard.device).view(shard.shape) + _summable(shard)
        (as_bits(shard) if as_dtype(shard.dtype).is_integer else shard).copy_(total)

    def _team(self, along: Collection[int | None]) -> tuple[list[int], Any]:
        """The ranks that differ from this one only along these axes, and their group if there are several."""
        team = team_of(self.rank, self.axes, along)
        if len(team) > 1 and tuple(team) not in self.groups:
            for each in teams(self.axes, along):  # torch wants every rank to make every group
                group = c10d.new_group(each, timeout=PATIENCE, backend=self.library)
                if each == team:
                    self.groups[tuple(team)] = group
        return team, self.groups.get(tuple(team))

    def _staged(self, tensor: Any) -> Any:
        return tensor if self.library == "nccl" else tensor.cpu()


def _summable(tensor: Any) -> Any:
    """In a dtype that both libraries sum. Integers wrap alike whatever their sign and width."""
    dtype = as_dtype(tensor.dtype)
    if dtype.is_float:
        return tensor.float() if dtype.is_narrow_float else tensor
    return as_bits(tensor).to(torch.int64 if dtype.itemsize == 8 else torch.int32)
