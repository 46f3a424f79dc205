"""The memory behind a call's tensors. A kernel gets only pointers, so gaps and overlaps must stay."""

from __future__ import annotations

import copy
import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tileexplore.dtypes import DType
from tileexplore.errors import ArgumentError
from tileexplore.runtime.arguments.facts import memory_groups
from tileexplore.runtime.arguments.packing import ALIGNMENT
from tileexplore.runtime.arguments.tensors import Tensor
from tileexplore.runtime.cuda import driver

_PATTERN = 65521  # made-up values repeat after a prime, so that no two rows of a tile are alike


@dataclass(frozen=True)
class Pointer:
    """A tensor argument."""

    name: str
    region: int | None  # None if the tensor is empty
    offset: int  # in bytes, of the element at index 0
    alignment: int  # its address modulo ALIGNMENT, on a GPU
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True)
class Region:
    """The bytes that one tensor spans, or several that overlap."""

    name: str
    size: int
    alignment: int
    dtype: DType
    address: int | None  # None for a spec
    writable: bool = True

    def empty(self) -> Any:
        room = np.empty(self.size + ALIGNMENT, np.uint8)
        start = (self.alignment - room.ctypes.data) % ALIGNMENT
        return room[start : start + self.size]


class Memory:
    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        names, values = list(tensors), list(tensors.values())
        devices = {name: each.device for name, each in tensors.items() if each.has_data and not each.is_empty}
        if len(set(devices.values())) > 1:
            places = (f"{name} on {'the CPU' if at is None else f'GPU {at}'}" for name, at in devices.items())
            raise ArgumentError(f"all tensors must be on one device, got {', '.join(places)}")
        self.device = next(iter(devices.values()), None)
        self.streams = {tensors[name].stream for name in devices}
        self.regions: list[Region] = []
        self.pointers = {n: Pointer(n, None, 0, 0, t.dtype, t.shape, t.strides) for n, t in tensors.items()}
        self._owners: Sequence[Tensor] = values
        self._frozen: list[Any] | None = None
        specs = [(*t.span, [k]) for k, t in enumerate(values) if not t.has_data and not t.is_empty]
        for start, stop, members in sorted([*memory_groups(values), *specs], key=lambda g: min(g[2])):
            first = values[min(members)]
            alignment = (start - _allocation(first)) % ALIGNMENT
            for k in members:
                offset = values[k].address - start
                self.pointers[names[k]] = replace(
                    self.pointers[names[k]],
                    region=len(self.regions),
                    offset=offset,
                    alignment=(alignment + offset) % ALIGNMENT,
                )
            address, writable = start if first.has_data else None, all(values[k].writable for k in members)
            self.regions.append(
                Region(names[min(members)], stop - start, alignment, first.dtype, address, writable)
            )

    def frozen(self) -> Memory:
        """A copy that keeps the present contents, and cannot be written."""
        twin = copy.copy(self)
        twin._frozen = [None if each.address is None else self._fetch(each) for each in self.regions]
        twin._owners = ()
        return twin

    def read(self) -> list[Any]:
        """A copy of each region. A spec's floats are made up, and its integers are 0."""
        copies = []
        for k, region in enumerate(self.regions):
            if region.address is None:
                copies.append(_made_up(region, seed=k))
            elif self._frozen is None:
                copies.append(self._fetch(region))
            else:
                copies.append(region.empty())
                copies[-1][:] = self._frozen[k]
        return copies

    def lend(self) -> list[Any]:
        """As `read`, but with no copy where none is needed. Nothing may write to these."""
        held = self._frozen or []
        return held if held and all(each is not None for each in held) else self.read()

    def check_data(self) -> None:
        for region in self.regions:
            if region.address is None:
                raise ArgumentError(
                    f"{region.name} has no data: a te.spec can be compiled for, but not run on"
                )

    def write(self, copies: Sequence[Any]) -> None:
        """Stores the bytes that differ. If a read-only tensor has any, nothing is stored."""
        changes = []
        for region, held in zip(self.regions, copies, strict=True):
            assert region.address is not None and self._owners
            now = _view(region.address, region.size) if self.device is None else self._fetch(region)
            if (changed := now != held).any():
                if not region.writable:
                    raise ArgumentError(f"{region.name} is read-only, but the kernel writes to it")
                changes.append((region.address, now, held, changed))
        for address, now, held, changed in changes:
            np.copyto(now, held, where=changed)
            if self.device is not None:
                driver.device(self.device).upload(address, now.ctypes.data, now.size)
                driver.device(self.device).synchronize()

    def _fetch(self, region: Region) -> Any:
        assert region.address is not None
        held = region.empty()
        if self.device is None:
            held[:] = _view(region.address, region.size)
        else:
            driver.device(self.device).synchronize()
            driver.device(self.device).download(held.ctypes.data, region.address, region.size)
        return held


def elements(pointer: Pointer, copies: Sequence[Any]) -> Any:
    """The tensor, as an array within copies of the regions."""
    if pointer.region is None:
        return np.empty(pointer.shape, pointer.dtype.dtype)
    strides = [stride * pointer.dtype.itemsize for stride in pointer.strides]
    return np.ndarray(pointer.shape, pointer.dtype.dtype, copies[pointer.region], pointer.offset, strides)


def _view(address: int, size: int) -> Any:
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


def _allocation(tensor: Tensor) -> int:
    """Where its allocation starts. A GPU aligns that, so a count must not depend on the host's malloc."""
    owner = tensor.owner
    while isinstance(owner, np.ndarray) and isinstance(owner.base, np.ndarray):
        owner = owner.base
    if isinstance(owner, np.ndarray):
        return np.lib.array_utils.byte_bounds(owner)[0]
    if tensor.device is None and hasattr(owner, "untyped_storage"):
        return owner.untyped_storage().data_ptr()
    return 0


def _made_up(region: Region, seed: int) -> Any:
    held, dtype = region.empty(), region.dtype
    pattern = np.random.default_rng(seed).uniform(-1, 1, _PATTERN) * dtype.is_float
    data = pattern.astype(dtype.dtype).view(np.uint8)
    for start in range(0, region.size, data.size):
        held[start : start + data.size] = data[: region.size - start]
    return held
