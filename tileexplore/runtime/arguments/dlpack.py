"""Reads a DLPack capsule. NumPy's own reader takes neither GPU memory nor bfloat16 and fp8."""

from __future__ import annotations

import ctypes
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tileexplore.errors import ArgumentError

HOST_KINDS = (1, 3)  # kDLCPU, kDLCUDAHost
CUDA_KINDS = (2, 13)  # kDLCUDA, kDLCUDAManaged
_TYPE_NAMES = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    4: "bfloat{}",
    5: "complex{}",
    6: "bool",
    10: "float8_e4m3fn",
    12: "float8_e5m2",
}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_kind", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_READ_ONLY, _COPIED = 1, 2
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Export(NamedTuple):
    capsule: object  # left unconsumed, so it keeps the memory alive and releases it when dropped
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in elements; None for row-major
    dtype: str
    device: int | None
    writable: bool


def export(array: Any) -> Export:
    try:
        try:
            capsule, is_old = array.__dlpack__(max_version=(1, 0)), False
        except TypeError:  # a producer from before DLPack 1.0
            capsule, is_old = array.__dlpack__(), True
        name = _capsule_name(capsule)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(f"cannot be shared through DLPack: {error}") from None
    if name == b"dltensor_versioned":
        versioned = _Versioned.from_address(_capsule_pointer(capsule, name))
        if versioned.major != 1:
            raise ArgumentError(f"must use DLPack version 1, got {versioned.major}")
        tensor, writable = versioned.tensor, not versioned.flags & (_READ_ONLY | _COPIED)
    elif name == b"dltensor":
        tensor = _Tensor.from_address(_capsule_pointer(capsule, name))
        writable = _is_mutable(array, tensor, is_old)
    else:
        raise ArgumentError(f"must give a fresh DLPack capsule, got one named {name!r}")
    if tensor.device_kind not in HOST_KINDS + CUDA_KINDS:
        raise ArgumentError(f"must be on the CPU or a CUDA GPU, got DLPack device type {tensor.device_kind}")
    dtype = _TYPE_NAMES.get(tensor.code, f"DLPack type {tensor.code}").format(tensor.bits)
    return Export(
        capsule,
        tensor.data + tensor.byte_offset,
        tuple(tensor.shape[: tensor.rank]) if tensor.rank else (),
        tuple(tensor.strides[: tensor.rank]) if tensor.strides else None,
        dtype if tensor.lanes == 1 else f"{dtype}x{tensor.lanes}",
        tensor.device_id if tensor.device_kind in CUDA_KINDS else None,
        writable,
    )


def _is_mutable(array: Any, tensor: _Tensor, is_old: bool) -> bool:
    """A capsule of the old kind has no read-only flag, so the array itself must tell."""
    if tensor.device_kind in HOST_KINDS and hasattr(array, "__array__"):
        with suppress(TypeError, ValueError, RuntimeError):  # NumPy may lack its dtype
            view = np.asarray(array)
            if view.ctypes.data == tensor.data + tensor.byte_offset:
                return bool(view.flags.writeable)
    if hasattr(array, "__getitem__") or hasattr(array, "__setitem__"):
        return hasattr(array, "__setitem__")
    # A bare wrapper. If it was offered the new kind and declined, it may be passing on one of JAX's.
    return is_old
