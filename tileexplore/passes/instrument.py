"""Makes the twin that `compiled.trace` runs: each role reads the clock round its waits and its dots.

    %full = ring.wait %ring             %full = ring.wait %ring
    %acc = tile.mma %a, %b, %0    ->    %1 = trace.mark
                                        %acc = tile.mma %a, %b, %0
                                        %2 = trace.mark
                                        trace.record %1, %2 {first=0}

A mark ends the span that the one before it began. Waits already stop ptxas from moving code, so marks beside
them change the schedule little. A store costs more than a reading, so up to three share one.

It takes the final Tile IR, and is no part of an ordinary compilation.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tileexplore import dtypes
from tileexplore.ir.core import Op, Region, Value, walk
from tileexplore.ir.ops import read_from, written_to
from tileexplore.ir.ops.tile import WAIT_KINDS
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import Facts, ScalarType, global_tensor
from tileexplore.passes.outline import is_tile_loop
from tileexplore.passes.schedule.matrix import is_async, warp_groups

RECORD_MARKS = 3
_RECORDS = global_tensor(1, dtypes.uint32, Facts(contiguous=0, align=16))
_FREE = ("tile.splat", "tile.reshape", "tile.relabel", "tile.slice", "tile.broadcast")


class Mark(NamedTuple):
    kind: str  # of the span that it ends: "work", "issue", or a wait's
    ops: tuple[Op, ...]  # that ran in it
    in_loop: bool
    ends_tile: bool = False  # of a persistent block


def instrument(module: Op, blocks: Sequence[int] | None) -> tuple[Op, dict[str, list[Mark]]]:
    """The host takes one more tensor, for the records. It also gives each function's marks, by number."""
    twin = _Twin(blocks)
    return module.with_body(map(twin.run, module.region.ops)), twin.marks


class _Twin(Rewriter):
    def __init__(self, blocks: Sequence[int] | None) -> None:
        super().__init__()
        self.chosen = {} if blocks is None else {"blocks": tuple(blocks)}
        self.marks: dict[str, list[Mark]] = {}
        self.records = Value(_RECORDS, "records")

    def visit(self, op: Op) -> None:
        if op.name == "host.launch":
            self.append(replace(op, args=(*op.args, self.records)))
        elif op.name == "host.func":
            body = self.visit_region(op.region)
            host = op.with_attrs(privileges=(*op.attrs["privileges"], "write"))
            self.append(replace(host, regions=(Region((*body.params, self.records), body.ops),)))
        elif op.name == "tile.func":
            marker, records = _Marker(op), Value(_RECORDS, "records")
            marker.effect("trace.begin", records, groups=warp_groups(op), **self.chosen)
            marker.role(op.region.ops)
            self.marks[op.attrs["name"]] = marker.marks
            self.append(replace(op, regions=(Region((*op.region.params, records), tuple(marker.ops)),)))
        else:
            self.keep(op)


class _Marker(Rewriter):
    def __init__(self, function: Op) -> None:
        super().__init__()
        self.loc = function.loc
        self.marks: list[Mark] = []
        self.since: list[Op] = []  # the work since the latest mark
        self.clocks: list[Value] = []  # that are not yet stored
        self.in_producer = self.in_loop = False
        self.dots = {op.loc for op in function.walk() if op.name == "tile.mma" and not is_async(op)}

    def role(self, ops: Sequence[Op]) -> None:
        self.visit_all(ops)
        if not any(op.name == "tile.roles" for op in ops):
            self.flush()
            if stores := [op for op in walk(ops) if op.name == "tma.store"]:
                self.visit(Op("tma.store_wait", attrs={"pending": 0}, loc=stores[-1].loc))
            self.record()
            self.effect("trace.end", producer=self.in_producer)

    def mark(self, kind: str, ops: Sequence[Op], ends_tile: bool = False) -> None:
        self.clocks.append(self.value("trace.mark", ScalarType(dtypes.uint32)))
        self.marks.append(Mark(kind, tuple(ops), self.in_loop, ends_tile))
        self.since = []
        if len(self.clocks) == RECORD_MARKS:
            self.record()

    def record(self) -> None:
        if self.clocks:
            first = len(self.marks) - len(self.clocks)
            self.effect("trace.record", *self.clocks, first=first, producer=self.in_producer)
            self.clocks = []

    def flush(self, ends_tile: bool = False) -> None:
        if self.since or ends_tile:
            is_issue = self.since and all(op.loc in self.dots or _is_copy(op) for op in self.since)
            self.mark("issue" if is_issue else "work", self.since, ends_tile)

    def visit(self, op: Op) -> None:
        if op.name == "tile.roles":
            self.append(replace(op, regions=tuple(self.role_region(op, k) for k in range(2))))
        elif op.name in WAIT_KINDS or is_async(op):
            self.flush()
            self.append(op)
            self.mark(WAIT_KINDS.get(op.name, "issue"), [op])
        elif op.regions and _needs_marks(op):
            self.flush()
            self.record()
            self.append(replace(op, regions=tuple(self.marked(op, region) for region in op.regions)))
        else:
            work = [each for each in op.walk() if _takes_time(each)]
            if work and self.since and (op.loc in self.dots) != (self.since[-1].loc in self.dots):
                self.flush()
            self.since += work
            self.append(op)

    def role_region(self, roles: Op, number: int) -> Region:
        self.in_producer = bool(number)
        with self.nested() as ops:
            self.role(roles.regions[number].ops)
        return Region((), tuple(ops))

    def marked(self, op: Op, region: Region) -> Region:
        outer = self.in_loop
        self.in_loop |= op.name != "scf.if" and not is_tile_loop(op)
        with self.nested() as ops:
            self.visit_all(region.body)
            self.flush(ends_tile=is_tile_loop(op))
            self.record()
        self.in_loop = outer
        return Region(region.params, (*ops, *region.ops[len(region.body) :]))


def _is_copy(op: Op) -> bool:
    return read_from(op) is not None and written_to(op) is not None and not op.results


def _takes_time(op: Op) -> bool:
    """Scalar arithmetic counts towards the span that follows it."""
    makes_tile = any(result.is_tile for result in op.results) and op.name not in _FREE and not op.regions
    return makes_tile or read_from(op) is not None or written_to(op) is not None


def _needs_marks(op: Op) -> bool:
    """Other branches and loops are part of the work round them."""

    def reads_global(inner: Op) -> bool:
        tensor = read_from(inner)
        return tensor is not None and tensor.is_global

    waits = any(inner.name in WAIT_KINDS or is_async(inner) for inner in op.walk())
    return waits or is_tile_loop(op) or (op.name != "scf.if" and any(map(reads_global, op.walk())))
