"""The few calls that we make to the CUDA driver. Importing this file needs neither it nor a GPU."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tileexplore.errors import DeviceError
from tileexplore.hardware.targets import TARGETS, Target

_FAULTS = ("ILLEGAL", "MISALIGNED", "LAUNCH_FAILED", "LAUNCH_TIMEOUT", "HARDWARE_STACK", "ASSERT")


@functools.cache
def bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        raise DeviceError('cuda-bindings is missing: pip install "cuda-bindings>=13,<14"') from None
    return driver


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if hasattr(ctypes, "WinDLL") else "libcuda.so.1")


def failure(name: str, status: Any) -> DeviceError:
    message = f"{name} failed with {status.name}"
    if any(fault in status.name for fault in _FAULTS):
        message += (
            ". A kernel has faulted, maybe an earlier one, and this process cannot use the GPU again: "
            'restart it, and run the kernel with backend="sim" to find the line'
        )
    return DeviceError(message)


def call(name: str, *args: Any) -> Any:
    """Calls a driver function, and gives its one result, if it has any."""
    status, *results = getattr(bindings(), name)(*args)
    if status:
        raise failure(name, status)
    return results[0] if results else None


@functools.cache
def why_unavailable() -> str | None:
    """None if kernels can run on a GPU here."""
    try:
        library()  # much faster than importing the bindings, on a machine that has no use for them
    except OSError:
        return "no NVIDIA driver is installed"
    try:
        call("cuInit", 0)
        if (version := call("cuDriverGetVersion")) < 13000:
            return f"the driver is for CUDA {version // 1000}.{version % 1000 // 10}, and 13.0 is the least"
        Device(0)
    except (DeviceError, RuntimeError) as error:
        return str(error)
    return None


def require_gpu() -> None:
    if reason := why_unavailable():
        raise DeviceError(f'this needs a GPU, but {reason}. backend="sim" runs a kernel on the CPU')


@functools.cache
def device(ordinal: int) -> Device:
    require_gpu()
    return Device(ordinal)


def default_device() -> Device:
    """The GPU of this thread's context, which is torch's current one, or else the first."""
    require_gpu()
    return device(int(call("cuCtxGetDevice")) if int(call("cuCtxGetCurrent")) else 0)


def ordinal_of(address: int) -> int:
    """The GPU that holds this address. Empty arrays have none, and count as on the default one."""
    require_gpu()
    if not address:
        return default_device().ordinal
    attribute = bindings().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(call("cuPointerGetAttribute", attribute, address))


class Device:
    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.handle = call("cuDeviceGet", ordinal)
        self.name = call("cuDeviceGetName", 256, self.handle).partition(b"\0")[0].decode().strip()
        self.version = 10 * self._get("COMPUTE_CAPABILITY_MAJOR") + self._get("COMPUTE_CAPABILITY_MINOR")
        self.sm_count = self._get("MULTIPROCESSOR_COUNT")
        self.shared_bytes_per_block = self._get("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        older = [target for target in TARGETS.values() if target.version <= self.version]
        if not older:
            raise DeviceError(f"the {self.name} is sm_{self.version}, and sm_80 is the oldest target")
        self.target = max(older, key=lambda target: target.version)
        # What NVRTC compiles for, whichever target the passes had.
        self.architecture = replace(self.target, name=f"sm_{self.version}")

    def _get(self, name: str) -> int:
        attribute = getattr(bindings().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call("cuDeviceGetAttribute", attribute, self.handle))

    def runs(self, target: Target) -> bool:
        return target.version == self.version if target.uses_wgmma else target.version <= self.version

    @functools.cached_property
    def context(self) -> Any:
        """The primary context, which torch and other libraries use too."""
        return call("cuDevicePrimaryCtxRetain", self.handle)

    @contextmanager
    def current(self) -> Iterator[None]:
        call("cuCtxPushCurrent", self.context)
        try:
            yield
        finally:
            bindings().cuCtxPopCurrent()

    def synchronize(self) -> None:
        with self.current():
            call("cuCtxSynchronize")

    @contextmanager
    def memory(self, size: int) -> Iterator[int]:
        """The address of `size` new bytes: a multiple of 256."""
        with self.current():
            pointer = call("cuMemAlloc", size)
            try:
                yield int(pointer)
            finally:
                bindings().cuMemFree(pointer)  # unchecked: after a fault it would only hide the first error

    def upload(self, address: int, host_address: int, size: int) -> None:
        with self.current():
            call("cuMemcpyHtoD", address, host_address, size)

    def download(self, host_address: int, address: int, size: int) -> None:
        with self.current():
            call("cuMemcpyDtoH", host_address, address, size)

    @functools.cache  # noqa: B019
    def load(self, cubin: bytes, symbol: str, shared_bytes: int) -> Any:
        """A function's handle. Code is never unloaded, since a CUDA graph may still hold it."""
        limit = bindings().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        with self.current():
            function = call("cuModuleGetFunction", call("cuModuleLoadData", cubin), symbol.encode())
            call("cuFuncSetAttribute", function, limit, shared_bytes)
        return function

    def blocks_per_sm(self, function: Any, threads: int, shared_bytes: int) -> int:
        with self.current():
            return int(call("cuOccupancyMaxActiveBlocksPerMultiprocessor", function, threads, shared_bytes))

    def resident_clusters(self, function: Any, size: int, threads: int, shared_bytes: int) -> int:
        """A cluster lies within one group of SMs, so some SMs may be left over."""
        config, attribute = bindings().CUlaunchConfig(), bindings().CUlaunchAttribute()
        attribute.id = bindings().CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        sides = attribute.value.clusterDim
        sides.x, sides.y, sides.z = size, 1, 1
        config.gridDimX, config.gridDimY, config.gridDimZ = size, 1, 1
        config.blockDimX, config.blockDimY, config.blockDimZ = threads, 1, 1
        config.sharedMemBytes, config.attrs, config.numAttrs = shared_bytes, [attribute], 1
        with self.current():
            return int(call("cuOccupancyMaxActiveClusters", function, config))
