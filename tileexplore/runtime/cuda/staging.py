"""Copies tensors between the host and a GPU for the length of one run. packing.py lays the copies out."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from tileexplore.runtime.arguments.packing import ALIGNMENT, Block, pack
from tileexplore.runtime.arguments.tensors import Tensor
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.cuda.driver import MAX_PITCH, Device

_FEW_ROWS = 8


@contextmanager
def on_device(device: Device, values: Sequence[Any], written: Collection[int]) -> Iterator[list[Any]]:
    """Only the elements of written tensors come back, and nothing does after an error."""
    copies, placed = list(values), []
    with ExitStack() as stack:
        for block in pack(values):
            start, (low, high) = stack.enter_context(device.memory(block.size)), block.span
            source, _keeps_memory = _filled(block, values) if block.origin is None else (block.origin, None)
            device.upload(start + low, source + low, high - low)
            placed.append((block, start))
            for position, copy in block.at(start, device.ordinal).items():
                copies[position] = copy
        yield copies
        results: dict[int, Tensor] = {}
        for block, start in placed:
            if not block.copies.keys().isdisjoint(written):
                (address, fetched), (low, high) = _allocated(block), block.span
                device.download(address + low, start + low, high - low)
                results |= fetched
        for position in results.keys() & written:
            values[position].as_array()[...] = results[position].as_array()


@contextmanager
def on_host(device: Device, values: Sequence[Any], written: Collection[int]) -> Iterator[list[Any]]:
    """Waits for the GPU before and after. Only written tensors' elements go back, and none after an error."""
    copies = [replace(value, device=None) if isinstance(value, Tensor) else value for value in values]
    device.synchronize()
    for block in pack(values):
        (address, fetched), (low, high) = _allocated(block), block.span
        if block.origin is not None:
            device.download(address + low, block.origin + low, high - low)
        for position, copy in fetched.items():
            if block.origin is None:
                _move_elements(device, copy, values[position], is_upload=False)
            copies[position] = copy
    yield copies
    for position in written:
        if not values[position].is_empty:
            _move_elements(device, values[position], copies[position], is_upload=True)
    device.synchronize()


def host_copies(values: Sequence[Any]) -> list[Any]:
    """The values, with a copy in place of each tensor. All are on the host."""
    copies = list(values)
    for block in pack(values):
        for position, copy in _filled(block, values)[1].items():
            copies[position] = copy
    return copies


def copies_on_host(values: Sequence[Any], ordinal: int | None) -> list[Any]:
    """As `host_copies`, from that GPU or from the host."""
    if ordinal is None:
        return host_copies(values)
    with on_host(driver.device(ordinal), values, ()) as copies:
        return copies


def _allocated(block: Block) -> tuple[int, dict[int, Tensor]]:
    """On the host: the block's address, and its tensors, which keep it alive."""
    buffer = np.empty(block.size + ALIGNMENT, np.uint8)
    address = buffer.ctypes.data + -buffer.ctypes.data % ALIGNMENT
    return address, block.at(address, None, buffer)


def _filled(block: Block, values: Sequence[Any]) -> tuple[int, dict[int, Tensor]]:
    (address, copies), (low, high) = _allocated(block), block.span
    if block.origin is not None:
        ctypes.memmove(address + low, block.origin + low, high - low)
    else:
        for position, copy in copies.items():
            index = tuple(slice(None if stride else 1) for stride in copy.strides)  # broadcasts, once
            copy.as_array()[*index, ...] = values[position].as_array()[*index, ...]
    return address, copies


def _move_elements(device: Device, to: Tensor, source: Tensor, is_upload: bool) -> None:
    """Between the host and the GPU, in as few two-dimensional copies as the strides allow."""
    size, to_start, source_start = to.dtype.itemsize, to.address, source.address
    axes = [(1, size, size)]  # each one's extent, and its strides in bytes
    for extent, *strides in sorted(
        zip(to.shape, to.strides, source.strides, strict=True), key=lambda a: abs(a[1])
    ):
        to_step, source_step = (stride * size for stride in strides)
        if to_step < 0:
            to_start, source_start = (
                to_start + (extent - 1) * to_step,
                source_start + (extent - 1) * source_step,
            )
            to_step, source_step = -to_step, -source_step
        inner, to_inner, source_inner = axes[-1]
        if (to_step, source_step) == (inner * to_inner, inner * source_inner):
            axes[-1] = inner * extent, to_inner, source_inner
        elif to_step:
            axes.append((extent, to_step, source_step))
    width, outer = axes[0][0] * size, axes[1:]
    pitched = (a for a in outer if a[0] > _FEW_ROWS and width <= min(a[1:]) and max(a[1:]) <= MAX_PITCH)
    if rows := max(pitched, default=None):
        outer.remove(rows)
    for index in itertools.product(*(range(axis[0]) for axis in outer)):
        to_row = to_start + sum(k * axis[1] for k, axis in zip(index, outer, strict=True))
        source_row = source_start + sum(k * axis[2] for k, axis in zip(index, outer, strict=True))
        if rows:
            device.copy_rows((to_row, rows[1]), (source_row, rows[2]), width, rows[0], is_upload)
        else:
            (device.upload if is_upload else device.download)(to_row, source_row, width)
