"""One description for every kind of array: where it lies, and how. Nothing here copies data.

The errors of this file are sentences without a subject: the caller puts the parameter's name first.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np

from tileexplore import dtypes
from tileexplore.dtypes import DType
from tileexplore.errors import ArgumentError
from tileexplore.ir.host import Placement
from tileexplore.runtime.arguments import dlpack
from tileexplore.runtime.arguments.meshes import OnMesh, Part
from tileexplore.runtime.arguments.spec import Spec
from tileexplore.runtime.cuda import driver

_DTYPES = {key: dtype for dtype in dtypes.ALL for key in (dtype.name, f"torch.{dtype.name}")}
_IMMUTABLE_LIBRARIES = ("jax", "jaxlib", "tensorflow", "pyarrow")  # whatever their exports say


@dataclass(frozen=True, slots=True)
class Tensor:
    address: int  # of the element at index 0
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements; 0 along an extent of 1
    dtype: DType
    owner: Any = None  # keeps the memory alive
    device: int | None = None  # a GPU's ordinal; None on the host
    stream: int | None = None  # that orders work on it, where that is known
    writable: bool = True
    has_data: bool = True
    descriptor: Any = None  # through which the kernel sees this flat buffer
    part: Part | None = None  # if it lies on a mesh

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    @property
    def span(self) -> tuple[int, int]:
        """The address of its lowest byte, and of the one after its highest."""
        if self.is_empty:
            return self.address, self.address
        size, below, above = self.dtype.itemsize, 0, 0
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                below += (extent - 1) * stride
            else:
                above += (extent - 1) * stride
        return self.address + below * size, self.address + (above + 1) * size

    @property
    def placement(self) -> Placement:
        return Placement(self.address, self.shape, self.strides, self.part.peers if self.part else 0)

    def as_array(self) -> np.ndarray[Any, Any]:
        """A NumPy view of a tensor on the host."""
        assert self.device is None and self.has_data
        if self.is_empty:
            return np.empty(self.shape, self.dtype.dtype)
        interface = {
            "version": 3,
            "data": (self.address, not self.writable),
            "shape": self.shape,
            "strides": tuple(stride * self.dtype.itemsize for stride in self.strides),
            "typestr": f"<u{self.dtype.itemsize}",
        }
        holder = SimpleNamespace(__array_interface__=interface, owner=self.owner)
        return np.asarray(holder).view(self.dtype.dtype)


def as_arrays(values: Sequence[Any]) -> list[Any]:
    """A call's values on the host, with a NumPy view in place of each tensor."""
    return [value.as_array() if isinstance(value, Tensor) else value for value in values]


def describe(value: Any) -> Tensor | None:
    """None for a value that is not a tensor of any kind."""
    if isinstance(value, np.ndarray):
        return _from_numpy(value)
    if isinstance(
        value, getattr(sys.modules.get("torch"), "Tensor", ())
    ):  # another thread may be importing it
        return _from_torch(value)
    if isinstance(value, Spec):
        return _tensor(0, value.extents, value.strides, value.dtype, has_data=False, part=value.part)
    if isinstance(value, OnMesh):
        local = describe(value.local)
        return local and replace(local, part=value._part)
    if hasattr(value, "get_tensor_descriptor") and hasattr(value, "get_buffer_view"):
        return _from_view(value)
    interface = getattr(value, "__cuda_array_interface__", None)
    # That interface has no names for bfloat16 and fp8.
    if interface and not ("V" in interface["typestr"] and hasattr(value, "__dlpack__")):
        tensor = _from_cuda_interface(value, interface)
    elif hasattr(value, "__dlpack__"):
        capsule, address, shape, strides, dtype, device, writable = dlpack.export(value)
        tensor = _tensor(address, shape, strides, dtype, owner=capsule, device=device, writable=writable)
    else:
        return None
    libraries = {str(kind.__module__).partition(".")[0] for kind in type(value).__mro__}
    is_read_only = (interface and interface["data"][1]) or not libraries.isdisjoint(_IMMUTABLE_LIBRARIES)
    return replace(tensor, writable=False) if is_read_only else tensor


def torch_stream_finder() -> Callable[[int], int]:
    """A function from a GPU's ordinal to torch's current stream on it."""
    torch = sys.modules["torch"]
    # The private one makes no Stream object, and is several microseconds faster.
    quick = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return quick or (lambda device: torch.cuda.current_stream(device).cuda_stream)


