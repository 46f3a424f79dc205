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
from tileexplore.hardware.target import Target
from tileexplore.hardware.targets import MMAS
from tileexplore.ir.core import Op, Value, definitions, free_values, users, walk
from tileexplore.ir.query.memory import (
    VECTOR_BYTES,
    WINDOW_OPS,
    changing_storage,
    global_vector,
    storage,
    tile_bytes,
    window_of,
)
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.query.runs import INDEXED_OPS, Runs
from tileexplore.ir.query.uses import is_global_read
from tileexplore.ir.rewriter import Rewriter
from tileexplore.linear.digits import LANE, WARP
from tileexplore.passes.context import Context
from tileexplore.passes.options import Options
from tileexplore.passes.schedule import matrix
from tileexplore.passes.schedule.staging import Stager, Staging
from tileexplore.passes.shared.access_plans import atomic_vector
from tileexplore.passes.shared.allocate_shared import BUFFER_ALIGNMENT

ELEMENTS_PER_THREAD = 32
STORE_BUFFER_BYTES = 16 * 1024  # left for each store to be staged in, when stages are counted
USUAL_STAGES = 8
CACHED_RING_BYTES = 128 * 1024
_STORES = ("tile.store", "tile.atomic", "tile.scatter")


def schedule(function: Op, context: Context) -> Op:
    return _Scheduler(function, context).run(function)


def tile_order(grid: Op, options: Options) -> str | int:
    """In groups of rows, the tiles in flight cover a near square, and share the most of A and B in L2."""
    dot = next((op for op in grid.walk() if op.name == "tile.dot"), None)
    if options.order or not dot or len(grid.args) < 2:
        return options.order or "row"
    m, n, _ = matrix.dot_sizes(dot)
    return 16 if n >= 2 * m else 8


