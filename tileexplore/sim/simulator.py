"""Runs Thread IR on the CPU, with every check on. docs/simulator.md says what it catches."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from random import Random
from typing import Any, Literal

import numpy as np

from tileexplore.errors import ArgumentError
from tileexplore.hardware.targets import MAX_THREADS_PER_BLOCK, TARGETS
from tileexplore.ir.core import Op
from tileexplore.ir.host import Launch, TensorMap, launches
from tileexplore.sim.clocks import History
from tileexplore.sim.faults import Fault
from tileexplore.sim.gangs import Shape, gang_shape
from tileexplore.sim.global_memory import Argument, GlobalMemory
from tileexplore.sim.intrinsics.tma import tensor_map_problem
from tileexplore.sim.program import Program
from tileexplore.sim.scheduler import run_block
from tileexplore.sim.state import Block, Gang, Run, SharedAccess

PROGRESS_DELAY = 3.0  # seconds
MAX_CLUSTER = 8  # blocks, on every chip that has clusters


def simulate(
    module: Op,
    arguments: Sequence[Any],
    *,
    seed: int = 0,
    timing: Literal["early", "late", "mixed"] | None = None,
    lockstep: bool = True,
    resident_blocks: int = 3,
    blocks: Iterable[int] | None = None,
    find_nan: bool = False,
    observe: Callable[[SharedAccess], object] | None = None,
    progress: bool = True,
) -> None:
    """Runs a module on NumPy arrays and scalars, in place. A Fault or an interrupt leaves them unchanged.

    `seed` orders the warps and, unless `timing` is given, picks when TMA loads land. Without `lockstep`,
    warps take turns even where they could step together. `blocks` runs only those blocks of each launch.
    `observe` sees each warp's every shared-memory instruction.
    """
    if timing not in (None, "early", "late", "mixed"):
        raise ArgumentError(f"timing must be 'early', 'late' or 'mixed', got {timing!r}")
    if not isinstance(resident_blocks, int) or resident_blocks < 1:
        raise ArgumentError(f"resident_blocks must be a positive integer, got {resident_blocks!r}")
    random = Random(seed)
    lateness = {"late": 1.0, "early": 0.0, "mixed": 0.5}[timing or ("late", "early", "mixed")[seed % 3]]
    values = _arguments(module, arguments)
    memory = GlobalMemory([value for value in values if isinstance(value, Argument)])
    placed = [memory.placement(value) if isinstance(value, Argument) else value for value in values]
    planned = launches(module, placed, lambda function: resident_blocks * _cluster_size(function))
    chosen = _chosen_blocks(planned, blocks)
    for launch in planned:
        _check_launch(module, launch)
    bar = _Progress(sum(map(len, chosen)), progress)
    try:
        with np.errstate(all="ignore"):
            for launch, ids in zip(planned, chosen, strict=True):
                function = launch.function
                depth = 1 + max(op.attrs.get("pending", 0) for op in function.walk())
                run = Run(
                    function,
                    launch.blocks,
                    memory,
                    History(function.attrs["threads"]),
                    depth,
                    lambda: random.random() < lateness,
                    find_nan,
                    observe,
                )
                shape = gang_shape(function, lockstep)
                _run_launch(run, launch.arguments, ids, shape, random, bar)
    except Fault as fault:
        raise fault.with_traceback(None) from None  # the simulator's own frames would only bury the report
    finally:
        bar.close()
    memory.copy_back()


def _run_launch(
    run: Run, arguments: Sequence[Any], ids: Sequence[int], shape: Shape, random: Random, bar: _Progress
) -> None:
    program = Program(run.function, run.find_nan)
    initial: dict[tuple[int, int], list[Any]] = {}
    run.memory.begin_launch()
    for start in range(0, len(ids), shape.blocks):
        block = Block(run, ids[start : start + shape.blocks])
        width = 32 if shape.by_warp else block.clocks.threads
        for first in range(0, block.clocks.threads, width):
            gang = Gang(block, first, width)
            if (first, width) not in initial:
                initial[first, width] = program.initial_values(gang, arguments)
            gang.values = list(initial[first, width])
            block.gangs.append(gang)
            gang.home.gangs.append(gang)
        run_block(block, {gang: program.body.run(gang) for gang in block.gangs}, random, bar.advance)
        block.release()
        bar.advance(len(block.ids))


def _arguments(module: Op, arguments: Sequence[Any]) -> list[Any]:
    """The arguments, with each array made an Argument."""
    (host,) = (op for op in module.region.ops if op.name == "host.func")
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
            for side, stride in zip(array.shape, array.strides, strict=True)
            if side > 1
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


def _check_launch(module: Op, launch: Launch) -> None:
    function, target = launch.function, TARGETS.get(str(module.attrs.get("target")))
    threads, size = function.attrs["threads"], function.attrs["shared_bytes"]
    if threads % 32 or not 0 < threads <= MAX_THREADS_PER_BLOCK:
        message = f"a block needs whole warps, up to {MAX_THREADS_PER_BLOCK} threads, got {threads}"
        raise Fault(message, "launch", loc=function.loc)
    if target and size > target.shared_bytes_per_block:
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


class _Progress:
    """A tqdm bar that is not even imported unless the run turns out to be long."""

    def __init__(self, total: int, wanted: bool) -> None:
        self.total = total
        self.done = 0
        self.due = time.monotonic() + PROGRESS_DELAY if wanted else float("inf")
        self.bar: Any = None

    def advance(self, blocks: int = 0) -> None:
        self.done += blocks
        if self.bar is not None:
            self.bar.update(blocks)
        elif time.monotonic() >= self.due:
            from tqdm.auto import tqdm

            self.bar = tqdm(
                desc="Simulating", total=self.total, initial=self.done, unit="block", leave=False, miniters=0
            )

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
