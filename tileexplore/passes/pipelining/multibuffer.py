"""Sends staged loads through rings in shared memory. Loads that one op first needs share a ring.

    %a = tile.load %A, ... {copy="tma"}        %free = ring.acquire %ring
    %c = tile.dot %a, ...                ->    tma.load (stage %free of %a_ring), %A, ...
                                               ring.commit %ring
                                               %full = ring.wait %ring
                                               %c = tile.dot (stage %full of %a_ring), ...
                                               ring.release %ring

Nothing overlaps yet: `prefetch` and `warp_specialize` move the first three steps ahead.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tileexplore.ir.core import Op, Value, free_values
from tileexplore.ir.query.memory import tile_bytes, window_of
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import I64, HandleType, TensorType
from tileexplore.passes.context import Context
from tileexplore.passes.outline import is_tile_loop


def multibuffer(function: Op, context: Context) -> Op:
    maker = _RingMaker(function.attrs["swizzle"])
    body = maker.run(function).region.ops
    return function.with_body([*maker.for_whole_function, *maker.for_this_loop, *body])


def _is_staged(op: Op) -> bool:
    return op.name == "tile.load" and "copy" in op.attrs


class _RingMaker(Rewriter):
    def __init__(self, swizzle: str) -> None:
        super().__init__()
        self.swizzle = swizzle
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
        groups: dict[tuple[object, ...], list[Op]] = {}
        last_user: dict[Op, Op] = {}
        for position, load in enumerate(ops):
            if _is_staged(load):
                readers = [op for op in ops[position:] if load.result in free_values([op])]
                how = (load.attrs[key] for key in ("copy", "stages", "producer"))
                groups.setdefault((readers[0], *how), []).append(load)
                last_user[load] = readers[-1]
        in_use: list[tuple[Value, Op]] = []
        for op in ops:
            for (first_user, *_), loads in groups.items():
                if first_user is op:
                    in_use.append((self.fill(loads), max((last_user[load] for load in loads), key=ops.index)))
            if not _is_staged(op):
                super().visit_all([op])
            for ring, last in in_use:
                if last is op:
                    self.append(Op("ring.release", (ring,), loc=op.loc))

    def fill(self, loads: Sequence[Op]) -> Value:
        outer_loc, self.loc = self.loc, loads[0].loc
        copy, stages, producer = (loads[0].attrs[key] for key in ("copy", "stages", "producer"))
        blocks = max(load.attrs.get("multicast", 1) for load in loads)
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
                **({"cluster": blocks} if blocks > 1 else {}),
            )
            buffers = [self.buffer(load, stages) for load in loads]
        (self.for_whole_function if copy == "tma" else self.for_this_loop).extend(allocations)

        free = self.value("ring.acquire", I64, ring, called="free")
        for load, buffer in zip(loads, buffers, strict=True):
            self.loc = load.loc
            tensor, *origin, _ = self.args(load)
            stage = self.stage(load, buffer, free, "")
            if copy == "tma":
                attrs = {key: load.attrs[key] for key in ("axes", "multicast") if key in load.attrs}
                self.effect("tma.load", stage, tensor, ring, free, *origin, **attrs)
            else:
                self.effect("tile.cp_async", stage, tensor, *origin, axes=load.attrs["axes"], ring=True)
        self.loc = loads[0].loc
        self.effect("ring.commit", ring)
        full = self.value("ring.wait", I64, ring, called="full")
        for load, buffer in zip(loads, buffers, strict=True):
            self.loc = load.loc
            self.replaced[load.result] = self.stage(load, buffer, full, load.result.name)
        self.loc = outer_loc
        return ring

    def buffer(self, load: Op, stages: int) -> Value:
        type = TensorType((stages, *load.result.shape), load.result.dtype, "shared")
        buffer = Value(type, f"{load.result.name or load.operand('tensor').name}_slots")
        contiguous = window_of(load).contiguous_axis
        assert contiguous is not None
        attrs = {"swizzle": self.swizzle, "role": "ring", "contiguous": contiguous + 1}
        self.append(Op("tile.shared.alloc", (), (buffer,), attrs, (), load.loc))
        return buffer

    def stage(self, load: Op, buffer: Value, index: Value, called: str) -> Value:
        return self.value(
            "tile.slot", replace(load.result.tensor, space="shared"), buffer, index, called=called
        )
