"""How a dot is shared among warps: its instruction, and the layouts of its three tiles."""

from __future__ import annotations

from tileexplore import dtypes
from tileexplore.dtypes import DType
from tileexplore.hardware.targets import Target
from tileexplore.ir.core import Op
from tileexplore.layout.digits import REG, WARP, Digit, Layout
from tileexplore.layout.fragments import MMA_C, mma_operand
from tileexplore.passes.register_layouts import coalesced, project

WARPGROUP = 4  # warps
WGMMA_ROWS, WGMMA_MAX_COLUMNS = 64, 256
MMA_ROWS, MMA_COLUMNS = 16, 8
MMA_DEPTH_BYTES = 32
FLOAT8 = (dtypes.float8_e4m3fn, dtypes.float8_e5m2)


def dot_sizes(dot: Op) -> tuple[int, int, int]:
    (m, k), (_, n) = dot.args[0].shape, dot.args[1].shape
    return m, n, k


def input_dtype(dot: Op) -> DType:
    """What the instruction multiplies. Not every mma.sync takes float8, but float16 holds it exactly."""
    dtype = dot.args[0].dtype
    return dtypes.float16 if dtype in FLOAT8 and dot.attrs["instruction"] == "mma.sync" else dtype


def sums_apart(dot: Op) -> bool:
    """wgmma sums float8 products in about 14 bits, so such a dot's own sum is then added in float32."""
    is_fast = dot.attrs.get("precision") == "fast"
    return dot.args[0].dtype in FLOAT8 and dot.attrs["instruction"] == "wgmma" and not is_fast


def why_no_tensor_cores(dot: Op) -> str | None:
    (m, n, k), dtype = dot_sizes(dot), dot.args[0].dtype
    if dtype is dtypes.float32 and dot.attrs.get("precision") != "tf32":
        return 'float32 inputs stay exact, unless the dot is given precision="tf32"'
    if dtype is dtypes.float64:
        return "its inputs are float64"
    depth = MMA_DEPTH_BYTES // dtype.itemsize
    if m % MMA_ROWS or n % MMA_COLUMNS or k % depth:
        return f"tensor cores need m, n and k to be multiples of 16, 8 and {depth}, got {m}, {n} and {k}"
    return None


def why_no_wgmma(dot: Op, warps: int) -> str | None:
    m, n, _ = dot_sizes(dot)
    if m % WGMMA_ROWS:
        return f"wgmma needs a multiple of {WGMMA_ROWS} rows, but the tile has {m}"
    if warps % WARPGROUP:
        return f"wgmma needs a multiple of {WARPGROUP} warps, but there are {warps}"
    split = warpgroup_split(m, n, warps)
    if split is None or (dot.result.dtype.is_integer and n // split[1] % 16):
        return f"a {m}x{n} tile cannot be cut into {warps // WARPGROUP} parts that suit wgmma"
    return None


def default_warps(dot: Op, target: Target) -> int:
    """Enough to keep the accumulator at 128 registers a thread."""
    m, n, _ = dot_sizes(dot)
    needed = m * n * dot.result.dtype.itemsize // (4 * 32 * 128)
    if why_no_tensor_cores(dot):
        return 8 if needed >= 2 else 4
    if target.uses_wgmma:
        # Two warpgroups take turns on the tensor cores; one alone leaves them idle between its steps.
        needed = min(needed, 8) if needed <= 12 else needed  # two can take their producer's registers
        least = max(needed, 8 if m >= 2 * WGMMA_ROWS else 4)
        if fitting := [warps for warps in (4, 8, 12, 16) if warps >= least and not why_no_wgmma(dot, warps)]:
            # Side by side, warpgroups would each read all of A, and no row would stay in one warp.
            return min(fitting, key=lambda warps: warpgroup_split(m, n, warps) != (warps // WARPGROUP, 1))
    return 4 if needed <= 4 else 8 if needed <= 8 else 16


def warpgroup_split(m: int, n: int, warps: int) -> tuple[int, int] | None:
    """Warpgroups down and across the tile. Going down is best: each then reads less of A."""
    groups = warps // WARPGROUP
    for down in range(groups, 0, -1):
        across = groups // down
        fits = m % (WGMMA_ROWS * down) == 0 and n % (MMA_COLUMNS * across) == 0
        if groups % down == 0 and fits and n // across <= WGMMA_MAX_COLUMNS:
            return down, across
    return None


def _warp_split(m: int, n: int, warps: int, whole_rows: bool) -> tuple[int, int]:
    """Warps down and across, using as many as can be and loading the fewest fragments."""
    splits = [
        (down, across)
        for down in range(1, warps + 1)
        for across in range(1, warps // down + 1)
        if warps % (down * across) == 0 and m % (MMA_ROWS * down) == 0 and n % (MMA_COLUMNS * across) == 0
    ]
    return min(splits, key=lambda s: (-s[0] * s[1], s[1] if whole_rows else m // s[0] + n // s[1]))


def accumulator_layout(dot: Op, warps: int, whole_rows: bool) -> Layout:
    """`whole_rows` keeps each row in one warp if it can, so that the result may feed another dot."""
    m, n, _ = dot_sizes(dot)
    if dot.attrs["instruction"] == "fma":
        return coalesced((m, n), 1, 4, warps)
    if dot.attrs["instruction"] == "wgmma":
        split = warpgroup_split(m, n, warps)
        assert split is not None
        (down, across), step = split, WGMMA_ROWS
        first, spare = [Digit(WARP, WARPGROUP, 0, MMA_ROWS)], 1
    else:
        (down, across), step = _warp_split(m, n, warps, whole_rows), MMA_ROWS
        first, spare = [], warps // (down * across)
    return Layout(
        [
            *MMA_C.digits,
            Digit(REG, n // across // MMA_COLUMNS, 1, MMA_COLUMNS),
            Digit(REG, m // down // step, 0, step),
            *first,
            Digit(WARP, down, 0, m // down),
            Digit(WARP, across, 1, n // across),
            Digit(WARP, spare, None, 0),
        ]
    )


def tiles_along(accumulator: Layout, axis: int) -> Digit:
    """The register digit that steps from one instruction's tile to the next."""
    step = (MMA_ROWS, MMA_COLUMNS)[axis]
    found = [d for d in accumulator.of(REG) if d.target == axis and d.stride * d.extent > step]
    if not found:
        return Digit(REG, 1, axis, step)
    # A fragment's own digit merges with this one when a thread has a single tile along the other axis.
    inside = max(step // found[0].stride, 1)
    return Digit(REG, found[0].extent // inside, axis, found[0].stride * inside)


def operand_layout(dot: Op, accumulator: Layout, operand: int, depth: int) -> Layout:
    """Where a (operand 0) or b (operand 1) must be, for `depth` cells along k."""
    k_axis = 1 - operand
    if dot.attrs["instruction"] == "fma":
        return Layout([Digit(REG, depth, k_axis, 1), *project(accumulator, k_axis).digits])
    itemsize = input_dtype(dot).itemsize
    steps = Digit(REG, depth * itemsize // MMA_DEPTH_BYTES, k_axis, MMA_DEPTH_BYTES // itemsize)
    fragment = mma_operand(operand, itemsize).digits
    return Layout(
        [*fragment, steps, tiles_along(accumulator, operand), *project(accumulator, k_axis).of(WARP)]
    )
