"""The few calls that we make to the CUDA driver. Importing this file needs neither it nor a GPU.

Finding a GPU and reading its limits leave CUDA uninitialised, so that forked children can still use it.
Only `start` initialises it, which a device does when it first needs its context.
"""

from __future__ import annotations

import ctypes
import functools
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tileexplore.codegen.cuda import nvrtc
from tileexplore.errors import DeviceError
from tileexplore.hardware.gpus import named_in
from tileexplore.hardware.nvidia import chips
from tileexplore.hardware.target import Target
from tileexplore.runtime.cuda import survey
from tileexplore.runtime.process.spawn import child_environment

_FAULTS = ("ILLEGAL", "MISALIGNED", "LAUNCH_FAILED", "LAUNCH_TIMEOUT", "HARDWARE_STACK", "ASSERT")
_OLDEST_CUDA, _OLDEST_GPU = 12, min(map(chips.version, chips.TARGETS))
_FORKED = (
    "this process was forked after its parent initialised CUDA, which does not survive a fork "
    '(start it with "spawn", as in DataLoader(..., multiprocessing_context="spawn"))'
)
_NO_DRIVER = "no NVIDIA driver is installed"
_OLD_DRIVER = f"the driver is older than CUDA {_OLDEST_CUDA} (version 525): update it"
_VISIBILITY = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")  # read by cuInit, so free to change until then
_SURVEY_SECONDS = 120
MAX_PITCH = 2**31 - 1
Rows = tuple[int, int]  # the first row's address, and the bytes from one row to the next


@functools.cache
def bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        raise DeviceError("cuda-bindings is missing: pip install cuda-bindings") from None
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
    elif "OUT_OF_MEMORY" in status.name:
        message = (
            f"the GPU is out of memory ({message}): use smaller tensors, or free some. "
            "torch.cuda.empty_cache() gives back what torch holds in reserve"
        )
    elif "NOT_INITIALIZED" in status.name:
        message = f"the GPU cannot be used: {_FORKED}"
    return DeviceError(message)


def call(name: str, *args: Any) -> Any:
    """Calls a driver function, and gives its one result, if it has any."""
    status, *results = getattr(bindings(), name)(*args)
    if status:
        raise failure(name, status)
    return results[0] if results else None


def elapsed_milliseconds(start: Any, stop: Any) -> float:
    """Between two events. cuda-bindings calls a version of this that drivers before CUDA 12.8 lack."""
    found, events = ctypes.c_float(), (ctypes.c_void_p(int(event)) for event in (start, stop))
    if status := library().cuEventElapsedTime(ctypes.byref(found), *events):
        raise failure("cuEventElapsedTime", bindings().CUresult(status))
    return found.value


@functools.cache
def _why_no_driver() -> str | None:
    try:
        library()  # much faster than importing the bindings, on a machine that has no use for them
    except OSError:
        return _NO_DRIVER
    try:
        call("cuDriverGetVersion")
    except DeviceError as error:
        return error.message
    except RuntimeError:  # the bindings find their functions through one that older drivers lack
        return _OLD_DRIVER
    return None


def version() -> tuple[int, int]:
    """The newest CUDA that the driver supports."""
    number = call("cuDriverGetVersion")
    return number // 1000, number % 1000 // 10


def start() -> str | None:
    """Initialises CUDA in this process, or says why that cannot be done. A fork can change the answer."""
    if reason := _why_no_driver():
        return reason
    (status,) = bindings().cuInit(0)
    if status and "NOT_INITIALIZED" in status.name:
        return _FORKED
    return failure("cuInit", status).message if status else None


def _is_started() -> bool:
    return not bindings().cuDeviceGetCount()[0]


def _devices() -> list[Device] | str:
    """By ordinal, or why there are none."""
    if reason := _why_no_driver():
        return reason
    if _survey_here.cache_info().currsize or _is_started():
        return _survey_here()
    return _survey_elsewhere(*map(os.environ.get, _VISIBILITY))


@functools.cache
def _survey_here() -> list[Device] | str:
    return _as_devices(survey.survey())


@functools.cache
def _survey_elsewhere(*visibility: str | None) -> list[Device] | str:
    command = [sys.executable, "-P", survey.__file__]
    environment = child_environment()
    try:
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SURVEY_SECONDS
        )
        return _as_devices(json.loads(done.stdout.splitlines()[-1]))
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):  # as in a frozen application
        return _survey_here()


def _as_devices(found: list[dict[str, Any]] | str) -> list[Device] | str:
    return found if isinstance(found, str) else [Device(k, **each) for k, each in enumerate(found)]


def why_unavailable() -> str | None:
    """None if kernels can run on the default GPU."""
    found = _devices()
    return found if isinstance(found, str) else default_device().why_unfit