def _from_numpy(array: np.ndarray[Any, Any]) -> Tensor:
    if type(array).__name__ == "MaskedArray":
        raise ArgumentError("is a masked array, whose mask a kernel cannot see: pass its .filled() or .data")
    strides = _in_elements(array.shape, array.strides, array.dtype)
    address = array.__array_interface__["data"][0]
    return _tensor(
        address, array.shape, strides, array.dtype.name, owner=array, writable=array.flags.writeable
    )


def _from_torch(tensor: Any) -> Tensor:
    if tensor.layout is not sys.modules["torch"].strided or tensor.is_nested:
        raise ArgumentError(f"must be dense, got a {'nested' if tensor.is_nested else tensor.layout} tensor")
    if tensor.is_neg():
        raise ArgumentError("is a negated view, whose memory holds the other sign: pass its .resolve_neg()")
    shape, strides, dtype = tuple(tensor.shape), tensor.stride(), str(tensor.dtype)
    if not (tensor.is_cuda or tensor.is_cpu or tensor.is_meta):
        raise ArgumentError(f"must be on the CPU or a CUDA GPU, got {tensor.device}")
    address = _torch_address(tensor)
    if not address and tensor.numel():  # meta tensors, and those that only wrap others
        return _tensor(0, shape, strides, dtype, has_data=False)
    device = tensor.get_device() if tensor.is_cuda else None
    stream = None if device is None else torch_stream_finder()(device)
    return _tensor(address, shape, strides, dtype, owner=tensor, device=device, stream=stream)


def _torch_address(tensor: Any) -> int:
    try:
        address = 0 if tensor.is_meta else tensor.data_ptr()
    except RuntimeError:
        return 0
    # Where there is no memory, a view's address is its offset alone.
    return 0 if address == tensor.storage_offset() * tensor.element_size() else address


def _from_view(view: Any) -> Tensor:
    buffer = view.get_buffer_view()
    flat = describe(buffer.data[: buffer.buffer_size])
    if flat is None:
        raise ArgumentError(f"must be a view of an array, got one of a {type(buffer.data).__name__}")
    return replace(flat, descriptor=view.get_tensor_descriptor())


def _from_cuda_interface(array: Any, interface: dict[str, Any]) -> Tensor:
    if interface.get("mask") is not None:
        raise ArgumentError("is a masked array, whose mask a kernel cannot see")
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    address = interface["data"][0]
    strides = _in_elements(shape, interface.get("strides"), dtype)
    return _tensor(
        address,
        shape,
        strides,
        dtype.name,
        owner=array,
        device=driver.ordinal_of(address),
        stream=interface.get("stream"),
    )


def _in_elements(shape: Sequence[int], strides: Sequence[int] | None, dtype: np.dtype[Any]) -> Any:
    size = _known(dtype.name).itemsize
    if not dtype.isnative:
        raise ArgumentError(
            f"must be in native byte order, got {dtype.str}: pass its .astype('{dtype.name}')"
        )
    if strides is None:
        return None
    if 0 not in shape and any(
        stride % size for extent, stride in zip(shape, strides, strict=True) if extent > 1
    ):
        raise ArgumentError(
            f"needs strides of whole {size}-byte elements, got {tuple(strides)} bytes: pass a copy"
        )
    return [stride // size for stride in strides]


def _known(name: str) -> DType:
    if name not in _DTYPES:
        raise ArgumentError(f"must have one of the dtypes {', '.join(map(str, dtypes.ALL))}, got {name}")
    return _DTYPES[name]


def _tensor(
    address: int, shape: tuple[int, ...], strides: Sequence[int] | None, dtype: DType | str, **rest: Any
) -> Tensor:
    dtype = dtype if isinstance(dtype, DType) else _known(dtype)
    if 0 in shape:  # libraries give empty arrays arbitrary addresses and strides
        address, strides = 0, None
    if strides is None:
        strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    if address % dtype.itemsize:
        raise ArgumentError(
            f"must start at a multiple of its {dtype.itemsize}-byte elements, "
            f"got an address {address % dtype.itemsize} past one: pass a copy"
        )
    if 1 in shape:
        strides = [stride if extent != 1 else 0 for extent, stride in zip(shape, strides, strict=True)]
    return Tensor(address, shape, tuple(strides), dtype, **rest)