def takes_too_much(function: Op, target: Target, is_sharing: bool) -> bool:
    """Whether fewer stages would let it fit, or let in the second block that it wants."""
    stages, size = function.attrs["stages"], function.attrs["shared_bytes"]
    rings = (op.attrs for op in function.walk() if op.name == "ring.new")
    spare = sum(ring["bytes"] * max(ring["stages"] - 2, 0) for ring in rings)
    half = target.shared_bytes_per_sm // 2 - target.reserved_shared_bytes
    return stages > 1 and (
        size > target.shared_bytes_per_block or (is_sharing and size - spare <= half < size)
    )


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
        self.runs = Runs([function], self.ranges)
        self.defined_by, self.used_by = definitions([function]), users([function])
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
        warps = self.warps(grid, ops, dots)
        for dot in dots:
            self.decisions[dot] = {"instruction": self.instruction(dot, warps, len(dots) > 1)}

        mmas = {dot: MMAS.get(str(self.decisions[dot]["instruction"])) for dot in dots}
        staged = Stager(grid, mmas, warps, self.ranges, self.context).plan()
        stages = self.context.most_stages.get(self.grids.index(grid)) or self.stages(grid, staged, warps)
        stages = options.stages or stages
        for load, staging in staged.items():
            own = stages if staging.runs_ahead else 1
            self.decisions[load] = {"copy": staging.copy, "stages": own, "producer": staging.producer}
        by_tma = [load for load, staging in staged.items() if staging.copy == "tma"]
        for load in by_tma if options.evict_first else ():
            self.decisions[load]["evict_first"] = True
        if options.evict_first and not by_tma:
            self.context.note("schedule", "evict_first=True has no effect: nothing is loaded by TMA", grid)
        for op in (op for op in ops if op.name in INDEXED_OPS):
            axis, width, limit = self.runs.rows(op, options.vector)
            if width * op.operand("tensor").dtype.itemsize < VECTOR_BYTES:
                self.context.fall_back("vector", op, limit)
            if "combine" in op.attrs:
                width = min(
                    width, atomic_vector(op.operand("tensor"), op.attrs["combine"], self.context.target)
                )
            if axis is not None:
                self.decisions.setdefault(op, {}).update(axis=axis, width=width)
        specialize = any(staging.producer for staging in staged.values())
        if options.specialize and not specialize:
            self.context.note("schedule", "there is no producer warp: it would have no copy to issue", grid)

        windows = [window_of(op) for op in ops if op.name in WINDOW_OPS and op.operand("tensor").is_global]
        tiles = [result.shape for op in ops for result in op.results if result.is_tile]
        return {
            "block": max(map(matrix.dot_sizes, dots), key=prod) if dots else max(tiles, key=prod, default=()),
            "warps": warps,
            "stages": stages,
            "vector": max((global_vector(w, self.ranges, options.vector) for w in windows), default=1),
            "swizzle": options.swizzle,
            "order": tile_order(grid, options),
            "persistent": specialize and _tiles_are_alike(grid)
            if options.persistent is None
            else options.persistent,
            "specialize": specialize,
            "sync": options.sync,
        }

    def warps(self, grid: Op, ops: list[Op], dots: list[Op]) -> int:
        pins = {op: op.attrs["layout"].size(WARP) for op in ops if op.name == "tile.pin"}
        largest = max(
            (prod(result.shape) for op in ops for result in op.results if result.is_tile), default=0
        )
        lanes = self.context.target.lanes
        by_size = matrix.enough_warps(largest / (lanes * ELEMENTS_PER_THREAD), self.context.target)
        by_dots = max((matrix.default_warps(dot, self.context.target) for dot in dots), default=0)
        by_dots = by_dots and max(by_dots, matrix.warps_for_sums(grid, self.context.target))
        warps = self.context.options.warps or max(pins.values(), default=0) or by_dots or by_size
        for pin, needed in pins.items():
            if (given := pin.attrs["layout"].size(LANE)) != lanes:
                raise CompileError(f"a warp has {lanes} lanes, but the distribution has {given}", pin.loc)
            if warps % needed:
                raise CompileError(
                    f"this distribution needs a multiple of {needed} warps, got {warps}", pin.loc
                )
        return warps

    def instruction(self, dot: Op, warps: int, may_chain: bool) -> str:
        """The fastest that suits it."""
        target = self.context.target
        if why := matrix.why_no_tensor_cores(dot, target):
            self.context.fall_back("instruction", dot, why)
            return matrix.FMA
        *larger, least = matrix.instructions_for(dot, target)
        taking = [*(mma for mma in larger if not matrix.idles_warps(mma, dot, warps, may_chain)), least]
        obstacles = {mma.name: self.obstacle(mma, dot, warps) for mma in taking}
        chosen = next(each for each, obstacle in obstacles.items() if not obstacle)
        if why := obstacles[taking[0].name]:
            self.context.fall_back("instruction", dot, why)
        return chosen

    def source(self, operand: Value) -> tuple[Op | None, bool]:
        """The op behind a dot's operand, and whether it is transposed on the way."""
        op, transposed = self.defined_by.get(operand), False
        while op and op.name == "tile.transpose":
            transposed ^= op.attrs["order"] == (1, 0)
            op = self.defined_by.get(op.operand("tile"))
        return op, transposed

    def obstacle(self, mma: Mma, dot: Op, warps: int) -> str | None:
        """Any a can come by way of registers, but b must lie in shared memory as the instruction wants."""
        loads = [self.defined_by.get(operand) for operand in dot.operands("a", "b")]
        if mma.reads_shared and any(op and op.name == "tile.load" and not is_global_read(op) for op in loads):
            return f"an operand is read from your own shared tile, and {mma.name} takes only its own layouts"
        load, transposed = self.source(dot.operand("b"))
        if load and is_global_read(load) and mma.needs_k_major((tensor := load.operand("tensor")).dtype):
            axis = (
                self.runs.rows(load).axis if load.name == "tile.gather" else window_of(load).contiguous_axis
            )
            if axis == 1 - transposed:
                return f"{mma.name} needs {tensor.dtype} to be contiguous along k, and {tensor.name} is not"
        return matrix.why_not(mma, dot, warps)

    def pauses(self, loop: list[Op], grid: Op, staged: dict[Op, Staging]) -> bool:
        """Whether a loop has several dots, computes an operand, or waits for a tile that it also writes."""
        if len(dots := [op for op in loop if op.name == "tile.dot"]) != 1:
            return bool(dots)
        sources, changing = (
            [self.source(tile)[0] for tile in dots[0].operands("a", "b")],
            changing_storage(grid),
        )
        late = (op for op in loop if is_global_read(op) and storage(op.operand("tensor")) in changing)
        return any(op in loop and op not in staged for op in sources) or any(op.result.is_tile for op in late)

    def stages(self, grid: Op, staged: dict[Op, Staging], warps: int) -> int:
        """As many as seem to fit, up to the number past which more seldom help."""
        ops, target = list(walk(grid.region.ops)), self.context.target
        ahead = {load: staging for load, staging in staged.items() if staging.runs_ahead}
        if not ahead:
            return 1
        fixed = [
            op.result for op in ops if op.name == "tile.shared.alloc" or (op in staged and op not in ahead)
        ]
        # A computed b goes through shared memory, as does a computed a that is transposed.
        for a, b in (dot.operands("a", "b") for dot in ops if dot.name == "tile.dot"):
            computed = [tile for tile in (a, b) if self.source(tile)[0] not in staged]
            fixed += [tile for tile in computed if tile is b or self.source(tile)[1]]
        stored = [op.operand("tile") for op in ops if op.name in _STORES and op.operand("tensor").is_global]
        sizes = [tile_bytes(tile) for tile in stored if tile.is_tile] or [STORE_BUFFER_BYTES]
        room = target.shared_bytes_per_block - BUFFER_ALIGNMENT - sum(map(tile_bytes, fixed))
        stage = sum(tile_bytes(load.result) for load in ahead)
        with_one, with_two = (
            (room - sum(min(size, count * STORE_BUFFER_BYTES) for size in sizes)) // stage for count in (1, 2)
        )
        if not any(staging.copy == "tma" or staging.producer for staging in ahead.values()):
            return max(1, min(3, with_one))
        most = max(min(2, room // stage), 1, min(4, with_one), min(USUAL_STAGES, with_two))
        if 2 * USUAL_STAGES * stage > target.shared_bytes_per_sm:  # no second block would fit anyway
            most = max(most, with_two)
        # One warpgroup leaves the tensor cores idle while it waits, so a second block should fit beside it.
        beside = (room - target.shared_bytes_per_sm // 2 - len(sizes) * STORE_BUFFER_BYTES) // stage
        loops = [list(op.walk()) for op in ops if op.name in ("scf.for", "scf.while")]
        if warps <= 4 and beside >= 2 and any(self.pauses(loop, grid, staged) for loop in loops):
            self.context.sharing.add(self.grids.index(grid))
            return min(most, beside)
        # What shared memory leaves of the SM's memory is the L1 cache, which a loop's other loads need.
        needs_cache = any(is_global_read(op) and op not in staged for loop in loops for op in loop)
        return min(most, max(4, CACHED_RING_BYTES // stage)) if needs_cache else most
