"""Gives each shared buffer the layout under which its accesses take the fewest wavefronts.

    %s = tile.shared.alloc {swizzle="auto"} : tile.tensor<64x64, f16, space=shared>
      ->  ... : tile.tensor<64x64, f16, space=shared, #shared0>

Candidates are scored with the bank model against every access. A buffer that TMA or wgmma touches
has only the hardware's own layouts to choose from.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from tileexplore.errors import CompileError
from tileexplore.ir.core import Op, Value, definitions, walk
from tileexplore.ir.query.memory import VECTOR_BYTES, WINDOW_OPS, accessed, root_buffer, window_of
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.rewriter import Rewriter
from tileexplore.linear.digits import REG, Layout
from tileexplore.passes.context import Context
from tileexplore.passes.graph.align_slices import starts_early
from tileexplore.passes.schedule import matrix
from tileexplore.passes.shared import buffer_layouts
from tileexplore.passes.shared.access_plans import lane_cells, offsets, plan_copy, plan_shared, stage_layout
from tileexplore.passes.shared.buffer_layouts import Candidate, swizzle_period

SAMPLED_INSTRUCTIONS = 4  # of the first warp's; the rest repeat their pattern


def choose_swizzles(function: Op, context: Context) -> Op:
    return _Chooser(function, context).run(function)


def bank_instruction(instruction: str) -> str:
    """The instruction of the bank model that stands for this one."""
    return instruction.replace("cp.async", "st").replace("red", "st")


class _Chooser(Rewriter):
    def __init__(self, function: Op, context: Context) -> None:
        super().__init__()
        self.context, self.target, self.warps = context, context.target, function.attrs["warps"]
        self.ranges = Ranges([function])
        self.defined_by = definitions([function])
        self.uses: dict[Value, list[tuple[Op, int]]] = {}
        for op in walk([function]):
            for position, arg in enumerate(op.args):
                if arg.space == "shared":
                    self.uses.setdefault(root_buffer(arg, self.defined_by), []).append((op, position))

    def visit(self, op: Op) -> None:
        if op.name == "tile.shared.alloc":
            layout, why = self.choose(op)
        elif op.name == "tile.slot":
            whole = self.new(op.operand("buffer"))
            layout, why = self.stage_of(whole, op), self.context.reasons[whole]
        elif op.attrs.get("transposed"):
            whole = self.new(op.operand("buffer"))
            layout, why = whole.layout.renamed({0: 1, 1: 0}), self.context.reasons[whole]
        else:
            self.keep(op)
            return
        result = self.replaced[op.result] = Value(replace(op.result.tensor, layout=layout), op.result.name)
        self.context.reasons[result] = why
        self.append(replace(op, args=self.args(op), results=(result,)))

    def stage_of(self, buffer: Value, op: Op) -> Layout:
        steps, period = buffer.layout.of(0), swizzle_period(buffer.layout.swizzle)
        if any(step.stride % period for step in steps):
            raise CompileError(
                f"{buffer.name}'s swizzle runs across its first axis, so copy it whole", op.loc
            )
        return stage_layout(buffer.layout)

    def choose(self, allocation: Op) -> tuple[Layout, str]:
        if (given := allocation.attrs.get("layout")) is not None:
            return given, "you gave its descriptor" if allocation.attrs.get(
                "user"
            ) else "row-major, to be reshaped"
        accesses = self.distinct_accesses(allocation.result)
        scored: list[tuple[int, Candidate]] = []
        for candidate in self.candidates(allocation):
            cost, ideal = self.score(candidate.layout, allocation.result, accesses)
            scored.append((cost, candidate))
            if cost <= ideal:
                break
        best = min(scored, key=lambda entry: entry[0])[1]
        if self.mode(allocation) == "none":
            return best.layout, f'{best.description}, since swizzle="none"'
        if not accesses:
            return best.layout, f"{best.description}: the widest that fits the tile"
        return best.layout, f"{best.description}: no other layout that was tried takes fewer wavefronts"

    def mode(self, allocation: Op) -> str:
        """A buffer's own choice wins over the option."""
        own = allocation.attrs["swizzle"]
        return self.context.options.swizzle if own == "auto" else own

    def candidates(self, allocation: Op) -> Iterator[Candidate]:
        buffer, mode, pad = allocation.result, self.mode(allocation), allocation.attrs.get("pad", 0)
        shape, size, uses = buffer.shape, buffer.dtype.itemsize, self.uses.get(buffer, [])
        has_stages = len(shape) > 1 and any(op.name == "tile.slot" for op, _ in uses)
        row_bytes = self.target.banks.row_bytes
        stage_step = row_bytes // size if has_stages else 0
        axes = self.contiguous_axes(allocation)
        if any(op.name in ("tma.load", "tma.store", "tile.mma", "tile.cp_gather") for op, _ in uses):
            span = self.wgmma_span(buffer, axes[0])
            *swizzled, plain = buffer_layouts.hardware_layouts(shape, size, axes[0], stage_step, span)
            swizzled = swizzled if len(shape) - has_stages > 1 else []  # a vector has no rows to swizzle by
            by_rows = any(
                op.name == "tma.load" and starts_early(window_of(op), self.ranges) for op, _ in uses
            )
            swizzled = swizzled[:1] if by_rows else swizzled  # each row must start on 128 bytes
            yield from (
                [plain]
                if mode == "none" or not swizzled
                else swizzled
                if mode == "xor" or by_rows
                else [*swizzled, plain]
            )
            return
        if mode != "xor":
            yield from (buffer_layouts.plain_layout(shape, axis, pad, stage_step) for axis in axes)
        if mode == "xor" or (mode == "auto" and not pad):
            for axis in axes:
                yield from buffer_layouts.xor_layouts(shape, size, axis, pad, stage_step, row_bytes)
            if allocation.attrs.get("role") == "operand" and not self.target.has("ldmatrix"):
                # Parts of rows suit a tile that is stored one way and read the other.
                for panel, axis in product((row_bytes // 2, row_bytes // 4), reversed(axes)):
                    yield from buffer_layouts.xor_layouts(
                        shape, size, axis, pad, stage_step, row_bytes, panel
                    )
        if mode == "auto" and not pad:
            for axis in axes:
                yield from buffer_layouts.padded_layouts(shape, size, axis, stage_step)

    def contiguous_axes(self, allocation: Op) -> list[int]:
        """Where elements might be neighbours: along a copy's contiguous axis, or the accesses' vectors."""
        last = len(allocation.result.shape) - 1
        if "contiguous" in allocation.attrs or allocation.attrs.get("user"):
            return [allocation.attrs.get("contiguous", last)]
        tiles = [window_of(op).tile for op, _ in self.uses[allocation.result] if op.name in WINDOW_OPS]
        found = [
            d.target
            for tile in tiles
            for d in tile.layout.of(REG)[:1]
            if d.stride == 1 and isinstance(d.target, int)
        ]
        return list(dict.fromkeys([*found, last]))

    def wgmma_span(self, buffer: Value, axis: int) -> int | None:
        """The length along `axis` of the part of this buffer that one warpgroup reads."""
        spans = []
        for op, position in self.uses[buffer]:
            if mma := matrix.mma_of(op):
                m, n = op.result.shape
                down, across = matrix.warpgroup_split(mma, m, n, self.warps) or (1, 1)
                parts = ((down, 1), (1, across))[position]
                if self.defined_by[op.args[position]].attrs.get("transposed"):
                    parts = parts[::-1]
                spans.append(buffer.shape[axis] // parts[axis - len(buffer.shape)])
        return int(np.gcd.reduce(spans)) if spans else None

    def distinct_accesses(self, buffer: Value) -> list[list[Op]]:
        groups: dict[object, list[Op]] = {}
        for op, position in self.uses.get(buffer, ()):
            if position == 0 and op.name in (*WINDOW_OPS, "tile.cp_async") and op.attrs["axes"]:
                window = window_of(op)
                groups.setdefault((op.name, window.tile.type, window.axes), []).append(op)
        return list(groups.values())

    def score(self, layout: Layout, buffer: Value, accesses: list[list[Op]]) -> tuple[int, int]:
        """Wavefronts and instructions of one warp; and the least that there could be."""
        cost = ideal = 0
        for op, *alike in accesses:
            window, memory, size = window_of(op), layout, buffer.dtype.itemsize
            for _ in range(len(buffer.shape) - len(accessed(op).shape)):
                memory = stage_layout(memory)
            if op.name == "tile.cp_async":
                plan = plan_copy(window, memory, self.ranges, self.context, self.warps)
                origin, axes = [0] * len(window.axes), tuple(range(len(window.axes)))
            else:
                plan = plan_shared(op, window, memory, self.ranges, self.target)
                origin, axes = [max(self.ranges[start].low, 0) for start in window.origin], window.axes
            elements = lane_cells(plan.addressing, len(axes), 1, SAMPLED_INSTRUCTIONS)
            addresses = (offsets(memory, origin, axes, elements) * size).reshape(-1, self.target.lanes)
            phases = self.target.banks.phase_costs(bank_instruction(plan.instruction), addresses)
            count = plan.addressing.size(REG) * (1 + len(alike))
            cost += count * (1 + int(phases.sum()) // len(addresses))
            widest = plan.vector * size == VECTOR_BYTES or plan.vector >= _most_in_a_run(window.tile)
            ideal += count * (1 + int(np.count_nonzero(phases)) // len(addresses)) if widest else 0
        return cost, ideal


def _most_in_a_run(tile: Value) -> int:
    return max((d.extent for d in tile.layout.of(REG) if d.stride == 1), default=1) if tile.is_tile else 1
