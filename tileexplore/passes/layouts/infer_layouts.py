"""Gives every register tile its layout, and makes each change of layout visible.

    %c = arith.add %a, %b    ->    %b2 = tile.convert %b
                                   %c = arith.add %a, %b2 : tile.tensor<..., #reg0>

A tile is converted once, where it is defined. A dot's operand that is not already where the
instruction wants it goes to shared memory instead.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op, Region, Value, free_values
from tileexplore.ir.ops import is_pure
from tileexplore.ir.query.memory import SECTOR_BYTES, tile_bytes
from tileexplore.ir.query.uses import READ_OPS, SHAPE_OPS
from tileexplore.ir.rewriter import Rewriter
from tileexplore.linear.digits import REG, Layout
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.expand_conversions import reshape_through_shared, to_shared
from tileexplore.passes.layouts.expand_shuffles import MOVE_OPS, moved_tiles
from tileexplore.passes.layouts.plan import LayoutPlan, operand_layout, result_layout
from tileexplore.passes.layouts.register_layouts import adjacent, coalesced, is_replicated
from tileexplore.passes.schedule import matrix
from tileexplore.passes.schedule.staging import GATHERING_WARPS

KEPT_BYTES = 64 * 4  # of one operand's fragments, that a thread may hold through a loop


def _kept_bytes(dot: Op, target: Target) -> int:
    """With few registers, a thread holds an operand only where shared memory cannot, though it may spill."""
    if target.max_registers_per_thread > 256:
        return KEPT_BYTES
    is_crowded = sum(map(tile_bytes, dot.operands("a", "b"))) >= target.shared_bytes_per_block
    return 4 * target.max_registers_per_thread * is_crowded


@dataclass(frozen=True)
class InShared:
    contiguous: int | None = None  # the axis that must be, if any


Wish = Layout | InShared | None  # None for an operand that is no tile


def infer_layouts(function: Op, context: Context) -> Op:
    return _Applier(function, context).run(function)


def _with_invariant_operand(loop: Op) -> Iterator[Op]:
    """The dots whose first operand is the same in every iteration, wherever it is computed."""
    varying: set[Value] = set()
    for op in loop.walk():
        if op.name == "tile.dot" and op.operand("a") not in varying:
            yield op
        if op.regions or not is_pure(op) or not varying.isdisjoint(op.args):
            varying.update(op.results, *(region.params for region in op.regions))
        if op is loop:  # what it hands on unchanged
            body = loop.regions[-1]
            varying -= {
                old for old, new in zip(body.params[::-1], body.yielded[::-1], strict=False) if old is new
            }


class _Applier(Rewriter):
    def __init__(self, function: Op, context: Context) -> None:
        super().__init__()
        self.context = context
        self.plan = LayoutPlan(function, context.target, context.options.vector)
        # Chips with no asynchronous copy may have more registers than shared memory for what a loop keeps.
        loops = [op for op in self.plan.ops if op.name in ("scf.for", "scf.while")]
        self.invariant = {
            (dot, value)
            for loop in (() if context.target.has("cp.async") else loops)
            for value in free_values([loop])
            for dot in loop.walk()
            if dot.name == "tile.dot" and value in dot.args
        }
        self.same_first_operand = {dot for loop in loops for dot in _with_invariant_operand(loop)}
        self.wishes: dict[Value, dict[Wish, None]] = {}
        self.versions: dict[tuple[Value, Wish], Value] = {}
        self.yields_for: dict[Op, Sequence[Value]] = {
            region.ops[-1]: op.results for op in self.plan.ops for region in op.regions if region.yielded
        }
        for op in reversed(self.plan.ops):  # a cheap tile's users say which copies of it to make
            for layout in self.working_layouts(op):
                for arg, wish in zip(op.args, self.operand_wishes(op, layout), strict=True):
                    if wish is not None:
                        self.wishes.setdefault(arg, {})[wish] = None

    def home(self, tile: Value) -> Layout:
        return (self.plan.default(tile) if tile in self.plan.cheap else self.plan[tile]).layout

    def working_layouts(self, op: Op) -> list[Layout | None]:
        """The layout that the op computes its result in: one for each copy, if it is cheap."""
        if op.regions or len(op.results) != 1 or not op.result.is_tile:
            return [None]
        if op.result in self.plan.cheap:
            wishes = self.wishes.get(op.result, ())
            return list(dict.fromkeys(w if isinstance(w, Layout) else self.home(op.result) for w in wishes))
        if op in self.plan.anchors:
            return [self.plan.anchors[op].layout]
        if op.name == "tile.gather" and (rows := self.row_layout(op)):
            return [rows]
        if op.name == "tile.reduce":
            return [result_layout(op, self.home(op.operand("tile")))]
        return [self.home(op.result)]

    def operand_wishes(self, op: Op, layout: Layout | None) -> list[Wish]:
        if op.name == "tile.dot":
            assert layout is not None
            return [self.dot_wish(op, layout, 0), self.dot_wish(op, layout, 1), layout]
        if op.name in ("tile.cp_gather", "tile.scatter") and (rows := self.row_layout(op)):
            return [rows if arg.is_tile else None for arg in op.args]
        if op.name in MOVE_OPS:
            moved = [self.home(tile) for tile in moved_tiles(op)]
            return [*moved, *(layout if arg.is_tile else None for arg in op.args[len(moved) :])]
        if op.name in SHAPE_OPS:
            assert layout is not None
            return [operand_layout(op, layout) or self.home(op.operand("tile"))]
        if op.regions or op.name == "scf.yield":
            results = self.yields_for.get(op, op.results)
            carried = [self.home(result) if result.is_tile else None for result in results]
            skipped = len(op.args) - len(carried)
            return [carried[i - skipped] if arg.is_tile else None for i, arg in enumerate(op.args)]
        tiles = sorted((arg for arg in op.args if arg.is_tile), key=lambda tile: tile in self.plan.cheap)
        if tiles and (layout is None or op.name == "tile.reduce"):
            layout = self.home(tiles[0])
        return [layout if arg.is_tile else None for arg in op.args]

    def row_layout(self, op: Op) -> Layout | None:
        """For a staged gather; and for others, if the tile's own layout would take parts of sectors."""
        if "axis" not in op.attrs:
            return None
        shape, axis, warps = op.operand("mask").shape, op.attrs["axis"], self.plan.warps
        if op.name == "tile.cp_gather":
            warps = GATHERING_WARPS if op.attrs["producer"] else warps
            return coalesced(shape, axis, op.attrs["width"], warps, self.plan.lanes, whole_vectors=True)
        tile, rows = (
            op.result if op.results else op.operand("tile"),
            coalesced(shape, axis, op.attrs["width"], warps, self.plan.lanes),
        )
        own, best = (adjacent(layout, axis) * tile.dtype.itemsize for layout in (self.home(tile), rows))
        fits = tile_bytes(tile) <= self.context.target.shared_bytes_per_block // 3
        return rows if own < min(SECTOR_BYTES, best) and fits and not is_replicated(self.home(tile)) else None

    def dot_wish(self, dot: Op, accumulator: Layout, operand: int) -> Wish:
        tile, mma = dot.args[operand], matrix.mma_of(dot)
        if not tile.is_tile:
            return None
        in_shared = InShared(1 - operand if mma and mma.needs_k_major(tile.dtype) else None)
        if mma and "reg" not in (mma.a_from, mma.b_from)[operand]:
            return in_shared
        # ptxas 13.0 reuses the registers of wgmma's operand, though the next iteration needs them.
        if mma and mma.is_async and dot in self.same_first_operand:
            return in_shared
        wanted = matrix.operand_layout(dot, accumulator, operand, matrix.dot_sizes(dot)[2])
        if tile in self.plan.cheap and mma:
            return wanted
        is_kept = (
            mma
            and (dot, tile) in self.invariant
            and wanted.size(REG) * tile.dtype.itemsize <= _kept_bytes(dot, self.context.target)
        )
        return wanted if is_kept or self.home(tile) == wanted else in_shared

    def laid_out(self, value: Value, layout: Layout | None) -> Value:
        return Value(replace(value.tensor, layout=layout), value.name) if value.is_tile else value

    def visit_region(self, region: Region) -> Region:
        params = tuple(self.laid_out(p, self.home(p)) if p.is_tile else p for p in region.params)
        with self.nested() as ops:
            self.provide(region.params, params)
            self.visit_all(region.ops)
        return Region(params, tuple(ops))

    def visit(self, op: Op) -> None:
        for layout in self.working_layouts(op):
            wishes = self.operand_wishes(op, layout)
            args = tuple(
                self.versions[pair] if pair[1] else pair[0] for pair in zip(op.args, wishes, strict=True)
            )
            results = tuple(self.laid_out(r, layout or self.home(r)) if r.is_tile else r for r in op.results)
            if op.name == "tile.reshape" and layout and operand_layout(op, layout) is None:
                results = (reshape_through_shared(self, args[0], results[0]),)
            else:
                self.append(
                    Op(op.name, args, results, op.attrs, tuple(map(self.visit_region, op.regions)), op.loc)
                )
            self.provide(op.results, results, op)

    def provide(self, old: Sequence[Value], new: Sequence[Value], source: Op | None = None) -> None:
        """Records new tiles, and makes the other versions of them that are wished for."""
        for tile, made in zip(old, new, strict=True):
            if not tile.is_tile:
                continue
            self.versions[tile, made.layout] = made
            self.context.reasons[made] = self.reason(tile, source)
            for wish in self.wishes.get(tile, ()):
                if (tile, wish) in self.versions:
                    continue
                if isinstance(wish, InShared):
                    attrs = {} if wish.contiguous is None else {"contiguous": wish.contiguous}
                    swizzle = self.context.options.swizzle
                    self.versions[tile, wish] = to_shared(
                        self, made, swizzle=swizzle, role="operand", **attrs
                    )
                elif isinstance(wish, Layout) and tile not in self.plan.cheap:
                    converted = self.value(
                        "tile.convert", replace(made.tensor, layout=wish), made, called=tile.name
                    )
                    self.versions[tile, wish] = converted
                    self.context.reasons[converted] = "converted, to meet a tile that has this layout"

    def reason(self, tile: Value, source: Op | None) -> str:
        if tile not in self.plan.cheap:
            return (self.plan.anchors[source] if source in self.plan.anchors else self.plan[tile]).why
        if source and source.name in READ_OPS:
            return "it is read straight into the registers where its user wants it"
        return "it is cheap to compute, so it is made in the layout that its user wants"
