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
from tileexplore.sim.ptx.sampling import Chosen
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
    shapes = _shapes(code, grid, block, cluster, shared_bytes)
    buffers = [*code.shared, *((each.name, code.dynamic_start, shared_bytes) for each in code.dynamic[:1])]
    deadline = None if seconds is None else time.monotonic() + seconds
    chosen, blocks = Chosen(shapes[0], shapes[2], sample), prod(shapes[0])

    def attempt(lanes: int, may_forget: bool = False) -> tuple[Launch, int, Fault | None]:
        binding = Binding(code, arguments, variables or {})
        launch = Launch(
            *shapes,
            shared_bytes=code.dynamic_start + shared_bytes if shared_bytes else code.shared_bytes,
            dynamic_bytes=shared_bytes,
            buffers=buffers,
            binding=binding,
            is_replicated=replicated,
            keep_going=keep_going,
            write=write or sys.stdout.write,
            trace=Trace(code.kernel.name, binding.memory, buffers, unguarded) if trace else None,
            deadline=deadline,
        )
        for each in binding.memory.allocations:
            if each.has_writable:
                each.shadow = GlobalWatch(each.size, reporter(each, launch.report), may_forget)
        done = 0
        for numbers, weights in chosen.batches(lanes // launch.history.threads):
            done += len(numbers)
            try:
                _run_batch(code, Batch(launch, numbers, weights))
            except Fault as fault:
                return launch, done, fault
            if progress:
                progress(done, chosen.blocks)
        return launch, done, None

    lanes = _batch_lanes(code, (code.dynamic_start + shared_bytes) / prod(shapes[1]))
    prints = any(function.name == "vprintf" for function in code.functions)  # so it cannot start again
    try:
        launch, done, fault = attempt(lanes, may_forget=not prints)
    except Forgotten:
        launch, done, fault = attempt(lanes)
    if isinstance(fault, Spinning) and done < chosen.blocks and not launch.has_printed:
        # They may wait for blocks that have not started, as at a barrier of the whole grid.
        launch, done, fault = attempt(RESIDENT_LANES)
    if isinstance(fault, Spinning) and done < blocks:
        fault.advice = f"They may wait for other blocks: only {done} of {blocks:,} have started."
    if fault and not keep_going:
        raise fault
    faults, is_sampled = [*launch.faults, *([fault] if fault else [])], chosen.blocks < blocks
    if write_back or not (is_sampled or faults):
        launch.binding.copy_back()
    notes = {
        f"{chosen.blocks} of {blocks:,} blocks ran, and stand for the rest.": is_sampled,
        "The run ended at a fault, so the counts are of what ran before it.": fault,
        "Some instructions used too many patterns of addresses to keep, so theirs are sampled.": (
            launch.trace and launch.trace.is_thinned
        ),
    }
    accesses, executed = (launch.trace.accesses(), launch.trace.executed()) if launch.trace else ([], {})
    said = [note for note, applies in notes.items() if applies]
    return Result(blocks, done, is_sampled, accesses, faults, said, executed, launch.steps)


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


def _shapes(
    code: Program, grid: Shape, block: Shape, cluster: Shape | None, dynamic: int
) -> tuple[Extents, Extents, Extents]:
    directives = code.kernel.directives
    each = _extents("cluster", cluster or directives.get("reqnctapercluster") or 1)
    whole, threads = _extents("grid", grid), _extents("block", block)
    if "blocksareclusters" in directives:
        whole = _extents("grid", [count * size for count, size in zip(whole, each, strict=True)])
    _check(code, whole, threads, each, dynamic)
    return whole, threads, each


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
