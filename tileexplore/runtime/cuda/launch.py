"""The two driver calls that a kernel call makes, through ctypes, with all that can be packed beforehand."""

from __future__ import annotations

import ctypes
import functools
import struct
import threading
from collections.abc import Callable, Sequence
from ctypes import c_uint32, c_uint64, c_void_p
from typing import Any

import numpy as np

from tileexplore.dtypes import DType
from tileexplore.ir.core import Op, Value
from tileexplore.ir.host import TensorMap
from tileexplore.runtime.cuda import driver

_MAP_BYTES, _MAP_ALIGNMENT = 128, 64
_MAPS_KEPT = 64  # for each tensor map of each shape: torch hands out the same few addresses again and again
# CUlaunchConfig: the grid, the block, shared bytes, the stream, and a list of attributes.
_CONFIG = struct.Struct("<7I4xQQI4x")
# Values of CUtensorMapDataType. For the dtypes that TMA cannot reduce, only the size matters.
_ELEMENT_TYPES = {"int32": 3, "int64": 5, "float16": 6, "float32": 7, "bfloat16": 9, "float32, flushing": 10}
_UNSIGNED_TYPES = {1: 0, 2: 1, 4: 2, 8: 4}
SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}
_PROMOTE_128_BYTES = 2


class Entry:
    """A loaded thread.func. `launch(stream, blocks, arguments)` returns without waiting for the GPU."""

    def __init__(self, device: driver.Device, function: Op, handle: Any) -> None:
        self.name, params = function.attrs["name"], function.region.params
        layout, offsets = "<", []
        for code in map(_code, params):
            layout += f"{-struct.calcsize(layout) % min(struct.calcsize(f'<{code}'), _MAP_ALIGNMENT)}x"
            offsets.append(struct.calcsize(layout))
            layout += code
        threads, shared = function.attrs["threads"], function.attrs["shared_bytes"]
        narrow = {k: p.dtype for k, p in enumerate(params) if p.is_scalar and p.dtype.is_narrow_float}
        config, buffer = _aligned(_CONFIG.size), _aligned(struct.calcsize(layout))
        pack = functools.partial(struct.Struct(layout).pack_into, buffer, 0)
        pointers = (c_void_p * len(offsets))(*(ctypes.addressof(buffer) + offset for offset in offsets))
        # References are made once here, where ctypes would convert each argument at every call.
        references = ctypes.byref(config), c_void_p.from_param(int(handle)), ctypes.byref(pointers), None
        start = functools.partial(driver.library().cuLaunchKernelEx, *references)
        lock, packed_stream, packed_blocks = threading.Lock(), -1, -1

        def launch(stream: int, blocks: int, arguments: Sequence[Any]) -> None:
            nonlocal packed_stream, packed_blocks
            if narrow:
                arguments = _with_bits(arguments, narrow)
            with lock:  # the driver has copied the buffers by the time it returns
                if blocks != packed_blocks or stream != packed_stream:
                    packed_blocks = -1  # in case of an interrupt
                    _CONFIG.pack_into(config, 0, blocks, 1, 1, threads, 1, 1, shared, stream, 0, 0)
                    packed_stream, packed_blocks = stream, blocks
                pack(*arguments)
                if start():
                    _retry(device, "cuLaunchKernelEx", start)

        self.launch = launch


def element_type(dtype: DType, flushes: bool) -> int:
    return _ELEMENT_TYPES.get("float32, flushing" if flushes else dtype.name, _UNSIGNED_TYPES[dtype.itemsize])


def map_encoder(device: driver.Device, fields: TensorMap) -> Callable[[int], bytes]:
    """A function from a tensor's address to the bytes of its tensor map."""
    rank, function = len(fields.sizes), driver.library().cuTensorMapEncodeTiled
    kind = element_type(fields.dtype, fields.flushes)
    rest = (
        (c_uint64 * rank)(*fields.sizes),
        (c_uint64 * rank)(*fields.strides),
        (c_uint32 * rank)(*fields.box),
        (c_uint32 * rank)(*[1] * rank),
        *(0, SWIZZLES[fields.swizzle], _PROMOTE_128_BYTES, 0),  # no interleaving, and zero fill
    )
    encoded, lock = _aligned(_MAP_BYTES), threading.Lock()

    @functools.lru_cache(_MAPS_KEPT)
    def encode(address: int) -> bytes:
        arguments = (encoded, kind, rank, c_void_p(address), *rest)
        with lock:
            if function(*arguments):
                _retry(device, "cuTensorMapEncodeTiled", lambda: function(*arguments))
            return encoded.raw

    return encode


def _retry(device: driver.Device, name: str, function: Callable[[], int]) -> None:
    """The driver refuses a thread whose context is another, or none. That is too rare to ask first."""
    with device.current():
        if status := function():
            raise driver.failure(name, driver.bindings().CUresult(status))


def _aligned(size: int) -> Any:
    room = ctypes.create_string_buffer(size + _MAP_ALIGNMENT)
    return (ctypes.c_char * size).from_buffer(room, -ctypes.addressof(room) % _MAP_ALIGNMENT)


def _code(param: Value) -> str:
    """How `struct` spells the parameter."""
    if not param.is_scalar:
        return f"{_MAP_BYTES}s"
    dtype, width = param.dtype, param.dtype.itemsize.bit_length() - 1
    if dtype.is_narrow_float:
        return f"{dtype.itemsize}s"
    return {"bool": "?", "int": "bhiq", "uint": "BHIQ", "float": "--fd"}[dtype.kind][width]


def _with_bits(arguments: Sequence[Any], narrow: dict[int, DType]) -> list[Any]:
    return [np.asarray(a, narrow[k].dtype).tobytes() if k in narrow else a for k, a in enumerate(arguments)]
