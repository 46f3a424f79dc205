"""How a dot is shared among warps: its instruction, and the layouts of its three tiles."""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore import dtypes
from tileexplore.dtypes import DType
from tileexplore.hardware.mma import Mma
from tileexplore.hardware.target import Target
from tileexplore.hardware.targets import MMAS
from tileexplore.ir.core import Op
from tileexplore.ir.query.memory import tile_bytes
from tileexplore.linear.digits import REG, WARP, Digit, Layout
from tileexplore.passes.layouts.register_layouts import coalesced, project

FMA = "fma"  # the instruction of a dot that runs on scalar multiply-adds
_SHARE_FOR_SUMS = 0.7  # of a thread's registers: operands and addresses take the rest


def mma_of(op: Op) -> Mma | None:
    """The tensor-core instruction that was chosen for a dot, or for a step of one."""
    return MMAS.get(op.attrs.get("instruction", FMA))


def is_async(op: Op) -> bool:
    return (mma := mma_of(op)) is not None and mma.is_async


def dot_sizes(dot: Op) -> tuple[int, int, int]:
    (m, k), (_, n) = dot.operand("a").shape, dot.operand("b").shape
    return m, n, k


def input_dtype(dot: Op) -> DType:
    """What the instruction multiplies."""
    dtype, mma = dot.operand("a").dtype, mma_of(dot)
    return mma.widened.get(dtype, dtype) if mma else dtype


def sums_apart(dot: Op) -> bool:
    """Where the instruction sums in few bits, the dot's own sum is then added in float32."""
    mma = mma_of(dot)
    return mma is not None and dot.operand("a").dtype in mma.coarse and dot.attrs.get("precision") != "fast"


def instructions_for(dot: Op, target: Target) -> list[Mma]:
    """Those that take its dtype, the fastest first."""
    dtype, is_tf32 = dot.operand("a").dtype, dot.attrs.get("precision") == "tf32"
    taking = [mma for mma in target.mma if dtype in (*mma.dtypes, *mma.widened)]
    return [mma for mma in taking if dtype is not dtypes.float32 or is_tf32 or mma.is_exact]


def _why_uneven(mma: Mma, dot: Op) -> str | None:
    (m, n, k), depth = dot_sizes(dot), mma.depth(dot.operand("a").dtype)
    if m % mma.rows or n % mma.columns or k % depth:
        steps = f"{mma.rows}, {mma.columns} and {depth}"
        return f"tensor cores need m, n and k to be multiples of {steps}, got {m}, {n} and {k}"
    return None


def why_no_tensor_cores(dot: Op, target: Target) -> str | None:
    """By the last instruction that takes its dtype, which asks the least."""
    dtype = dot.operand("a").dtype
    if not target.mma:
        return f"{target.name} has no tensor cores that we use"
    if taking := instructions_for(dot, target):
        return _why_uneven(taking[-1], dot)
    if dtype is dtypes.float32 and any(dtype in mma.dtypes for mma in target.mma):
        return 'float32 inputs stay exact, unless the dot is given precision="tf32"'
    return f"its inputs are {dtype}"


def idles_warps(mma: Mma, dot: Op, warps: int, whole_rows: bool) -> bool:
    """Whether the tile has fewer of this instruction's tiles, or rows of them, than there are warps."""
    m, n, _ = dot_sizes(dot)
    return mma.warps == 1 and m // mma.rows * (1 if whole_rows else n // mma.columns) < warps


