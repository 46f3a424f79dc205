"""Launches a foreign kernel on the GPU, through the driver."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import prod
from typing import Any

from tileexplore.foreign.memory import Memory, Pointer, Region
from tileexplore.foreign.program import Descriptor, Dispatch, Scratch
from tileexplore.hardware.nvidia import chips
from tileexplore.runtime.arguments.packing import ALIGNMENT
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.cuda.launch import map_encoder


def run(device: driver.Device, dispatch: Dispatch, memory: Memory) -> None:
    """Tensors on the host are copied over and back. On those of the GPU it returns without waiting."""
    if memory.device is None:
        copies = memory.read()
        with staged(device, memory.regions, copies) as addresses, launcher(device, dispatch, addresses) as go:
            go(0)
            download(device, addresses, copies)
        return memory.write(copies)
    stream, *others = memory.streams
    is_ordered = stream is not None and not others  # one stream orders all the work on these tensors
    with launcher(device, dispatch, [region.address or 0 for region in memory.regions]) as go:
        if not is_ordered:
            device.synchronize()
        go(stream or 0)
        if not is_ordered:
            device.synchronize()


@contextmanager
def staged(device: driver.Device, regions: Sequence[Region], copies: Sequence[Any]) -> Iterator[list[int]]:
    """The address of each copy on the GPU."""
    with ExitStack() as stack:
        addresses = [
            stack.enter_context(device.memory(each.size + ALIGNMENT)) + each.alignment for each in regions
        ]
        upload(device, addresses, copies)
        yield addresses


def upload(device: driver.Device, addresses: Sequence[int], copies: Sequence[Any]) -> None:
    for address, copy in zip(addresses, copies, strict=True):
        device.upload(address, copy.ctypes.data, copy.size)


def download(device: driver.Device, addresses: Sequence[int], copies: Sequence[Any]) -> None:
    device.synchronize()
    for address, copy in zip(addresses, copies, strict=True):
        device.download(copy.ctypes.data, address, copy.size)


@contextmanager
def launcher(
    device: driver.Device, dispatch: Dispatch, addresses: Sequence[int]
) -> Iterator[Callable[[int], None]]:
    """A function that launches on a stream. `addresses` are those of the regions."""
    # For another chip than the GPU's own, the driver assembles the PTX.
    is_own = dispatch.binary.cubin and chips.version(dispatch.target) == device.version
    image = dispatch.binary.cubin if is_own else dispatch.binary.ptx.encode() + b"\0"
    function = device.load(image, dispatch.symbol, dispatch.shared_bytes)

    def address(pointer: Pointer) -> int:
        return 0 if pointer.region is None else addresses[pointer.region] + pointer.offset

    def packed(value: Pointer | Descriptor | Scratch | bytes) -> bytes:
        if isinstance(value, Descriptor):
            return map_encoder(device, value.fields)(address(value.pointer))
        if isinstance(value, Scratch):
            start = stack.enter_context(device.memory(value.size))
            stack.callback(device.synchronize)
            return struct.pack("<Q", start)
        return struct.pack("<Q", address(value)) if isinstance(value, Pointer) else value

    with ExitStack() as stack:
        buffers = [ctypes.create_string_buffer(packed(value)) for value in dispatch.parameters]
        pointers = (ctypes.c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
        config, copies = _config(dispatch), []
        for symbol, pointer in dispatch.variables.items():
            with device.current():
                own = driver.call(
                    "cuModuleGetGlobal", driver.call("cuFuncGetModule", function), symbol.encode()
                )
            copies.append((own, address(pointer), prod(pointer.shape) * pointer.dtype.itemsize))

        def launch(stream: int) -> None:
            config.hStream = stream
            with device.current():
                for own, given, size in copies:
                    driver.call("cuMemcpyDtoDAsync", own, given, size, stream)
                driver.call("cuLaunchKernelEx", config, function, ctypes.addressof(pointers), 0)
                for own, given, size in copies:
                    driver.call("cuMemcpyDtoDAsync", given, own, size, stream)

        yield launch


def _config(dispatch: Dispatch) -> Any:
    cuda, attributes = driver.bindings(), []
    config = cuda.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = dispatch.grid
    config.blockDimX, config.blockDimY, config.blockDimZ = dispatch.block
    config.sharedMemBytes = dispatch.shared_bytes
    if dispatch.cluster > 1:
        attributes.append(attribute := cuda.CUlaunchAttribute())
        attribute.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        extents = attribute.value.clusterDim
        extents.x, extents.y, extents.z = dispatch.cluster, 1, 1
    if dispatch.is_cooperative:
        attributes.append(attribute := cuda.CUlaunchAttribute())
        attribute.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
        attribute.value.cooperative = 1
    if attributes:
        config.attrs, config.numAttrs = attributes, len(attributes)
    return config
