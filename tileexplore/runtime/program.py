"""A Thread IR module on a GPU. It knows nothing of kernels, so it runs hand-built modules too:

Program(module).run([x, y, 3])  # NumPy arrays, torch tensors or scalars, in place
"""

from __future__ import annotations

import ctypes
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tileexplore.cuda.nvrtc import Binary
from tileexplore.cuda.printer import CudaSource, to_cuda
from tileexplore.errors import CompileError, DeviceError
from tileexplore.ir.core import Op
from tileexplore.ir.host import Launch, TensorMap, launches
from tileexplore.runtime import driver
from tileexplore.runtime.cache import cached_binary
from tileexplore.runtime.limits import register_handover_problem
from tileexplore.runtime.staging import on_device
from tileexplore.runtime.tensors import Tensor, describe


class Program:
    def __init__(
        self,
        module: Op,
        device: driver.Device | None = None,
        source: CudaSource | None = None,
        binary: Binary | None = None,
    ) -> None:
        self.module = module
        self.device = device or driver.default_device()
        self.source = source or to_cuda(module)
        self.binary = binary or cached_binary(self.source, self.device.architecture)
        self._handles: dict[Op, Any] = {}
        self.resident_blocks: dict[Op, int] = {}
        for function in module.region.ops:
            if function.name == "thread.func":
                self._load(function)

    def _load(self, function: Op) -> None:
        device, symbol = self.device, self.source.entry_names[function.attrs["name"]]
        threads, shared_bytes = function.attrs["threads"], function.attrs["shared_bytes"]
        registers = self.binary.reports[symbol].registers
        if problem := register_handover_problem(function, registers):
            raise CompileError(problem, function.loc)
        if shared_bytes > device.shared_bytes_per_block:
            raise DeviceError(
                f"a block needs {shared_bytes} bytes of shared memory, but the {device.name} has "
                f"{device.shared_bytes_per_block}: compile for {device.target.name}"
            )
        handle = self._handles[function] = device.load(self.binary.cubin, symbol, shared_bytes)
        self.resident_blocks[function] = device.blocks_per_sm(handle, threads, shared_bytes) * device.sm_count
        if not self.resident_blocks[function]:
            raise DeviceError(
                f"the {device.name} cannot hold a block of {threads} threads with {registers} registers "
                f"each and {shared_bytes} bytes of shared memory"
            )

    def plan(self, values: Sequence[Any]) -> Plan:
        """`values` are scalars, and Tensors on this device."""
        placed = [value.placement if isinstance(value, Tensor) else value for value in values]
        found = launches(self.module, placed, self.resident_blocks.__getitem__)
        return Plan(self.device, [(launch, self._handles[launch.function]) for launch in found])

    def run(self, arguments: Sequence[Any], written: Collection[int] | None = None) -> Plan | None:
        """Runs on arrays or Tensors, and scalars. Gives the plan, if it is good for another launch.

        Host arrays are copied over, and those at the `written` positions (by default, all that can be
        written) are copied back.
        """
        values = [value if isinstance(value, Tensor) else describe(value) or value for value in arguments]
        tensors = {position: value for position, value in enumerate(values) if isinstance(value, Tensor)}
        if all(tensor.device is None for tensor in tensors.values()):
            written = [p for p in tensors if tensors[p].writable] if written is None else written
            with on_device(self.device, values, written) as copies:
                self.plan(copies).launch(0)
                self.device.synchronize()
            return None
        plan = self.plan(values)
        stream, *others = {tensor.stream for tensor in tensors.values()}
        if stream is not None and not others:
            plan.launch(stream)
        else:  # no one stream orders all the work on these tensors
            self.device.synchronize()
            plan.launch(0)
            self.device.synchronize()
        return plan


class Plan:
    """Launches with their parameters packed, so that a repeat costs little more than the driver's call."""

    def __init__(self, device: driver.Device, steps: Sequence[tuple[Launch, Any]]) -> None:
        self.device = device
        self._context = int(device.context)
        self._current_context = driver.bindings().cuCtxGetCurrent
        self._launch_kernel = driver.bindings().cuLaunchKernel
        self._buffers: list[Any] = []  # that the pointers point into
        self._steps = [
            (
                handle,
                launch.blocks,
                launch.function.attrs["threads"],
                launch.function.attrs["shared_bytes"],
                self._pack(launch.arguments),
            )
            for launch, handle in steps
        ]

    def _pack(self, arguments: Sequence[Any]) -> int:
        """The address of an array that points at each argument's bytes."""
        data = [
            self.device.encode(argument)
            if isinstance(argument, TensorMap)
            else np.asarray(argument).tobytes()
            for argument in arguments
        ]
        buffers = [ctypes.create_string_buffer(item, len(item)) for item in data]
        pointers = (ctypes.c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
        self._buffers += [*buffers, pointers]
        return ctypes.addressof(pointers) if buffers else 0

    def launch(self, stream: int) -> None:
        """Returns without waiting for the GPU."""
        status, context = self._current_context()
        if status or int(context) != self._context:
            with self.device.current():
                self._enqueue(stream)
        else:
            self._enqueue(stream)

    def _enqueue(self, stream: int) -> None:
        for handle, blocks, threads, shared, parameters in self._steps:
            (status,) = self._launch_kernel(
                handle, blocks, 1, 1, threads, 1, 1, shared, stream, parameters, 0
            )
            if status:
                raise driver.failure("cuLaunchKernel", status)
