"""A block's shared memory, by buffer, stage and lifetime."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from tileexplore.analysis.checks.proposals import setting, smaller_tiles
from tileexplore.analysis.subject import Subject
from tileexplore.diagnostics import Diagnostic
from tileexplore.errors import Location
from tileexplore.ir.core import Op, walk
from tileexplore.ir.query.memory import tile_bytes
from tileexplore.linear.digits import OFFSET
from tileexplore.passes.shared.allocate_shared import MBARRIER_BYTES, Lifetime, lifetimes


@dataclass(frozen=True)
class SharedBuffer:
    name: str  # the IR's
    tile: str | None  # the user's
    role: str  # "user", "ring", "store", "conversion", "operand", "barriers", ...
    loc: Location | None
    offset: int
    bytes: int
    padding: int  # bytes of those that hold no element
    stages: tuple[int, ...]  # the offset of each pipeline stage, if it has any
    shape: tuple[int, ...]
    dtype: str
    layout: str  # which it has, and why
    first: int  # it is live from this step of the map to `last`, both included
    last: int
    op: Op = field(repr=False)


@dataclass(frozen=True)
class SharedMap:
    function: str
    bytes: int
    limit: int
    buffers: tuple[SharedBuffer, ...]  # by offset
    steps: tuple[Location | None, ...] = field(repr=False)  # the function's ops, in program order


def shared_maps(subject: Subject) -> list[SharedMap]:
    """One for each launch."""
    maps = []
    for function in subject.functions:
        steps = tuple(op.loc for op in walk(function.region.ops))
        buffers = [
            _buffer(subject, subject.defined_by[value], Lifetime(span.first, min(span.last, len(steps) - 1)))
            for value, span in lifetimes(function).items()
        ]
        buffers.sort(key=lambda buffer: (buffer.offset, buffer.first))
        name, size = function.attrs["name"], function.attrs["shared_bytes"]
        maps.append(SharedMap(name, size, subject.target.shared_bytes_per_block, tuple(buffers), steps))
    return maps


def _buffer(subject: Subject, op: Op, span: Lifetime) -> SharedBuffer:
    value, offset = op.result, op.attrs["offset"]
    if op.name == "ring.new":
        shape, why = (2, op.attrs["stages"]), 'a "full" and a "free" mbarrier for each stage'
        size, name = 2 * shape[1] * MBARRIER_BYTES, f"{value.name}_barriers"
        return SharedBuffer(
            name, None, "barriers", op.loc, offset, size, 0, (), shape, "uint64", why, *span, op
        )
    has_stages = any(user.name == "tile.slot" for user in subject.used_by.get(value, ()))
    stages = range(value.shape[0] if has_stages else 0)
    return SharedBuffer(
        name=value.name,
        tile=subject.tile_name(value),
        role="user" if op.attrs.get("user") else op.attrs.get("role", "buffer"),
        loc=op.loc,
        offset=offset,
        bytes=op.attrs["bytes"],
        padding=max(op.attrs["bytes"] - tile_bytes(value), 0),
        stages=tuple(
            offset + value.layout.unswizzled().apply({0: i}, OFFSET) * value.dtype.itemsize for i in stages
        ),
        shape=value.shape,
        dtype=value.dtype.name,
        layout=subject.lowering.reasons.get(value, ""),
        first=span.first,
        last=span.last,
        op=op,
    )


def limit_diagnostics(subject: Subject) -> Iterator[Diagnostic]:
    """Blocks that the chip cannot hold."""
    most = subject.target.max_threads_per_block
    for position, function in enumerate(subject.functions):
        if function.attrs["shared_bytes"] > subject.target.shared_bytes_per_block:
            yield _too_much_memory(subject, function, shared_maps(subject)[position])
        if (threads := function.attrs["threads"]) > most:
            message = f"a block needs {threads} threads, but can have {most}: use fewer warps"
            fewer = [setting(warps=most // subject.target.lanes // 2), setting(specialize=False)]
            yield Diagnostic("threads", "error", message, function.loc, candidates=fewer)


def _too_much_memory(subject: Subject, function: Op, found: SharedMap) -> Diagnostic:
    largest = sorted(found.buffers, key=lambda buffer: -buffer.bytes)[:3]
    parts = ", ".join(
        f"{buffer.tile or buffer.name} {buffer.bytes}"
        + (f" in {n} stages" if (n := len(buffer.stages)) > 1 else "")
        for buffer in largest
        if buffer.role != "barriers"
    )
    message = (
        f"a block needs {found.bytes} bytes of shared memory, but {subject.target.name} gives it at most "
        f"{found.limit}: use smaller tiles or fewer stages ({parts})"
    )
    candidates = smaller_tiles(subject)
    if stage_bytes := sum(
        b.bytes // len(b.stages) for b in found.buffers if b.role == "ring" and len(b.stages) > 1
    ):
        stages = function.attrs["stages"] + (found.limit - found.bytes) // stage_bytes
        candidates.insert(0, setting(stages=max(stages, 1)))
    return Diagnostic(
        "shared-memory",
        "error",
        message,
        function.loc,
        largest[0].tile,
        candidates=candidates,
        excess=found.bytes - found.limit,
    )
