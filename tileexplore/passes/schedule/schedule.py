"""Makes every choice that has an option, and writes it down as plain data.

    tile.grid %m, %n {   ->   sched.tile %m, %n {block=[128, 128, 64], warps=8, stages=4, ...} {
      tile.dot ...              tile.dot ... {instruction="wgmma"}

`staging.py` decides how loads reach a dot, and `matrix.py` which instruction it can take.
"""

from __future__ import annotations

from dataclasses import replace
from math import prod

from tileexplore.errors import CompileError
from tileexplore.hardware.mma import Mma
from tileexplore.ir.core import Op, definitions, free_values, walk
from tileexplore.ir.query.memory import WINDOW_OPS, global_vector, tile_bytes, window_of
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.rewriter import Rewriter
from tileexplore.linear.digits import LANE, WARP
from tileexplore.passes.context import Context
from tileexplore.passes.schedule import matrix
from tileexplore.passes.schedule.staging import Staging, plan_staging
from tileexplore.passes.shared.allocate_shared import BUFFER_ALIGNMENT

ELEMENTS_PER_THREAD = 32
STORE_BUFFER_BYTES = 16 * 1024  # left for each store to be staged in, when stages are counted


def schedule(function: Op, context: Context) -> Op:
    return _Scheduler(function, context).run(function)


def _group_rows(dot: Op) -> int:
    """The tiles in flight then cover a near square, and share the most of A and B in L2."""
    m, n, _ = matrix.dot_sizes(dot)
    return 16 if n >= 2 * m else 8


def _tiles_are_alike(grid: Op) -> bool:
    """Whether each tile runs the same loops. If not, the hardware deals them out better than we can."""
    varying = set(grid.region.params)
    for op in walk(grid.region.ops):
        steering = op.operands("start", "stop", "step") if op.name == "scf.for" else op.args
        if not varying.isdisjoint(free_values([op]) if op.name == "scf.while" else steering):
            if op.regions and any(inner.name == "tile.dot" for inner in op.walk()):
                return False
            varying.update(op.results)
    return True


