"""Runs a launch, a batch of blocks at a time."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from tileexplore.errors import ArgumentError
from tileexplore.records import Access
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.ptx.arguments import Binding
from tileexplore.sim.ptx.memory import MAX_LOCAL, reporter
from tileexplore.sim.ptx.programs import Program, program
from tileexplore.sim.ptx.sampling import blocks_of, sample_grid
from tileexplore.sim.ptx.scheduler import Scheduler, Spinning
from tileexplore.sim.ptx.shadows import Forgotten, GlobalWatch
from tileexplore.sim.ptx.state import Batch, Extents, Launch
from tileexplore.sim.ptx.text.syntax import Module
from tileexplore.sim.ptx.trace import Trace

BATCH_LANES = 8192  # with more, registers fall out of the CPU's cache
BATCH_BYTES = 2**28
RESIDENT_LANES = 132 * 2048  # as many as an H100 holds at once
MAX_SHARED = 227 * 1024

Shape = int | Sequence[int]


@dataclass
class Result:
    blocks: int
    blocks_run: int
    sampled: bool  # then nothing was written back, and the accesses' weights are estimates
    accesses: list[Access]
    faults: list[Fault]
    notes: list[str]
    executed: dict[
        int, float
    ]  # if traced: by its id, how often some warp of the launch issued an instruction
    instructions: int  # each counted once for all the lanes that ran it together


def run(
    module: Module,
    name: str | None,
    arguments: Sequence[Any],
    *,
    grid: Shape,
    block: Shape,
    shared_bytes: int = 0,
    cluster: Shape | None = None,
    variables: Mapping[str, Array] | None = None,
    sample: int | None = None,
    trace: bool = False,
    unguarded: Container[int] = (),
    write_back: bool = False,
    keep_going: bool = False,
    replicated: bool = False,
    seconds: float | None = None,
    progress: Callable[[int, int], object] | None = None,
    write: Callable[[str], object] | None = None,
) -> Result:
    """Arrays are written back only if every block ran, with no fault.

    arguments     for each parameter: an `Argument` or array, a `TensorMap`, a number, bytes, or None for null
    shared_bytes  of dynamic shared memory
    variables     the contents of .const and .global variables, by name
    sample        about how many blocks to run, if the launch has more
    unguarded     PTX lines of loads whose guards ptxas drops: the trace has every lane that reaches them
    write_back    whether to write arrays even after a sampled run, or one that kept going
    keep_going    whether to list faults, not raise them. The run goes on after races and uninitialized reads
    replicated    whether threads hold copies of one value, as Triton's do: see `shadows`
    seconds       after which a loop is stopped
    write         takes the text of printf
    """
    code = program(module, name)
    cluster = cluster or code.kernel.directives.get("reqnctapercluster") or 1
    shapes = _extents("grid", grid), _extents("block", block), _extents("cluster", cluster)
    if code.kernel.directives.get("blocksareclusters") is not None:
        shapes = _extents("grid", [n * c for n, c in zip(shapes[0], shapes[2], strict=True)]), *shapes[1:]
    _check(code, *shapes, shared_bytes)
    total = code.dynamic_start + shared_bytes if shared_bytes else code.shared_bytes
    buffers = [*code.shared, *((each.name, code.dynamic_start, shared_bytes) for each in code.dynamic[:1])]
    deadline = None if seconds is None else time.monotonic() + seconds
    counts = _extents("grid", [n // c for n, c in zip(shapes[0], shapes[2], strict=True)])
    size, threads = prod(shapes[2]), -(-prod(shapes[1]) // 32) * 32
    is_sampled = sample is not None and prod(counts) > max(1, sample // size)
    chosen = sample_grid(counts, sample // size) if sample is not None and is_sampled else None
    if chosen and len(chosen[0]) == prod(counts):
        chosen = None
    clusters = len(chosen[0]) if chosen else prod(counts)

    def attempt(each: int, may_forget: bool) -> tuple[Binding, Launch, int, Fault | None]:
        binding = Binding(code, arguments, variables or {})
        launch = Launch(
            *shapes,
            shared_bytes=total,
            dynamic_bytes=shared_bytes,
            buffers=buffers,
            memory=binding.memory,
            constants=binding.constants,
            addresses=binding.addresses,
            workspace=binding.workspace,
            is_replicated=replicated,
            keep_going=keep_going,
            write=write or sys.stdout.write,
            trace=Trace(code.kernel.name, binding.memory, buffers, unguarded) if trace else None,
            deadline=deadline,
        )
        for allocation in binding.memory.allocations:
            if allocation.has_writable:
                allocation.shadow = GlobalWatch(
                    allocation.size, reporter(allocation, launch.report), may_forget
                )
        for start in range(0, clusters, each):
            end = min(start + each, clusters)
            numbers = chosen[0][start:end] if chosen else np.arange(start, end)
            weights = chosen[1][start:end] if chosen else np.ones(end - start)
            try:
                _run_batch(
                    code, Batch(launch, blocks_of(numbers, shapes[0], shapes[2]), weights.repeat(size))
                )
            except Fault as fault:
                return binding, launch, end, fault
            if progress:
                progress(end * size, clusters * size)
        return binding, launch, clusters, None

    each = max(1, _batch_lanes(code, total / threads) // (threads * size))
    prints = any(function.name == "vprintf" for function in code.functions)  # so it cannot start again
    try:
        binding, launch, done, fault = attempt(each, not prints)
    except Forgotten:
        binding, launch, done, fault = attempt(each, False)
    if isinstance(fault, Spinning) and done < clusters and not launch.has_printed:
        # They may wait for blocks that have not started, as at a barrier of the whole grid.
        binding, launch, done, fault = attempt(max(each, RESIDENT_LANES // (threads * size)), False)
    if isinstance(fault, Spinning) and (chosen or done < clusters):
        fault.advice = "They may wait for blocks that " + (
            "were not sampled." if chosen else "have not started."
        )
    if fault and not keep_going:
        raise fault
    faults, notes = [*launch.faults, *([fault] if fault else [])], []
    if chosen:
        notes.append(f"{clusters * size} of {prod(shapes[0]):,} blocks ran, and stand for the rest.")
    if write_back or not (chosen or faults):
        binding.copy_back()
    if fault:
        notes.append("The run ended at a fault, so the counts are of what ran before it.")
    if launch.trace and launch.trace.is_thinned:
        notes.append("Some instructions used too many patterns of addresses to keep, so theirs are sampled.")
    accesses = launch.trace.accesses() if launch.trace else []
    executed = launch.trace.executed() if launch.trace else {}
    return Result(prod(shapes[0]), done * size, bool(chosen), accesses, faults, notes, executed, launch.steps)


def _run_batch(code: Program, batch: Batch) -> None:
    races = len(batch.launch.faults)
    try:
        with np.errstate(all="ignore"):
            Scheduler(code, batch).run()
    except Fault as fault:
        # What was read too early is the likelier cause of a wild address or a hang.
        if batch.shared.uninitialized and fault.kind not in ("race", "proxy-fence", "divergence"):
            batch.launch.report(batch.shared.uninitialized)
        raise
    finally:
        batch.parts.clear()
        vars(batch.ordering).clear()  # logged accesses outlive it, and would keep its tables
    if batch.shared.uninitialized and len(batch.launch.faults) == races and not batch.shared.watch.races:
        batch.launch.report(batch.shared.uninitialized)


def _batch_lanes(code: Program, shared_bytes: float) -> int:
    """Lanes that contend by compare-and-swap take turns, at a cost that grows with their square."""
    each = 4 * shared_bytes + sum(8 * len(c.registers) + 2 * c.frame_bytes for c in code.codes.values()) + 1
    contends = any(".cas" in site.name for function in code.functions for site in function.body or ())
    return min(BATCH_LANES // 8 if contends else BATCH_LANES, int(BATCH_BYTES / each))


def _extents(what: str, shape: Shape) -> Extents:
    given = list(shape) if isinstance(shape, Sequence) else [shape]
    if not 1 <= len(given) <= 3 or not all(isinstance(n, int | np.integer) for n in given):
        raise ArgumentError(f"a {what} needs 1 to 3 whole numbers, got {shape!r}")
    x, y, z = (*map(int, given), 1, 1)[:3]
    if min(x, y, z) < (what != "grid"):
        raise ArgumentError(f"a {what} cannot have the extents {shape!r}")
    return x, y, z


def _check(code: Program, grid: Extents, block: Extents, cluster: Extents, dynamic: int) -> None:
    directives, shared = code.kernel.directives, code.dynamic_start + dynamic
    required, most = directives.get("reqntid"), min(1024, prod(directives.get("maxntid") or [1024]))
    local = code.codes[code.kernel].frame_bytes
    rules = [
        (
            grid[0] < 2**31 and max(grid[1:]) < 2**16,
            f"a grid is at most (2**31 - 1, 65535, 65535), got {grid}",
        ),
        (
            prod(block) <= most and block[2] <= 64,
            f"a block has at most {most} threads, 64 along z, got {block}",
        ),
        (not required or (*required, 1, 1)[:3] == block, f"it needs a block of {required}, got {block}"),
        (prod(cluster) <= 16, f"a cluster has at most 16 blocks, got {cluster}"),
        (not any(map(int.__mod__, grid, cluster)), f"the grid {grid} is not whole clusters of {cluster}"),
        (dynamic >= 0 and shared <= MAX_SHARED, f"a block has 0 to {MAX_SHARED} shared bytes, got {shared}"),
        (local <= MAX_LOCAL, f"a thread has at most {MAX_LOCAL} bytes of local memory, got {local}"),
        (
            code.constant_bytes <= 2**17,
            f"{code.constant_bytes} bytes of parameters and constants are too many",
        ),
    ]
    for holds, problem in rules:
        if not holds:
            raise ArgumentError(f"`{code.kernel.name}` cannot be launched: {problem}")
