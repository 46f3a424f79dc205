"""Places buffers in shared memory. Those whose lifetimes do not meet may share bytes.

    %s = tile.shared.alloc    ->    %s = tile.shared.alloc {offset=1024, bytes=8192}

The function gets its totals too: `threads` and `shared_bytes`.
"""

from __future__ import annotations

from typing import NamedTuple

from tileexplore.hardware.occupancy import round_up
from tileexplore.ir.core import Op, Value, definitions, walk
from tileexplore.ir.query.memory import has_mbarriers, root_buffer
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context
from tileexplore.passes.shared.buffer_layouts import buffer_elements

BUFFER_ALIGNMENT = 1024  # TMA and wgmma swizzle by address bits, so their buffers start on a whole period
MBARRIER_BYTES = 8
TINY_BYTES, MOST_TINY = 256, 4
ASYNC_OPS = ("tma.load", "tma.store", "tile.mma")


class Lifetime(NamedTuple):
    first: int  # positions among the function's ops, in program order
    last: int

    def meets(self, other: Lifetime) -> bool:
        return self.first <= other.last and other.first <= self.last


def lifetimes(function: Op) -> dict[Value, Lifetime]:
    """When each buffer, and each ring's mbarriers, must be left alone."""
    ops = list(walk(function.region.ops))
    position, defined_by = {op: i for i, op in enumerate(ops)}, definitions(function.region.ops)
    loops = [
        Lifetime(position[op], position[op] + sum(1 for _ in op.walk()) - 1)
        for op in ops
        if op.name in ("scf.for", "scf.while")
    ]
    always = Lifetime(0, len(ops))
    found: dict[Value, Lifetime] = {}
    for op in ops:
        if has_mbarriers(op):
            found[op.result] = always
        elif op.name == "tile.shared.alloc":
            manual = op.attrs.get("user") and function.attrs["sync"] == "manual"
            found[op.result] = always if manual else Lifetime(position[op], position[op])
        for buffer in (root_buffer(arg, defined_by) for arg in op.args if arg.space == "shared"):
            born, here = position[defined_by[buffer]], position[op]
            last = max([here, *(loop.last for loop in loops if born < loop.first <= here <= loop.last)])
            # Nothing tells us when these end: another warp's loop, a later tile or the user decides.
            unbounded = op.name.startswith("tma.") or (op.name == "tile.cp_async" and "ring" not in op.attrs)
            unbounded = unbounded or op.attrs.get("producer", False)
            found[buffer] = (
                always if unbounded else Lifetime(found[buffer].first, max(found[buffer].last, last))
            )
    return found


def allocate_shared(function: Op, context: Context) -> Op:
    defined_by, spans = definitions(function.region.ops), lifetimes(function)
    for_hardware = {
        root_buffer(arg, defined_by)
        for op in walk(function.region.ops)
        for arg in op.args
        if op.name in ASYNC_OPS and arg.space == "shared"
    }
    sizes = {value: shared_bytes(defined_by[value]) for value in spans}
    # Sharing bytes takes a barrier, which the few bytes of a reduction's partial results are not worth.
    for tiny in [value for value in spans if value.space and sizes[value] <= TINY_BYTES][:MOST_TINY]:
        spans[tiny] = Lifetime(0, max(span.last for span in spans.values()))
    offsets: dict[Value, int] = {}
    for value in sorted(spans, key=lambda value: (value not in for_hardware, -sizes[value])):
        step = context.target.banks.row_bytes if value.space else MBARRIER_BYTES
        step = BUFFER_ALIGNMENT if value in for_hardware else step
        offset = 0
        for other in sorted((o for o in offsets if spans[o].meets(spans[value])), key=offsets.__getitem__):
            if offsets[other] < offset + sizes[value]:
                offset = max(offset, round_up(offsets[other] + sizes[other], step))
        offsets[value] = offset

    class Placer(Rewriter):
        def visit(self, op: Op) -> None:
            if op.results and op.results[0] in offsets:
                op = op.with_attrs(offset=offsets[op.result])
            self.keep(op.with_attrs(bytes=sizes[op.result]) if op.name == "tile.shared.alloc" else op)

    producers = sum(op.attrs["producer_warps"] for op in function.region.ops if op.name == "tile.roles")
    threads = (function.attrs["warps"] + producers) * context.target.lanes
    total = max((offsets[value] + sizes[value] for value in offsets), default=0)
    return Placer().run(function).with_attrs(threads=threads, shared_bytes=total)


def shared_bytes(op: Op) -> int:
    if op.name == "ring.new":
        return 2 * op.attrs["stages"] * MBARRIER_BYTES  # one says "full" and one "free", for each stage
    return buffer_elements(op.result.layout) * op.result.dtype.itemsize
