"""Split-K: the blocks of a cluster each run a part of one tile's accumulating loop.

    %acc = scf.for 0, %n, 1, %start {split=2}          %part = scf.for (this rank's iterations), (%start or 0)
    the rest                                     ->    %acc = cluster.sum %scratch, %part
                                                       scf.if rank == 0 { the rest }

The parts are added in order of rank, through distributed shared memory, so every run gives the same bits.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tileexplore.dtypes import int64
from tileexplore.ir.builder import Builder
from tileexplore.ir.core import Constant, Op, Value, definitions, users
from tileexplore.ir.ops import is_removable
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.ir.query.memory import tile_bytes, written_storage
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context
from tileexplore.passes.multiblock.multicast import why_no_clusters

SPARE_SHARED_BYTES = 17 * 1024  # left for the epilogue
MOST_SCRATCH_BYTES = 64 * 1024


def split_k(function: Op, context: Context) -> Op:
    parts = context.options.split or 1
    return function if parts == 1 else _Planner(parts, context).run(function)


class _Planner(Rewriter):
    def __init__(self, parts: int, context: Context) -> None:
        super().__init__()
        self.parts, self.context = parts, context
        self.decisions: dict[Op, dict[str, int]] = {}

    def visit(self, op: Op) -> None:
        if op.name == "sched.tile" and (why := why_no_clusters(self.context) or self.plan(op)):
            self.context.note("schedule", f"split={self.parts} has no effect: {why}", op)
        self.keep(op.with_attrs(**self.decisions[op]) if op in self.decisions else op)

    def plan(self, grid: Op) -> str | None:
        """Decides, or says why the grid cannot be split."""
        ops = grid.region.ops
        if synchronises(grid):
            return "the tile puts, signals or waits, which each of the blocks would do again"
        loops = [op for op in ops if op.name == "scf.for" and any(o.name == "tile.dot" for o in op.walk())]
        if not loops:
            return "the tile has no `for` loop with a dot, outside all other loops and branches"
        problems = {loop: _why_not_split(loop, ops[: ops.index(loop)]) for loop in loops}
        if (loop := next((loop for loop in loops if not problems[loop]), None)) is None:
            return problems[loops[0]]

        # The scratch for the sum comes out of the room that the rings were given.
        staged = [op for op in grid.walk() if "copy" in op.attrs]
        ahead = [load for load in staged if load.attrs["stages"] > 1]
        fixed = [
            op for op in grid.walk() if op.name == "tile.shared.alloc" or (op in staged and op not in ahead)
        ]
        scratch = sum(tile_bytes(part) // scratch_rounds(part) for part in loop.results)
        room = self.context.target.shared_bytes_per_block - SPARE_SHARED_BYTES - scratch
        room -= sum(tile_bytes(op.result) for op in fixed)
        stage = sum(tile_bytes(load.result) for load in ahead)
        if room < stage:
            return f"shared memory has no room for {scratch} bytes of partial sums: try a smaller tile"
        stages = self.context.options.stages or min(grid.attrs["stages"], room // max(stage, 1))
        self.decisions |= {load: {"stages": stages} for load in ahead}
        self.decisions |= {grid: {"cluster": self.parts, "stages": stages}, loop: {"split": self.parts}}
        return None


def scratch_rounds(part: Value) -> int:
    """A large tile goes through the scratch by halves, which leaves the rings some room."""
    return 2 if tile_bytes(part) > MOST_SCRATCH_BYTES else 1


def _why_not_split(loop: Op, before: tuple[Op, ...]) -> str | None:
    step, used_by = loop.operand("step"), users(loop.region.ops)
    if not isinstance(step, Constant) or step.value == 0:
        return "the loop's step is not a constant"
    if not is_removable(loop):
        return "the loop writes memory, prints or synchronizes"
    if written_storage(before) or any(inner.name == "tile.print" for op in before for inner in op.walk()):
        return "the code before the loop writes a tensor or prints, and every block would repeat it"
    for carried, yielded in zip(loop.region.params[1:], loop.region.yielded, strict=True):
        if not _only_accumulates(carried, yielded, loop, used_by):
            name = f"`{carried.name}`" if carried.name else "a value"
            return f"the loop carries {name}, and does more with it than add dots to it"
    return None


def _only_accumulates(value: Value, yielded: Value, loop: Op, used_by: Mapping[Value, list[Op]]) -> bool:
    """Whether a carried tile goes round the loop, and any inside it, through nothing but additions."""
    while value.is_tile and len(found := used_by.get(value, [])) == 1 and found[0] in loop.region.ops:
        (user,) = found
        if user.name == "scf.yield":
            return value is yielded
        if user.name == "scf.for":
            at, inner = user.args.index(value) - 3, user.region
            if not _only_accumulates(inner.params[1 + at], inner.yielded[at], user, used_by):
                break
            value = user.results[at]
        elif user.name == "arith.add" or (user.name in ("tile.dot", "arith.fma") and _addend(user) is value):
            value = user.result
        else:
            break
    return False


def share_of_loop(builder: Builder, ops: Sequence[Op], rank: Value) -> None:
    """What the block of this rank, among those that share a tile, does of its ops."""
    (loop,), defined_by = (op for op in ops if "split" in op.attrs), definitions(ops)
    builder.ops.extend(ops[: ops.index(loop)])
    is_first = builder.arith("eq", rank, 0, called="is_first")
    initial = []
    for tile in loop.operands("initial"):
        source, zero = defined_by[tile], Constant(0, tile.dtype)
        is_zero = source.name == "tile.splat" and source.operand("value") == zero
        initial.append(tile if is_zero else builder.arith("select", is_first, tile, zero))
    builder.append(
        replace(loop, args=(*_own_iterations(builder, loop, rank), loop.operand("step"), *initial))
    )
    with builder.when(is_first):
        builder.ops.extend(ops[ops.index(loop) + 1 :])


def _own_iterations(builder: Builder, loop: Op, rank: Value) -> list[Value]:
    """The start and stop of this rank's run of iterations. The runs' lengths differ by one at most."""
    start, stop, step = (builder.cast(bound, int64) for bound in loop.operands("start", "stop", "step"))
    assert isinstance(step, Constant)
    span = builder.arith("sub", *((stop, start) if step.value > 0 else (start, stop)))
    iterations = builder.arith("cdiv", builder.arith("max", span, 0), abs(step.value), called="turns")

    def boundary(part: Value) -> Value:
        done = builder.arith("floordiv", builder.arith("mul", iterations, part), loop.attrs["split"])
        return builder.arith("add", start, builder.arith("mul", done, step))

    end = builder.arith("min" if step.value > 0 else "max", boundary(builder.arith("add", rank, 1)), stop)
    return [builder.cast(bound, loop.operand("start").dtype) for bound in (boundary(rank), end)]


def _addend(op: Op) -> Value:
    return op.operand("acc" if op.name == "tile.dot" else "c")
