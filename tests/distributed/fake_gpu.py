"""Stand-ins for CUDA, so that the host side of a "cuda" job runs on the CPU. test_gpu.py uses a real GPU.

Device memory is a file that each rank maps. A "kernel" is recorded, and not run.
"""

import ctypes
import itertools
import mmap
import os
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
import torch.distributed as c10d
from cuda.bindings import driver as bindings
from torch.distributed import _symmetric_memory as symmetric

from tileexplore.distributed import peer_memory, processes
from tileexplore.runtime import repeats
from tileexplore.runtime.cuda import driver

POOL_OFFSET = 512  # times the rank: where torch's pool is made to start a tensor in its allocation


class Gpu:
    ordinal, name, version = 0, "stand-in", 90
    current = staticmethod(nullcontext)
    _numbers = itertools.count()

    def __init__(self, folder):
        self.folder, self.maps, self.opened = Path(folder), {}, set()

    def synchronize(self):
        pass

    def runs(self, target):
        return True

    def has_atomics_on(self, peer):
        return self.has_atomics

    def allocate(self, size):
        name = f"{os.getpid()}-{next(self._numbers)}"
        (self.folder / name).write_bytes(b"\xff" * size)
        return self.map(name)

    def map(self, name):
        with open(self.folder / name, "r+b") as file:
            memory = mmap.mmap(file.fileno(), 0)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self.maps[address] = name, memory
        return address

    def call(self, name, *args):
        assert hasattr(bindings, name)
        if name == "cuMemAlloc":
            return bindings.CUdeviceptr(self.allocate(*args))
        if name == "cuIpcGetMemHandle":
            handle = bindings.CUipcMemHandle()
            ctypes.memmove(handle.getPtr(), self.maps[args[0]][0].encode().rjust(64, b"\0"), 64)
            return handle
        if name == "cuIpcOpenMemHandle":
            handle, flags = args
            file = ctypes.string_at(handle.getPtr(), 64).lstrip(b"\0").decode()
            assert flags == 1 and not file.startswith(f"{os.getpid()}-")  # the driver refuses one's own
            self.opened.add(address := self.map(file))
            return bindings.CUdeviceptr(address)
        if name == "cuIpcCloseMemHandle":
            return self.opened.remove(args[0])
        assert name == "cuMemFree"

    def as_tensor(self, memory, ordinal):
        return torch.frombuffer(self.maps[memory.__cuda_array_interface__["data"][0]][1], dtype=torch.uint8)

    def empty(self, size, *, dtype, device):
        offset = POOL_OFFSET * c10d.get_rank()
        return torch.frombuffer(self.maps[self.allocate(offset + size)][1], dtype=dtype, offset=offset)

    def rendezvous(self, tensor, group):
        names = [None] * group.size()
        base = tensor.data_ptr() - POOL_OFFSET * group.rank()
        c10d.all_gather_object(names, self.maps[base][0], group)
        return SimpleNamespace(
            buffer_ptrs=[base if k == group.rank() else self.map(n) for k, n in enumerate(names)]
        )


class TorchOnCpu:
    def __init__(self, ordinal, count, has_peer_access):
        self.cuda = SimpleNamespace(
            is_available=lambda: True,
            current_device=lambda: ordinal,
            device_count=lambda: count,
            get_device_properties=lambda each: SimpleNamespace(uuid=f"GPU-{each}"),
            can_device_access_peer=lambda first, second: has_peer_access,
            OutOfMemoryError=torch.cuda.OutOfMemoryError,
        )
        assert all(hasattr(torch.cuda, name) for name in vars(self.cuda))

    def device(self, *_):
        return torch.device("cpu")

    def __getattr__(self, name):
        return getattr(torch, name)


@contextmanager
def gpus(count, folder, has_peer_access=True, has_atomics=True):
    """Ranks are dealt among this many GPUs. Calls of torch's are held to its real signatures."""
    gpu, new_group = Gpu(folder), c10d.new_group
    fake = TorchOnCpu(c10d.get_rank() % count, count, has_peer_access)
    gpu.libraries, gpu.has_atomics = set(), has_atomics

    def gloo_group(*args, backend, **keywords):
        gpu.libraries.add(backend)
        return new_group(*args, backend="gloo", **keywords)

    with ExitStack() as stack:
        for owner, name, value in [
            (processes, "torch", fake),
            (peer_memory, "torch", fake),
            (processes, "torch_stream_finder", lambda: lambda ordinal: 77),
            (repeats, "torch_stream_finder", lambda: lambda ordinal: 77),
            (torch.Tensor, "get_device", lambda tensor: 0),
            (peer_memory, "as_tensor", gpu.as_tensor),
            (driver, "call", gpu.call),
            (driver, "device", lambda ordinal: gpu),
            (driver, "require_gpu", lambda: None),
        ]:
            stack.enter_context(mock.patch.object(owner, name, value))
        for owner, name, effect in [
            (c10d, "new_group", gloo_group),
            (symmetric, "empty", gpu.empty),
            (symmetric, "rendezvous", gpu.rendezvous),
            (symmetric, "is_nvshmem_available", lambda: True),
            (symmetric, "set_backend", gpu.libraries.add),
        ]:
            stack.enter_context(mock.patch.object(owner, name, autospec=True, side_effect=effect))
        yield gpu
