"""One call of a module on one GPU: its arguments in simulated memory, and its launches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tileexplore.errors import ArgumentError
from tileexplore.hardware.occupancy import blocks_per_sm, register_limit
from tileexplore.hardware.target import Target
from tileexplore.hardware.targets import DEFAULT_TARGET, TARGETS
from tileexplore.ir.core import Op
from tileexplore.ir.host import Collective, Launch, TensorMap, host_function, launches
from tileexplore.sim.checked.clocks import History
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.checked.global_memory import Argument, GlobalMemory, Symmetric
from tileexplore.sim.concurrent.causality import Actor
from tileexplore.sim.concurrent.grid import Grid
from tileexplore.sim.concurrent.ledger import Ledger
from tileexplore.sim.concurrent.machine import Gpu, Machine, Task, lateness
from tileexplore.sim.concurrent.memory import ActorMemory
from tileexplore.sim.thread.batches import batch_shape, synchronises
from tileexplore.sim.thread.intrinsics.tma import tensor_map_problem
from tileexplore.sim.thread.scheduler import Starter, run_block
from tileexplore.sim.thread.state import Run, SharedAccess

MAX_CLUSTER = 8  # blocks, on every chip that has clusters
FEW_BLOCKS = 3  # what a persistent kernel is told the GPU holds, so that its loop repeats


@dataclass(frozen=True)
class Options:
    """docs/simulator.md describes them."""

    timing: str | None = None
    lockstep: bool = True
    resident_blocks: int | None = None
    blocks: Iterable[int] | None = None
    find_nan: bool = False
    observe: Callable[[SharedAccess], object] | None = None
    registers: Callable[[Op], int] | None = None
    target: Target | None = None


class Call:
    def __init__(
        self,
        machine: Machine,
        gpu: Gpu,
        module: Op,
        arguments: Sequence[Any],
        options: Options,
        symmetric: Sequence[Symmetric] = (),
    ) -> None:
        self.random, self.gpu, self.module, self.options = machine.random, gpu, module, options
        self.target = options.target or TARGETS.get(str(module.attrs.get("target")), DEFAULT_TARGET)
        self.lateness = lateness("timing", options.timing, machine.seed)
        if (count := options.resident_blocks) is not None and (not isinstance(count, int) or count < 1):
            raise ArgumentError(f"resident_blocks must be a positive integer, got {count!r}")
        self.host = host_function(module)
        values = _arguments(self.host, arguments)
        tensors = [value for value in values if isinstance(value, Argument)]
        self.memory = GlobalMemory(tensors, gpu.rank, symmetric)
        placed = [self.memory.placement(value) if isinstance(value, Argument) else value for value in values]
        for op in (op for op in self.host.walk() if op.name == "host.peers"):
            tensor = op.operand("tensor")
            if not placed[self.host.region.params.index(tensor)].peers:
                problem = "must be a symmetric tensor of a running mesh, got an ordinary array"
                raise ArgumentError(f"{tensor.name or 'the argument'} {problem}", op.loc)
        self._registers: dict[Op, int] = {}  # taken for each function whose blocks must all be resident
        self.planned = self._plan(placed)
        kernels = [item for item in self.planned if isinstance(item, Launch)]
        self.chosen = _chosen_blocks(kernels, options.blocks)
        for launch in kernels:
            _check_launch(self.target, launch)

    def run(
        self,
        perform: Callable[[Task], object],
        collective: Callable[[Collective], object] | None,
        advance: Callable[[int], object] = lambda blocks: None,
    ) -> None:
        """`perform` runs a launch to its end. `advance` is told, now and then, how many blocks have ended."""
        between = [item for item in self.planned if isinstance(item, Collective)]
        if between and collective is None:
            problem = f"{between[0].op.name} needs the other ranks of a running mesh"
            raise ArgumentError(problem, between[0].op.loc)
        saved = [(each.array, each.array.copy()) for each in self.memory.outputs()] if between else []
        chosen = iter(self.chosen)
        self.gpu.calls += 1
        try:
            for item in self.planned:
                if isinstance(item, Launch):
                    perform(self._launch(item, next(chosen), advance))
                elif collective is not None:
                    self.memory.copy_back()
                    collective(item)
                    self.memory.copy_in()
        except BaseException:
            for array, original in saved:
                array[...] = original
            raise
        self.memory.copy_back()

    def _plan(self, placed: Sequence[Any]) -> list[Launch | Collective]:
        """Counting registers takes ptxas, so it is put off until a grid would not fit with the most."""

        def plan(registers: Callable[[Op], int]) -> list[Launch | Collective]:
            return launches(self.module, placed, partial(self._told_resident, registers))

        if self.options.registers is None:
            return plan(lambda function: 0)
        try:
            return plan(lambda function: register_limit(self.target, function.attrs["threads"]))
        except ArgumentError:
            if not self._registers:
                raise
        return plan(self.options.registers)

    def _told_resident(self, registers: Callable[[Op], int], function: Op) -> int:
        if not function.attrs.get("together"):
            return (self.options.resident_blocks or FEW_BLOCKS) * _cluster_size(function)
        self._registers[function] = registers(function)
        return self._capacity(function) * _cluster_size(function)

    def _capacity(self, function: Op) -> int:
        """In clusters."""
        if self.options.resident_blocks:
            return self.options.resident_blocks
        target, attrs = self.target, function.attrs
        each = blocks_per_sm(
            target, self._registers.get(function, 0), attrs["threads"], attrs["shared_bytes"]
        )
        return target.sms * max(each, 1) // _cluster_size(function)

    def _launch(self, launch: Launch, ids: Sequence[int], advance: Callable[[int], object]) -> Task:
        function, options, gpu, memory = launch.function, self.options, self.gpu, self.memory
        history = History(function.attrs["threads"], self.target.lanes, gpu.label)
        depth = 1 + max(op.attrs.get("pending", 0) for op in function.walk())
        watching = options.find_nan, options.observe
        run = Run(function, self.target, launch.blocks, memory, history, depth, self._late, *watching)
        shape = batch_shape(function, options.lockstep)
        starter = Starter(run, shape, launch.arguments)
        groups = [ids[start : start + shape.blocks] for start in range(0, len(ids), shape.blocks)]
        context = f"in call {gpu.calls}, of `{self.host.attrs['name']}`" if gpu.label is not None else ""
        is_concurrent = synchronises(function)
        memory.begin_launch(Ledger if is_concurrent else None)
        if is_concurrent:
            run.used = {arg for op in function.walk() for arg in op.args}
            capacity = self._capacity(function)
            yield from Grid(gpu, run, memory, starter, groups, capacity, self.random, context).steps(advance)
            return
        if memory.is_symmetric:
            run.memory = ActorMemory(memory, Actor(gpu, history, context))
        for group in groups:
            block, tasks = starter.start(run, group)
            for _ in run_block(block, tasks, self.random):
                advance(0)
            block.release()
            advance(len(group))
        gpu.end_launch(gpu.horizon)

    def _late(self) -> bool:
        return self.random.random() < self.lateness


def _arguments(host: Op, arguments: Sequence[Any]) -> list[Any]:
    """The arguments, with each array made an Argument."""
    params = host.region.params
    if len(arguments) != len(params):
        raise ArgumentError(f"the kernel takes {len(params)} arguments, got {len(arguments)}")
    privileges = host.attrs.get("privileges") or ("readwrite",) * len(params)
    values = list(arguments)
    for position, (param, array) in enumerate(zip(params, arguments, strict=True)):
        if param.is_scalar:
            continue
        name, expected = param.name or f"argument {position}", (param.dtype.dtype, param.tensor.rank)
        is_array = isinstance(array, np.ndarray)
        if not is_array or (array.dtype, array.ndim) != expected:
            got = f"{array.dtype} with {array.ndim}" if is_array else type(array).__name__
            raise ArgumentError(
                f"{name} must be a NumPy array of {param.dtype} with {expected[1]} axes, got {got}"
            )
        if any(
            stride % array.itemsize
            for extent, stride in zip(array.shape, array.strides, strict=True)
            if extent > 1
        ):
            raise ArgumentError(f"{name} needs strides of whole elements, got {array.strides} bytes")
        values[position] = Argument(
            name, array, array.flags.writeable and privileges[position] not in ("none", "read")
        )
    return values


def _chosen_blocks(planned: Sequence[Launch], blocks: Iterable[int] | None) -> list[Sequence[int]]:
    if blocks is None:
        return [range(launch.blocks) for launch in planned]
    most = max((launch.blocks for launch in planned), default=0)
    ids = list(blocks) if isinstance(blocks, Iterable) else None
    if ids is None or not all(isinstance(each, int | np.integer) and 0 <= each < most for each in ids):
        raise ArgumentError(
            f"blocks must list integers under {most}, the number of blocks, got {ids or blocks!r}"
        )
    return [_whole_clusters(ids, launch) for launch in planned]


def _cluster_size(function: Op) -> int:
    return function.attrs.get("cluster") or 1


def _whole_clusters(ids: Sequence[int], launch: Launch) -> list[int]:
    size = _cluster_size(launch.function)
    clusters = dict.fromkeys(each // size for each in ids if each < launch.blocks)
    return [cluster * size + rank for cluster in clusters for rank in range(size)]


def _check_launch(target: Target, launch: Launch) -> None:
    function = launch.function
    threads, size = function.attrs["threads"], function.attrs["shared_bytes"]
    if threads % target.lanes or not 0 < threads <= target.max_threads_per_block:
        message = f"a block needs whole warps, up to {target.max_threads_per_block} threads, got {threads}"
        raise Fault(message, "launch", loc=function.loc)
    if size > target.shared_bytes_per_block:
        message = (
            f"a block on {target.name} has up to {target.shared_bytes_per_block} shared bytes, got {size}"
        )
        raise Fault(message, "launch", loc=function.loc)
    if (cluster := _cluster_size(function)) > MAX_CLUSTER or launch.blocks % cluster:
        message = (
            f"a launch needs whole clusters of up to {MAX_CLUSTER} blocks, "
            f"got {launch.blocks} blocks in clusters of {cluster}"
        )
        raise Fault(message, "launch", loc=function.loc)
    for param, argument in zip(function.region.params, launch.arguments, strict=True):
        if isinstance(argument, TensorMap) and (problem := tensor_map_problem(argument)):
            loc = next((op.loc for op in function.walk() if param in op.args), function.loc)
            raise Fault(f"invalid tensor map: {problem}", "tensor-map", loc=loc, value=param.name or None)