class _Scheduler(Rewriter):
    def __init__(self, function: Op, context: Context) -> None:
        super().__init__()
        self.context = context
        self.ranges = Ranges([function])
        self.defined_by = definitions([function])
        self.grids = [op for op in function.walk() if op.name == "tile.grid"]
        self.decisions: dict[Op, dict[str, object]] = {}

    def visit(self, op: Op) -> None:
        if op.name == "tile.grid":
            self.keep(replace(op, name="sched.tile", attrs={**op.attrs, **self.plan(op)}))
        else:
            self.keep(op.with_attrs(**self.decisions[op]) if op in self.decisions else op)

    def plan(self, grid: Op) -> dict[str, object]:
        options, ops = self.context.options, list(walk(grid.region.ops))
        dots = [op for op in ops if op.name == "tile.dot"]
        warps = self.warps(ops, dots)
        for dot in dots:
            self.decisions[dot] = {"instruction": self.instruction(dot, warps)}

        on_tensor_cores = [dot for dot in dots if self.decisions[dot]["instruction"] != matrix.FMA]
        target = self.context.target
        has_room = (warps + 1) * target.lanes <= target.max_threads_per_block
        may_specialize = options.specialize is not False and has_room
        staged = plan_staging(grid, on_tensor_cores, may_specialize, self.ranges, self.context)
        stages = self.context.most_stages.get(self.grids.index(grid)) or self.stages(staged, ops)
        stages = options.stages or stages
        for load, staging in staged.items():
            own = stages if staging.runs_ahead else 1
            self.decisions[load] = {"copy": staging.copy, "stages": own, "producer": staging.producer}
        specialize = any(staging.producer for staging in staged.values())
        if options.specialize and not specialize:
            self.context.note(
                "schedule", "there is no producer warp: it would have no TMA load to issue", grid
            )

        windows = [window_of(op) for op in ops if op.name in WINDOW_OPS and op.operand("tensor").is_global]
        tiles = [result.shape for op in ops for result in op.results if result.is_tile]
        return {
            "block": max(map(matrix.dot_sizes, dots), key=prod) if dots else max(tiles, key=prod, default=()),
            "warps": warps,
            "stages": stages,
            "vector": max((global_vector(w, self.ranges, options.vector) for w in windows), default=1),
            "swizzle": options.swizzle,
            "order": options.order or (_group_rows(dots[0]) if dots and len(grid.args) > 1 else "row"),
            "persistent": specialize and _tiles_are_alike(grid)
            if options.persistent is None
            else options.persistent,
            "specialize": specialize,
            "sync": options.sync,
        }

    def warps(self, ops: list[Op], dots: list[Op]) -> int:
        pins = {op: op.attrs["layout"].size(WARP) for op in ops if op.name == "tile.pin"}
        largest = max(
            (prod(result.shape) for op in ops for result in op.results if result.is_tile), default=0
        )
        lanes = self.context.target.lanes
        by_size = next((w for w in (4, 8) if largest <= w * lanes * ELEMENTS_PER_THREAD), 16)
        by_dots = max((matrix.default_warps(dot, self.context.target) for dot in dots), default=0)
        warps = self.context.options.warps or max(pins.values(), default=0) or by_dots or by_size
        for pin, needed in pins.items():
            if (given := pin.attrs["layout"].size(LANE)) != lanes:
                raise CompileError(f"a warp has {lanes} lanes, but the distribution has {given}", pin.loc)
            if warps % needed:
                raise CompileError(
                    f"this distribution needs a multiple of {needed} warps, got {warps}", pin.loc
                )
        return warps

    def instruction(self, dot: Op, warps: int) -> str:
        """The fastest that suits it."""
        target, name = self.context.target, dot.result.name
        if why := matrix.why_no_tensor_cores(dot, target):
            self.context.note("slow-path", f"this dot runs on scalar multiply-adds: {why}", dot, name)
            return matrix.FMA
        obstacles = {mma.name: self.obstacle(mma, dot, warps) for mma in target.mma}
        chosen = next(each for each, obstacle in obstacles.items() if not obstacle)
        if why := obstacles[target.mma[0].name]:
            self.context.note("slow-path", f"this dot uses {chosen}: {why}", dot, name)
        return chosen

    def obstacle(self, mma: Mma, dot: Op, warps: int) -> str | None:
        why = matrix.why_not(mma, dot, warps)
        sources = [self.defined_by.get(operand) for operand in dot.operands("a", "b")]
        loads = {
            operand: window_of(op) for operand, op in enumerate(sources) if op and op.name == "tile.load"
        }
        if mma.reads_shared and any(window.tensor.space == "shared" for window in loads.values()):
            why = f"an operand is read from your own shared tile, and {mma.name} takes only its own layouts"
        for operand, window in loads.items():
            tensor = window.tensor
            if tensor.is_global and mma.needs_k_major(tensor.dtype) and window.contiguous_axis == operand:
                why = f"{mma.name} needs {tensor.dtype} to be contiguous along k, and {tensor.name} is not"
        return why

    def stages(self, staged: dict[Op, Staging], ops: list[Op]) -> int:
        """As many as seem to fit, up to the number past which more seldom help."""
        ahead = {load: staging for load, staging in staged.items() if staging.runs_ahead}
        if not ahead:
            return 1
        fixed = [
            op.result for op in ops if op.name == "tile.shared.alloc" or (op in staged and op not in ahead)
        ]
        stores = sum(op.name == "tile.store" and op.operand("tile").is_tile for op in ops)
        room = self.context.target.shared_bytes_per_block - BUFFER_ALIGNMENT - sum(map(tile_bytes, fixed))
        stage = sum(tile_bytes(load.result) for load in ahead)
        with_one, with_two = (
            (room - max(stores, 1) * count * STORE_BUFFER_BYTES) // stage for count in (1, 2)
        )
        if all(staging.copy != "tma" for staging in ahead.values()):
            return max(1, min(3, with_one))
        return max(1, min(4, with_one), min(8, with_two))
