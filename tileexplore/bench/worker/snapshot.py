"""A call's arguments as plain data, from which a worker makes as many fresh copies as it needs."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tileexplore.dtypes import DType
from tileexplore.lang.forms import Form
from tileexplore.runtime.arguments.binding import Call
from tileexplore.runtime.arguments.facts import memory_groups
from tileexplore.runtime.arguments.tensors import Tensor
from tileexplore.runtime.cuda import driver

_ALIGNMENT = 256
RANDOM_ELEMENTS = 1_000_003  # a prime, so that the repeats line up with no row or tile


@dataclass(frozen=True)
class Snapshot:
    """All tensors lie in one arena, with the strides, alignment and overlaps of the originals."""

    names: tuple[str, ...]
    values: tuple[Any, ...]  # a Tensor's address counts from the start of the arena
    size: int
    contents: tuple[tuple[int, Any], ...]  # where bytes go in the arena, and the bytes
    library: str | None  # "torch" or "numpy": whose arrays the user gave; None for specs
    was_on_gpu: bool
    forms: tuple[Form | None, ...]

    @classmethod
    def of(cls, call: Call) -> Snapshot:
        values, contents, size = list(call.values), [], 0
        tensors = {k: value for k, value in enumerate(values) if isinstance(value, Tensor)}
        if call.device is not None:
            driver.device(call.device).synchronize()
        for group in memory_groups(values):
            start, data = size + group.start % _ALIGNMENT, np.empty(group.stop - group.start, np.uint8)
            if call.device is None:
                ctypes.memmove(data.ctypes.data, group.start, data.size)
            else:
                driver.device(call.device).download(data.ctypes.data, group.start, data.size)
            contents.append((start, data))
            for position in group.members:
                values[position] = replace(
                    values[position], address=values[position].address + start - group.start
                )
            size = _rounded(start + data.size)
        for position, tensor in tensors.items():
            if not tensor.has_data:
                low, high = tensor.span
                values[position] = replace(tensor, address=size + _rounded(-low))
                size = _rounded(values[position].address + high)
            values[position] = replace(
                values[position], owner=None, device=None, stream=None, writable=True, descriptor=None
            )
        owners = {
            type(tensor.owner).__module__.partition(".")[0] for tensor in tensors.values() if tensor.has_data
        }
        library = None if not owners else "torch" if "torch" in owners or call.device is not None else "numpy"
        forms = tuple(parameter.form for parameter in call.parameters)
        return cls(call.names, tuple(values), size, tuple(contents), library, call.device is not None, forms)

    def arena(self) -> Any:
        """New bytes on the host, at an aligned address."""
        room = np.empty(self.size + _ALIGNMENT, np.uint8)
        return room[-room.ctypes.data % _ALIGNMENT :][: self.size]

    def filled_arena(self, arena: Any = None) -> Any:
        """A spec gets seeded random numbers: standard normal, or whole ones from 0 to 100."""
        arena = self.arena() if arena is None else arena
        for start, data in self.contents:
            arena[start : start + data.size] = data
        for position, value in enumerate(self.values):
            if isinstance(value, Tensor) and not value.has_data and not value.is_empty:
                low, high = value.span
                _randomize(arena[low:high].view(value.dtype.dtype), value.dtype, position)
        return arena

    def given(self, position: int) -> Any:
        """One tensor that has data, as the caller gave it."""
        tensor = self.values[position]
        start, data = next(part for part in reversed(self.contents) if part[0] <= tensor.address)
        return replace(tensor, address=data.ctypes.data + tensor.address - start, owner=data).as_array()

    def placed(self, address: int, device: int | None = None) -> list[Any]:
        """The arguments, in an arena at this address."""
        return [
            replace(value, address=value.address + address, device=device, has_data=True)
            if isinstance(value, Tensor)
            else value
            for value in self.values
        ]

    def arrays(self, arena: Any) -> Sequence[Any]:
        return [
            replace(value, owner=arena).as_array() if isinstance(value, Tensor) else value
            for value in self.placed(arena.ctypes.data)
        ]


def _rounded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _randomize(elements: Any, dtype: DType, seed: int) -> None:
    random, count = np.random.default_rng(seed), min(elements.size, RANDOM_ELEMENTS)
    if dtype.is_float:
        block = random.standard_normal(count, np.float32).astype(dtype.dtype)
    else:
        block = random.integers(0, 101 if dtype.is_integer else 2, count).astype(dtype.dtype)
    for start in range(0, elements.size, count):
        elements[start : start + count] = block[: elements.size - start]
