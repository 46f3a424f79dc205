"""GPU memory that other ranks can address: CUDA IPC on a shared GPU, and else torch's symmetric memory."""

from __future__ import annotations

import ctypes
import os
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch
import torch.distributed as c10d

from tileexplore.distributed.engine import ALIGNMENT
from tileexplore.errors import DeviceError
from tileexplore.runtime.cuda import driver

# The driver exports whole blocks of this size, so a smaller allocation would share its neighbours too.
CHUNK = 2**21
_HANDLE_BYTES = 64  # of a CUipcMemHandle, whose one field cuda-bindings hides
Exchange = Callable[[Any], list[Any]]  # from this rank's value to every rank's


class Chunk(NamedTuple):
    data: Any  # this rank's bytes, as a torch tensor
    addresses: list[int]  # of each rank's, in this process
    keeps: Any = None


class Arena:
    """Cuts tensors from chunks. Ranks ask for the same sizes, so offsets are the same in each copy."""

    def __init__(self, rank: int, allocate: Callable[[int], Chunk]) -> None:
        self._rank, self._allocate = rank, allocate
        self._chunks: list[tuple[Chunk, Any]] = []  # each with its table for `host.peers`
        self._used = 0

    def take(self, size: int) -> tuple[Any, int]:
        """Collective. Zeroed bytes, and the address of their table."""
        if not self._chunks or self._used + size > len(self._chunks[-1][0].data):
            chunk = self._allocate(max(size + -size % CHUNK, CHUNK))
            chunk.data.zero_()
            distances = [address - chunk.addresses[self._rank] for address in chunk.addresses]
            self._chunks.append((chunk, torch.tensor(distances, dtype=torch.int64, device=chunk.data.device)))
            self._used = 0
        (chunk, table), start = self._chunks[-1], self._used
        self._used += size + -size % ALIGNMENT
        return chunk.data[start : start + size], table.data_ptr()

    def close(self) -> None:
        """Lets go of the other ranks' memory. This rank's own lasts as long as its tensors."""
        for chunk, _ in self._chunks:
            if isinstance(chunk.keeps, _Mappings):
                chunk.keeps.close()
        self._chunks.clear()


def ipc_chunk(device: driver.Device, rank: int, exchange: Exchange, size: int) -> Chunk:
    """From the driver, since torch's allocator may give the middle of a block, or one that IPC refuses."""
    memory, mappings = _Allocation(device, size), _Mappings(device)
    with device.current():
        handle = driver.call("cuIpcGetMemHandle", memory.address)
    handles = exchange(ctypes.string_at(handle.getPtr(), _HANDLE_BYTES))
    addresses = [memory.address if peer == rank else mappings.open(each) for peer, each in enumerate(handles)]
    return Chunk(as_tensor(memory, device.ordinal), addresses, mappings)


def as_tensor(memory: Any, ordinal: int) -> Any:
    """It keeps `memory` alive."""
    return torch.as_tensor(memory, device=torch.device("cuda", ordinal))


class _Allocation:
    def __init__(self, device: driver.Device, size: int) -> None:
        with device.current():
            self.address = int(driver.call("cuMemAlloc", size))
        weakref.finalize(self, _release, device, "cuMemFree", self.address).atexit = False
        self.__cuda_array_interface__ = {
            "version": 2,
            "shape": (size,),
            "typestr": "|u1",
            "data": (self.address, False),
        }


class _Mappings:
    def __init__(self, device: driver.Device) -> None:
        self._device = device
        self._addresses: list[int] = []

    def open(self, data: bytes) -> int:
        handle = driver.bindings().CUipcMemHandle()
        ctypes.memmove(handle.getPtr(), data, _HANDLE_BYTES)
        flags = int(driver.bindings().CUipcMem_flags.CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
        with self._device.current():
            self._addresses.append(int(driver.call("cuIpcOpenMemHandle", handle, flags)))
        return self._addresses[-1]

    def close(self) -> None:
        while self._addresses:
            _release(self._device, "cuIpcCloseMemHandle", self._addresses.pop())


def _release(device: driver.Device, name: str, address: int) -> None:
    with suppress(DeviceError), device.current():  # after a fault it would only hide the first error
        driver.call(name, address)


def symmetric_chunk(ordinal: int, rank: int, exchange: Exchange, size: int) -> Chunk:
    from torch.distributed import _symmetric_memory as symmetric

    group = c10d.group.WORLD
    if "TORCH_SYMMMEM" not in os.environ and getattr(symmetric, "is_nvshmem_available", bool)():
        with suppress(RuntimeError, AttributeError):  # the first allocation of the process fixes the backend
            symmetric.set_backend("NVSHMEM")
    if enable := getattr(symmetric, "enable_symm_mem_for_group", None):
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # only older torch needs it
            enable(group.group_name)
    data = symmetric.empty(size, dtype=torch.uint8, device=torch.device("cuda", ordinal))
    handle = symmetric.rendezvous(data, group)
    bases = list(handle.buffer_ptrs)
    # These point at whole allocations, and a tensor from torch's pool may start further in.
    offsets = exchange(data.data_ptr() - bases[rank])
    if not all(bases):
        raise DeviceError(f"rank {rank} cannot address the memory of rank {bases.index(0)}'s GPU")
    return Chunk(data, [base + offset for base, offset in zip(bases, offsets, strict=True)], handle)
