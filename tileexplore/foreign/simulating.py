"""Runs a launch on the PTX machine, on copies of its memory."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

from tileexplore import console
from tileexplore.foreign.memory import Memory, Pointer, elements
from tileexplore.foreign.program import Descriptor, Dispatch, Program, Scratch
from tileexplore.sim import ptx
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.ptx.arguments import aligned_zeros
from tileexplore.sim.simulator import PROGRESS_DELAY

_FAR = 2**38  # bytes from the nearest tensor: more than any GPU holds


def run(program: Program, dispatch: Dispatch, memory: Memory) -> None:
    """A fault or an interrupt leaves the tensors as they were."""
    copies = memory.read()
    with console.progress("Simulating", dispatch.blocks, PROGRESS_DELAY, True, unit="block") as advance:
        told = 0

        def progress(done: int, total: int) -> None:
            nonlocal told
            advance(done - told)
            told = done

        try:
            simulate(program, dispatch, memory, copies, progress=progress)
        except Fault as fault:
            raise fault.with_traceback(
                None
            ) from None  # the simulator's own frames would only bury the report
    memory.write(copies)


def simulate(
    program: Program, dispatch: Dispatch, memory: Memory, copies: Sequence[Any], **options: Any
) -> ptx.Result:
    """`options` are those of `ptx.run`."""
    tensors = {
        pointer: ptx.Argument(name, _reach(pointer, copies), _is_writable(pointer, memory))
        for name, pointer in memory.pointers.items()
    }
    run = functools.partial(
        ptx.run,
        program.module,
        program.symbol,
        [_argument(each, tensors) for each in dispatch.parameters],
        grid=dispatch.grid,
        block=dispatch.block,
        shared_bytes=dispatch.shared_bytes,
        cluster=(dispatch.cluster, 1, 1) if dispatch.cluster > 1 else None,
        variables={symbol: elements(pointer, copies) for symbol, pointer in dispatch.variables.items()},
        replicated=program.is_replicated,
    )
    try:
        result = run(**options)
    except Fault as fault:
        raise _renamed(fault, program) from None
    return replace(result, faults=[_renamed(fault, program) for fault in result.faults])


def _renamed(fault: Fault, program: Program) -> Fault:
    """With the source's names for shared arrays, in place of their mangled ones."""
    if fault.kind == "bounds" and abs(fault.address or 0) > _FAR:
        fault.message, fault.buffer = (
            "out of bounds: an address is nowhere near any of the launch's tensors",
            None,
        )
        fault.advice = "If it came from a table of pointers, only a GPU can follow it. Pass offsets instead."
    for symbol, array in program.arrays.items():
        fault.message = fault.message.replace(f"`{symbol}`", f"`{array.name}`")
        fault.buffer = array.name if fault.buffer == symbol else fault.buffer
    fault.args = (fault.message,)
    return fault


def _is_writable(pointer: Pointer, memory: Memory) -> bool:
    return pointer.region is None or memory.regions[pointer.region].writable


def _reach(pointer: Pointer, copies: Sequence[Any]) -> Any:
    """A pointer may reach all that its tensor spans, as when one half of each row stands for both."""
    span = 1 + sum(
        (extent - 1) * stride for extent, stride in zip(pointer.shape, pointer.strides, strict=True)
    )
    has_gaps = min(pointer.strides, default=0) >= 0 and span > prod(pointer.shape) > 0
    return elements(replace(pointer, shape=(span,), strides=(1,)) if has_gaps else pointer, copies)


def _argument(value: Pointer | Descriptor | Scratch | bytes, tensors: Mapping[Pointer, ptx.Argument]) -> Any:
    if isinstance(value, Descriptor):
        fields = value.fields
        return ptx.TensorMap(tensors[value.pointer], fields.sizes, fields.strides, fields.box, fields.swizzle)
    if isinstance(value, Scratch):
        return ptx.Argument("scratch memory", aligned_zeros(value.size), True)
    return tensors[value] if isinstance(value, Pointer) else value