def why_not(mma: Mma, dot: Op, warps: int) -> str | None:
    """Why a dot that suits tensor cores cannot take this instruction."""
    m, n, _ = dot_sizes(dot)
    if m % mma.rows:
        return f"{mma.name} needs a multiple of {mma.rows} rows, but the tile has {m}"
    if warps % mma.warps:
        return f"{mma.name} needs a multiple of {mma.warps} warps, but there are {warps}"
    if mma.warps == 1:
        return _why_uneven(mma, dot)
    split = warpgroup_split(mma, m, n, warps)
    if split is None or (dot.result.dtype.is_integer and n // split[1] % (mma.integer_columns or 1)):
        return f"a {m}x{n} tile cannot be cut into {warps // mma.warps} parts that suit {mma.name}"
    return None


def default_warps(dot: Op, target: Target) -> int:
    """Enough to keep the accumulator within its share of a thread's registers."""
    m, n, _ = dot_sizes(dot)
    needed = m * n * dot.result.dtype.itemsize // (target.lanes * 4 * target.accumulator_registers)
    if why_no_tensor_cores(dot, target):
        return (8 if needed >= 2 else 4) * max(32 // target.lanes, 1)
    if (mma := target.mma[0]).is_async:
        # Two warpgroups take turns on the tensor cores; one alone leaves them idle between its steps.
        needed = min(needed, 8) if needed <= 12 else needed  # two can take their producer's registers
        least = max(needed, 8 if m >= 2 * mma.rows else 4)
        if fitting := [warps for warps in (4, 8, 12, 16) if warps >= least and not why_not(mma, dot, warps)]:
            # Side by side, warpgroups would each read all of A, and no row would stay in one warp.
            return min(
                fitting, key=lambda warps: warpgroup_split(mma, m, n, warps) != (warps // mma.warps, 1)
            )
    return enough_warps(needed, target)


def enough_warps(needed: float, target: Target) -> int:
    """From 4 to 16, or to 32 where those make only 512 threads."""
    return next((warps for warps in (4, 8) if needed <= warps), 32 if needed > 16 >= target.lanes else 16)


def warps_for_sums(grid: Op, target: Target) -> int:
    """Two accumulators, or one and a tile of scores, may each fit 4 warps and not do so together.

    Beyond 8 warps a block gains no registers. wgmma has two warpgroups already, wherever its rows allow.
    """
    zeros = {op.result for op in grid.walk() if op.name == "tile.splat"}

    def started(ops: Sequence[Op]) -> int:
        sums = (op.result for op in ops if op.name == "tile.dot" and op.operand("acc") in zeros)
        branches = (max(started(each.ops) for each in op.regions) for op in ops if op.name == "scf.if")
        return sum(map(tile_bytes, sums)) + sum(branches)

    most = max(
        sum(tile_bytes(tile) for tile in op.results if tile.is_tile) + started(op.regions[-1].ops)
        for op in grid.walk()
        if op.regions and op.name != "scf.if" and any(inner.name == "tile.dot" for inner in op.walk())
    )
    room = 4 * target.lanes * 4 * target.max_registers_per_thread * _SHARE_FOR_SUMS
    return 8 if most > room and not any(mma.is_async for mma in target.mma) else 0


def warpgroup_split(mma: Mma, m: int, n: int, warps: int) -> tuple[int, int] | None:
    """Warpgroups down and across the tile. Going down is best: each then reads less of A."""
    groups = warps // mma.warps
    for down in range(groups, 0, -1):
        across = groups // down
        fits = m % (mma.rows * down) == 0 and n % (mma.columns * across) == 0
        if groups % down == 0 and fits and n // across <= (mma.most_columns or n):
            return down, across
    return None


def _warp_split(mma: Mma, m: int, n: int, warps: int, whole_rows: bool) -> tuple[int, int]:
    """Warps down and across, using as many as can be and loading the fewest fragments."""
    splits = [
        (down, across)
        for down in range(1, warps + 1)
        for across in range(1, warps // down + 1)
        if warps % (down * across) == 0 and m % (mma.rows * down) == 0 and n % (mma.columns * across) == 0
    ]
    return min(splits, key=lambda s: (-s[0] * s[1], s[1] if whole_rows else m // s[0] + n // s[1]))


def accumulator_layout(dot: Op, warps: int, lanes: int, whole_rows: bool) -> Layout:
    """`whole_rows` keeps each row in one warp if it can, so that the result may feed another dot."""
    (m, n, _), mma = dot_sizes(dot), mma_of(dot)
    if mma is None:
        return coalesced((m, n), 1, 4, warps, lanes)
    split = _warp_split(mma, m, n, warps, whole_rows) if mma.warps == 1 else warpgroup_split(mma, m, n, warps)
    assert split is not None
    down, across = split
    return Layout(
        [
            *mma.accumulator.digits,
            Digit(REG, n // across // mma.columns, 1, mma.columns),
            Digit(REG, m // down // mma.rows, 0, mma.rows),
            Digit(WARP, mma.warps, 0, mma.warp_rows),
            Digit(WARP, down, 0, m // down),
            Digit(WARP, across, 1, n // across),
            Digit(WARP, warps // (mma.warps * down * across), None, 0),
        ]
    )


def tiles_along(mma: Mma, accumulator: Layout, axis: int) -> Digit:
    """The register digit that steps from one instruction's tile to the next."""
    step = mma.accumulator.span(axis)
    found = [d for d in accumulator.of(REG) if d.target == axis and d.stride * d.extent > step]
    if not found:
        return Digit(REG, 1, axis, step)
    # A fragment's own digit merges with this one when a thread has a single tile along the other axis.
    inside = max(step // found[0].stride, 1)
    return Digit(REG, found[0].extent // inside, axis, found[0].stride * inside)


def operand_layout(dot: Op, accumulator: Layout, operand: int, depth: int) -> Layout:
    """Where a (operand 0) or b (operand 1) must be, for `depth` elements along k."""
    k_axis, mma, dtype = 1 - operand, mma_of(dot), input_dtype(dot)
    if mma is None:
        return Layout([Digit(REG, depth, k_axis, 1), *project(accumulator, k_axis).digits])
    steps = Digit(REG, depth // mma.depth(dtype), k_axis, mma.depth(dtype))
    fragment = mma.operand(operand, dtype.itemsize).digits
    return Layout(
        [*fragment, steps, tiles_along(mma, accumulator, operand), *project(accumulator, k_axis).of(WARP)]
    )


def warp_groups(function: Op) -> int:
    """How many parts of a function's compute warps go their own ways: each that runs its own wgmma."""
    mma = next((mma_of(op) for op in function.walk() if is_async(op)), None)
    return function.attrs["warps"] // mma.warps if mma else 1
