"""A Thread IR module on a GPU. It knows nothing of kernels, so it runs hand-built modules too:

Program(module).run([x, y, 3])  # NumPy arrays, torch tensors or scalars, in place
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from tileexplore.codegen.cuda.nvrtc import Binary
from tileexplore.codegen.cuda.printer import to_cuda
from tileexplore.codegen.generators import Generated
from tileexplore.errors import CompileError, DeviceError
from tileexplore.ir.core import Op
from tileexplore.ir.host import Collective, host_function
from tileexplore.runtime.arguments.tensors import Tensor, describe
from tileexplore.runtime.cache import cached_binary
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.cuda.host import Launches, compile_host
from tileexplore.runtime.cuda.launch import Entry, map_encoder
from tileexplore.runtime.cuda.limits import register_handover_problem
from tileexplore.runtime.cuda.staging import on_device

_FIRST_WITH_TILES = (13, 0)


class Program:
    def __init__(
        self,
        module: Op,
        device: driver.Device | None = None,
        source: Generated | None = None,
        binary: Binary | None = None,
    ) -> None:
        self.module = module
        self.device = device or driver.default_device()
        self.source = source or to_cuda(module)
        self.binary = binary or cached_binary(self.source, self.device.architecture)
        self._entries: dict[str, Entry] = {}
        self.resident_blocks: dict[Op, int] = {}
        for function in module.region.ops:
            if function.name == "thread.func":
                self._load(function)
        resident = {function.attrs["name"]: count for function, count in self.resident_blocks.items()}
        self._bind = compile_host(
            module, self._entries, resident, functools.partial(map_encoder, self.device)
        )

    def _load(self, function: Op) -> None:
        device, symbol = self.device, self.source.entry_names[function.attrs["name"]]
        threads, shared_bytes = function.attrs["threads"], function.attrs["shared_bytes"]
        if threads == 1:  # a tile block, whose threads and shared memory the driver reads from the cubin
            if driver.version() < _FIRST_WITH_TILES:
                raise DeviceError(
                    'codegen="tileir" needs a driver for CUDA 13 (580 or later): use codegen="cuda"'
                )
            self._entries[function.attrs["name"]] = Entry(
                device, function, device.load(self.binary.cubin, symbol, 0)
            )
            return
        registers = self.binary.reports[symbol].registers
        if problem := register_handover_problem(function, registers):
            raise CompileError(problem, function.loc)
        if shared_bytes > device.shared_bytes_per_block:
            raise DeviceError(
                f"a block needs {shared_bytes} bytes of shared memory, but the {device.name} has "
                f"{device.shared_bytes_per_block}: compile for {device.target.name}"
            )
        handle = device.load(self.binary.cubin, symbol, shared_bytes)
        self._entries[function.attrs["name"]] = Entry(device, function, handle)
        self.resident_blocks[function] = (
            device.resident_clusters(handle, size, threads, shared_bytes) * size
            if (size := function.attrs.get("cluster"))
            else device.blocks_per_sm(handle, threads, shared_bytes) * device.sm_count
        )
        if not self.resident_blocks[function]:
            raise DeviceError(
                f"the {device.name} cannot hold a block of {threads} threads with {registers} registers "
                f"each and {shared_bytes} bytes of shared memory"
            )

    def plan(self, values: Sequence[Any]) -> Plan:
        """`values` are scalars, and Tensors on this device."""
        placements = [value.placement if isinstance(value, Tensor) else None for value in values]
        params = host_function(self.module).region.params
        numbers = [
            value.address if isinstance(value, Tensor) else np.asarray(value, param.dtype.dtype).item()
            for param, value in zip(params, values, strict=True)
        ]
        return Plan(self.device, self._bind(*placements), numbers)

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


class Plan(NamedTuple):
    """`launches` is good for any tensors of these shapes and strides. `numbers` are one call's."""

    device: driver.Device
    launches: Launches
    numbers: Sequence[Any]

    def launch(self, stream: int) -> None:
        """Returns without waiting for the GPU."""
        for entry, blocks, arguments in self.launches(*self.numbers):
            entry.launch(stream, blocks, arguments)

    def launch_on_mesh(self, stream: int, collective: Callable[[Collective], None]) -> None:
        """`collective` must order its work on the same stream."""
        for step, blocks, arguments in self.launches(*self.numbers):
            if isinstance(step, Collective):
                collective(step)
            else:
                step.launch(stream, blocks, arguments)
