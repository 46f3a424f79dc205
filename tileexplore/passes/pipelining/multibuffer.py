"""Sends staged loads through rings in shared memory. Loads that one op first needs share a ring.

    %a = tile.load %A, ... {copy="tma"}        %free = ring.acquire %ring
    %c = tile.dot %a, ...                ->    tma.load (stage %free of %a_ring), %A, ...
                                               ring.commit %ring
                                               %full = ring.wait %ring
                                               %c = tile.dot (stage %full of %a_ring), ...
                                               ring.release %ring

A dot reads the stage where it lies, or a transposed view of it. Any other use reads it into registers.
Nothing overlaps yet: `prefetch` and `warp_specialize` move the first three steps ahead.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tileexplore.ir.core import Constant, Op, Value, free_values, users
from tileexplore.ir.query.memory import facts_of, tile_bytes, window_of
from tileexplore.ir.query.prune import prune
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.query.uses import operand_uses
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import I64, HandleType, TensorType
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.expand_conversions import load_into
from tileexplore.passes.multiblock.multicast import sharers_of
from tileexplore.passes.outline import is_tile_loop
from tileexplore.passes.schedule.matrix import mma_of


def multibuffer(function: Op, context: Context) -> Op:
    if not any(map(_is_staged, function.walk())):
        return function
    splitter = _UseSplitter(function)
    (function,) = prune([splitter.run(function)])
    maker = _RingMaker(function.attrs["swizzle"], splitter.views)
    body = maker.run(function).region.ops
    return function.with_body([*maker.for_whole_function, *maker.for_this_loop, *body])


def _is_staged(op: Op) -> bool:
    return op.name != "ring.new" and "copy" in op.attrs


def _contiguous_axis(load: Op) -> int:
    axis = load.attrs["axis"] if load.name == "tile.gather" else window_of(load).contiguous_axis
    assert axis is not None
    return axis


class _UseSplitter(Rewriter):
    """Makes each staged load give a tile in shared memory, and every use say how it reads that."""

    def __init__(self, function: Op) -> None:
        super().__init__()
        self.used_by = users([function])
        self.operands: dict[tuple[Op, int], tuple[Value, bool]] = {}  # the stage, and whether transposed
        self.views: dict[Value, Value] = {}  # the stage behind each transposed view
        self.ranges = Ranges([function])

    def visit_all(self, ops: Iterable[Op]) -> None:
        unread: dict[Value, Value] = {}
        for op in ops:
            for tile in free_values([op]) if unread else ():
                if tile in unread and self.needs_registers(op, tile):
                    self.loc = op.loc
                    load_into(self, tile, unread.pop(tile))
            if _is_staged(op):
                unread[op.result] = self.stage(op)
            else:
                super().visit_all([op])

    def needs_registers(self, user: Op, tile: Value) -> bool:
        """A transpose that only dots take does not count: it will be pruned."""
        for op in user.walk():
            if op.name == "tile.transpose" and tile in op.args:
                if any(self.needs_registers(later, op.result) for later in self.used_by.get(op.result, ())):
                    return True
            elif any(arg is tile and (op, k) not in self.operands for k, arg in enumerate(op.args)):
                return True
        return False

    def stage(self, load: Op) -> Value:
        stage = Value(replace(load.result.tensor, space="shared"), load.result.name)
        self.append(replace(load, args=self.evident_args(load), results=(stage,)))
        for dot, operand, transposed in operand_uses(load.result, self.used_by):
            mma, is_k_major = mma_of(dot), _contiguous_axis(load) ^ transposed != operand
            if is_k_major or not (mma and mma.needs_k_major(stage.dtype)):
                self.operands[dot, operand] = (stage, transposed)
        return stage

    def evident_args(self, load: Op) -> tuple[Value, ...]:
        """TMA counts on an origin that is not before its slice. That must still show once it runs ahead."""
        tensor, *where, fill = self.args(load)
        for axis in facts_of(tensor).sliced if load.attrs["copy"] == "tma" else ():
            if not isinstance(where[axis], Constant) and self.ranges[where[axis]].low >= 0:
                where[axis] = self.arith("max", where[axis], 0)
        return tensor, *where, fill

    def visit(self, op: Op) -> None:
        if op.name == "tile.dot":
            op = replace(op, args=tuple(self.operand(op, position) for position in range(len(op.args))))
        self.keep(op)

    def operand(self, dot: Op, position: int) -> Value:
        stage, transposed = self.operands.get((dot, position), (dot.args[position], False))
        if not transposed:
            return stage
        type = replace(stage.tensor, shape=stage.shape[::-1])
        view = self.value("tile.shared.view", type, stage, called=stage.name, transposed=True)
        self.views[view] = stage
        return view


class _RingMaker(Rewriter):
    def __init__(self, swizzle: str, views: dict[Value, Value]) -> None:
        super().__init__()
        self.swizzle, self.views = swizzle, views
        self.names: Counter[str] = Counter()
        self.for_whole_function: list[Op] = []  # mbarriers are set up once
        self.for_this_loop: list[Op] = []  # these buffers are free for other uses after it

    def visit(self, op: Op) -> None:
        if op.name not in ("scf.for", "scf.while") or is_tile_loop(op):
            self.keep(op)
            return
        outer, self.for_this_loop = self.for_this_loop, []
        self.keep(op)
        self.ops[-1:-1] = self.for_this_loop
        self.for_this_loop = outer

    def visit_all(self, ops: Iterable[Op]) -> None:
        ops = list(ops)
        readers = {load: self.readers(ops, load) for load in ops if _is_staged(load)}
        groups: dict[int, list[list[Op]]] = {}
        for first, loads in _groups(ops, readers):
            groups.setdefault(first, []).append(loads)
        in_use: list[tuple[Value, int]] = []
        for position, op in enumerate(ops):
            for loads in groups.get(position, ()):
                in_use.append((self.fill(loads), max(readers[load][-1] for load in loads)))
            if not _is_staged(op):
                super().visit_all([op])
            self.ops += [Op("ring.release", (ring,), loc=op.loc) for ring, last in in_use if last == position]

    def readers(self, ops: Sequence[Op], load: Op) -> list[int]:
        start = ops.index(load) + 1
        return [
            position
            for position, op in enumerate(ops[start:], start)
            if any(self.views.get(value, value) is load.result for value in free_values([op]))
        ]

    def fill(self, loads: Sequence[Op]) -> Value:
        outer_loc, self.loc = self.loc, loads[0].loc
        copy, stages, producer = _how(loads[0])
        with self.nested() as allocations:
            size = sum(tile_bytes(load.result) for load in loads)
            called = "".join(f"{load.result.name}_" for load in loads if load.result.name) + "ring"
            self.names[called] += 1  # the timeline tells rings apart by name
            called += f"_{self.names[called]}" * (self.names[called] > 1)
            ring = self.value(
                "ring.new",
                HandleType("ring"),
                called=called,
                copy=copy,
                stages=stages,
                bytes=size,
                producer=producer,
                **sharers_of(loads),
            )
            buffers = [self.buffer(load, stages) for load in loads]
        (self.for_whole_function if copy == "tma" or producer else self.for_this_loop).extend(allocations)
        free = self.value("ring.acquire", I64, ring, called="free")
        for load, buffer in zip(loads, buffers, strict=True):
            self.loc = load.loc
            self.copy(load, self.stage(load, buffer, free, ""), ring, free)
        self.loc = loads[0].loc
        self.effect("ring.commit", ring)
        full = self.value("ring.wait", I64, ring, called="full")
        for load, buffer in zip(loads, buffers, strict=True):
            self.loc = load.loc
            self.replaced[load.result] = self.stage(load, buffer, full, load.result.name)
        self.loc = outer_loc
        return ring

    def copy(self, load: Op, stage: Value, ring: Value, free: Value) -> None:
        tensor, *where, _ = self.args(load)
        if load.name == "tile.gather":
            attrs = {key: load.attrs[key] for key in ("axis", "width", "producer")}
            self.effect("tile.cp_gather", stage, tensor, *where, ring=True, **attrs)
        elif load.attrs["copy"] == "tma":
            attrs = {
                key: load.attrs[key]
                for key in ("axes", "multicast", "stride", "evict_first")
                if key in load.attrs
            }
            self.effect("tma.load", stage, tensor, ring, free, *where, **attrs)
        else:
            self.effect("tile.cp_async", stage, tensor, *where, axes=load.attrs["axes"], ring=True)

    def buffer(self, load: Op, stages: int) -> Value:
        type = TensorType((stages, *load.result.shape), load.result.dtype, "shared")
        buffer = Value(type, f"{load.result.name or load.operand('tensor').name}_stages")
        attrs = {"swizzle": self.swizzle, "role": "ring", "contiguous": _contiguous_axis(load) + 1}
        self.append(Op("tile.shared.alloc", (), (buffer,), attrs, (), load.loc))
        return buffer

    def stage(self, load: Op, buffer: Value, index: Value, called: str) -> Value:
        return self.value("tile.slot", load.result.type, buffer, index, called=called)


def _how(load: Op) -> tuple[str, int, bool]:
    return load.attrs["copy"], load.attrs["stages"], load.attrs["producer"]


def _groups(ops: Sequence[Op], readers: dict[Op, list[int]]) -> list[tuple[int, list[Op]]]:
    """The loads of each ring, and the position of the op before which it is waited for."""

    def first_use(load: Op) -> int:
        """Views come just before their dot, and count as a part of it."""
        return next(k for k in range(readers[load][0], len(ops)) if ops[k].name != "tile.shared.view")

    groups: dict[tuple[int, object], list[Op]] = {}
    for load in sorted(readers, key=lambda load: len(load.result.shape) == 1):
        first = first_use(load)
        if len(load.result.shape) == 1:  # a vector is not worth mbarriers of its own
            hosts = [at for at, how in groups if how == _how(load) and ops.index(load) < at <= first]
            first = max(hosts, default=first)
        groups.setdefault((first, _how(load)), []).append(load)
    return [
        (min(first, *(readers[load][0] for load in loads)), loads) for (first, _), loads in groups.items()
    ]