def has_gpu() -> bool:
    """Even one that cannot be used."""
    return _devices() not in (_NO_DRIVER, survey.NO_GPU)


def require_gpu() -> None:
    """For work that is about to run on the GPU."""
    failed = start()
    if reason := why_unavailable() or failed:
        raise needs_gpu(reason)


def needs_gpu(reason: str) -> DeviceError:
    return DeviceError(f'this needs a GPU, but {reason}. backend="sim" runs a kernel on the CPU')


def device(ordinal: int) -> Device:
    """Even one that is too old for our kernels, since its tensors can still be copied."""
    found = _devices()
    if isinstance(found, str):
        raise DeviceError(f"the GPU's memory cannot be reached, since {found}. Pass tensors on the CPU")
    return found[ordinal]


def default_device() -> Device:
    """The GPU of this thread's context, which is torch's current one, or else the first."""
    if isinstance(found := _devices(), str):
        raise needs_gpu(found)
    has_context = _is_started() and int(call("cuCtxGetCurrent"))
    return found[int(call("cuCtxGetDevice")) if has_context else 0]


def ordinal_of(address: int) -> int:
    """The GPU that holds this address. Empty arrays have none, and count as on the default one."""
    device(0)
    if not address:
        return default_device().ordinal
    attribute = bindings().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(call("cuPointerGetAttribute", attribute, address))


class Device:
    def __init__(
        self, ordinal: int, name: str, major: int, minor: int, shared_bytes_per_block: int, **limits: Any
    ) -> None:
        self.ordinal, self.name, self.version = ordinal, name, 10 * major + minor
        self.is_too_old = self.version < _OLDEST_GPU
        self.sm_count: int = limits["sms"]
        self.shared_bytes_per_block = shared_bytes_per_block
        self._limits = {**limits, "shared_bytes_per_sm": shared_bytes_per_block + chips.RESERVED_SHARED_BYTES}

    @functools.cached_property
    def why_unfit(self) -> str | None:
        """None if our kernels can run on it."""
        if self.is_too_old:
            return f"the {self.name} is sm_{self.version}, and kernels need sm_{_OLDEST_GPU} or later"
        if version()[0] < _OLDEST_CUDA:
            return _OLD_DRIVER
        return nvrtc.why_unloadable(self.architecture)

    @functools.cached_property
    def target(self) -> Target:
        """The newest that it runs, with its own limits: GPUs of one architecture differ, as MIG slices do."""
        newest = max(filter(self.runs, chips.TARGETS), key=chips.version)
        gpu = named_in(self.name, newest.name)
        return replace(newest, example=gpu.name if gpu else newest.example, **self._limits)

    @property
    def architecture(self) -> Target:
        """What NVRTC compiles for, whichever target the passes had."""
        return replace(self.target, name=f"sm_{self.version}")

    def runs(self, target: Target) -> bool:
        return chips.runs_on(target, self.version)

    @functools.cached_property
    def handle(self) -> Any:
        if reason := start():
            raise DeviceError(f"the GPU cannot be used: {reason}")
        return call("cuDeviceGet", self.ordinal)

    def has_atomics_on(self, peer: Device) -> bool:
        """Whether its atomics on the peer's memory are atomic. Over NVLink they are; over PCIe, seldom."""
        attribute = bindings().CUdevice_P2PAttribute.CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED
        return bool(call("cuDeviceGetP2PAttribute", attribute, self.handle, peer.handle))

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

    def copy_rows(self, to: Rows, source: Rows, width: int, count: int, is_upload: bool) -> None:
        """Moves `count` rows of `width` bytes. Pitches go from `width` to MAX_PITCH."""
        copy, kinds = bindings().CUDA_MEMCPY2D(), bindings().CUmemorytype
        host, gpu = kinds.CU_MEMORYTYPE_HOST, kinds.CU_MEMORYTYPE_DEVICE
        if is_upload:
            copy.srcMemoryType, copy.dstMemoryType, copy.srcHost, copy.dstDevice = host, gpu, source[0], to[0]
        else:
            copy.srcMemoryType, copy.dstMemoryType, copy.srcDevice, copy.dstHost = gpu, host, source[0], to[0]
        copy.srcPitch, copy.dstPitch, copy.WidthInBytes, copy.Height = source[1], to[1], width, count
        with self.current():
            call("cuMemcpy2DUnaligned", copy)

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
        dims = attribute.value.clusterDim
        dims.x, dims.y, dims.z = size, 1, 1
        config.gridDimX, config.gridDimY, config.gridDimZ = size, 1, 1
        config.blockDimX, config.blockDimY, config.blockDimZ = threads, 1, 1
        config.sharedMemBytes, config.attrs, config.numAttrs = shared_bytes, [attribute], 1
        with self.current():
            return int(call("cuOccupancyMaxActiveClusters", function, config))
