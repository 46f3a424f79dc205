"""What one execution of an op asks of an SM's units. `prices` turns that into cycles."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from math import ceil, log2, prod

from tileexplore.analysis.effects import COPIES, INDEXED, LOADS_AND_STORES, PRODUCTS, moved_tile
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops import written_to
from tileexplore.ir.ops.tile import WAIT_KINDS
from tileexplore.ir.query.memory import VECTOR_BYTES, tile_bytes
from tileexplore.linear.digits import LANE, REG
from tileexplore.passes.layouts.expand_shuffles import shuffle_choices
from tileexplore.passes.schedule.matrix import mma_of
from tileexplore.passes.threads.fuse_saturate import saturated

Amounts = Iterator[tuple[str, float]]  # each after the field of Counts that it adds to
LINE_BYTES = 128
WARP_SIZE = 32  # rates are for instructions of this many lanes
_DIVISIONS = ("arith.floordiv", "arith.mod", "arith.quot", "arith.rem", "arith.cdiv")
# For one 32-bit element: instructions in all, those on the half-rate integer unit, and special functions.
_PLAIN, _INTEGER, _FREE = (1, 0, 0), (1, 1, 0), (0, 0, 0)
_FLOAT_OPS = {
    **dict.fromkeys(("add", "sub", "mul", "fma"), _PLAIN),
    **dict.fromkeys(("neg", "abs", "bitcast"), _FREE),
    **dict.fromkeys(("exp2", "floor", "ceil", "trunc", "rint"), (1, 0, 1)),
    **dict.fromkeys(("log", "log2", "log1p", "expm1", "sin", "cos"), (26, 8, 0)),
    **{"exp": (9, 2, 1), "div": (11, 1, 1), "sqrt": (9, 2, 1), "rsqrt": (4, 1, 1), "tanh": (16, 3, 2)},
    **{"erf": (26, 9, 1), "pow": (70, 20, 2), "floordiv": (30, 8, 2), "mod": (30, 8, 2)},
}
_INTEGER_OPS = {
    **dict.fromkeys(("add", "sub", "mul", "mulhi"), (1, 0.3, 0)),  # most go to the multiply-add unit
    **dict.fromkeys(("and", "or", "xor", "not"), (0.6, 0.6, 0)),  # one instruction takes three operands
    "bitcast": _FREE,
}
_ADDRESS, _ACCESS = 3, 8  # instructions for each vector's address and mask, and for each op's first
_INDEX, _SHIFT = 5, 30  # to test an index and add it to an address; to align a vector
_LOOKUP = (8, 8, 0)  # to find an element's lane
_LOCATE = 20  # for each axis of a grid but one


@dataclass(frozen=True, kw_only=True)
class Counts:
    """Of one op or of many, for a whole block. Instructions are a warp's. Any field may hold an array."""

    product_flops: float = 0
    wgmma_flops: float = 0  # this and the next are of 16-bit operands, or what takes as long
    mma_flops: float = 0
    element_flops: float = 0  # elementwise, and in reductions
    instructions: float = 0
    integer_instructions: float = 0  # of those: comparisons, choices and conversions too, all at half rate
    special_instructions: float = 0  # of those: exp2, reciprocals and the like
    double_instructions: float = 0
    fma_instructions: float = 0  # of those: a scalar dot's, which never wait for each other
    hops: float = 0  # shuffles and reads of shared memory that wait for each other
    waits: float = 0  # the share of its wait that an op that waits must stand
    fences: float = 0  # that wait until shared stores have landed
    wavefronts: float = 0
    operand_bytes: float = 0  # that wgmma reads from shared memory
    global_instructions: float = 0
    narrow_copies: float = 0  # of those: cp.async of under 16 bytes, which goes through L1
    held_loads: float = 0  # 16 bytes a lane each: ptxas starts those that only feed a sum late
    sectors: float = 0  # that threads ask L1 for
    spilled_registers: float = 0  # of a warp, stored and loaded again
    copied_bytes: float = 0  # that TMA brings to shared memory
    copied_rows: float = 0  # that TMA moves: each is as wide as its buffer's swizzle
    half_line_rows: float = 0  # of those, where rows start at odd multiples of 32 bytes
    half_sector_rows: float = 0  # and of 16
    outside_rows: float = 0  # that TMA fills with zeros
    received_rows: float = 0  # that the cluster's other blocks multicast to this one
    loaded_bytes: float = 0  # from L2, in whole sectors
    stored_bytes: float = 0
    atomic_bytes: float = 0  # of those stored
    hot_atomics: float = 0  # that meet at one line of L2, and so take their turns
    wasted_bytes: float = 0  # of those loaded or stored: the rest of sectors that are used in part
    dram_bytes: float = 0
    dram_reads: float = 0  # of those
    passing_reads: float = 0  # of those: marked to leave L2 first, so that they mostly replace each other
    random_bytes: float = 0  # of those, where data picks each sector
    partial_stores: float = 0  # sectors that are written in part
    first_bytes: float = 0  # of those: all that even a cache of any size would need


def count_op(
    op: Op, warps: int, varying: Collection[Value] | None, defined_by: Mapping[Value, Op]
) -> Amounts:
    """An op of Tile IR, but for its sectors and bank conflicts. `varying` is what its loop changes."""
    tiles = [value for value in (*op.args, *op.results) if value.is_tile]
    registers = max((tile.layout.size(REG) for tile in tiles), default=1) * warps
    if op.name in WAIT_KINDS:
        yield "waits", 1
    elif op.name == "tile.proxy_fence":
        yield "fences", 1
    elif op.name in PRODUCTS:
        yield from count_product(op, warps, op.operand("a").space == "shared")
    elif op.name in ELEMENTWISE:
        if varying is None or op.result in varying or op.result.dtype.is_float:
            yield from count_arithmetic(op, registers, defined_by)
    elif combines_along_axis(op):
        yield from _count_collective(op, registers, warps)
    elif op.name.startswith("tma."):
        rows = tile_bytes(moved_tile(op)) / box_row_bytes(op)
        yield "copied_rows", (own := rows / op.attrs.get("multicast", 1))
        yield "received_rows", rows - own
    elif op.name in COPIES or op.name in LOADS_AND_STORES or op.name == "tile.fetch":
        yield from _count_access(op, warps, varying)
    elif op.name == "warp.shuffle":  # each register is chosen from all that a lane holds along the axis
        picks = shuffle_choices(op) * op.result.layout.size(REG) * warps
        yield from _instructions((3, 2, 0), picks)
        yield from _instructions(_LOOKUP, op.result.layout.size(REG) * warps)
        yield from (("wavefronts", picks), ("hops", 1))
    elif op.name == "block.shuffle" or (op.name == "tile.butterfly" and _crosses_lanes(op)):
        yield from (("instructions", 2 * registers), ("wavefronts", registers), ("hops", 1))
    elif op.name in ("sync.read", "sync.atomic", "mesh.copy"):
        yield "waits", 1
    elif op.name == "tile.locate":
        yield from _instructions((_LOCATE, _LOCATE / 2, 2), (len(op.results) - 1) * warps)
    elif op.name in ("tile.ptx", "tile.splat", "tile.arange"):
        yield "instructions", registers * (1 if op.name == "tile.ptx" else 0.25)


def box_row_bytes(copy: Op) -> int:
    buffer = moved_tile(copy)
    run = next((digit.extent for digit in buffer.layout.digits if digit.stride == 1), 1)
    return min(run * buffer.dtype.itemsize, LINE_BYTES)


def _instructions(each: tuple[float, float, float], count: float) -> Amounts:
    names = ("instructions", "integer_instructions", "special_instructions")
    return ((name, share * count) for name, share in zip(names, each, strict=True))


def float_instructions(op: Op, defined_by: Mapping[Value, Op]) -> tuple[float, float, float]:
    """ptxas folds a constant divisor's reciprocal, and works out once one that many elements share."""
    if op.name == "arith.div" and op.result.dtype.itemsize < 8:
        divisor = op.operand("b")
        source = defined_by.get(divisor)
        if isinstance(divisor, Constant):
            return _PLAIN
        if op.result.is_tile and (divisor.is_scalar or (source and source.name == "tile.broadcast")):
            return 3, 0, 0
    if op.name == "arith.cast" and op.operand("a").dtype.is_float:
        return _float_cast(op, defined_by)
    return _FLOAT_OPS.get(op.name.partition(".")[2], _INTEGER)


def _float_cast(op: Op, defined_by: Mapping[Value, Op]) -> tuple[float, float, float]:
    """Floats are narrowed in pairs. But the hardware saturates 8-bit ones, and undoing that takes long."""
    if op.result.dtype.itemsize == 1 and not saturated(op, defined_by):
        return 8, 5, 0
    if op.operand("a").dtype.itemsize == 1:
        return 3.5, 2.5, 0
    return (0.5, 0.5, 0) if op.result.dtype.itemsize < 4 else (1, 0.5, 0)


def count_arithmetic(op: Op, registers: float, defined_by: Mapping[Value, Op]) -> Amounts:
    name, source, result = op.name.partition(".")[2], op.operand("a").dtype, op.result.dtype
    is_long = max(source.itemsize, result.itemsize) == 8
    if name == "cast":
        if source.is_float != result.is_float:
            each: tuple[float, float, float] = (1, 0, 1) if is_long or result.is_integer else _INTEGER
        elif source.is_float:
            each = float_instructions(op, defined_by)
        else:  # a word is already there, in a longer integer or as a part of one
            each = (0.5, 0.5, 0) if min(source.itemsize, result.itemsize) < 4 else _FREE
    elif source.is_float:
        each = float_instructions(op, defined_by)
        if source.is_narrow_float and name != "select":  # it is widened, and rounded again
            each = (each[0] + 1.5, each[1] + 1, each[2])
        elif is_long:
            yield "double_instructions", each[0] * registers
        yield "element_flops", prod(op.result.shape) * op.result.is_tile
    elif op.name in _DIVISIONS:
        divisor = op.operand("b")
        by_shift = isinstance(divisor, Constant) and divisor.value.bit_count() == 1
        each = _INTEGER if by_shift else (4, 3, 0) if isinstance(divisor, Constant) else (22, 12, 3)
        registers *= 1 + 2 * is_long
    else:
        each = _INTEGER_OPS.get(name, _INTEGER)
        if is_long and name in ("shl", "shr") and op.operand("b") == Constant(32, source):
            each = _FREE
        registers *= 1 + is_long
    yield from _instructions(each, registers)


def _crosses_lanes(butterfly: Op) -> bool:
    along = (
        d for d in butterfly.result.layout.digits if d.target == butterfly.attrs["axis"] and d.source != REG
    )
    return any(butterfly.attrs["flip"] // digit.stride % digit.extent for digit in along)


def _count_collective(op: Op, registers: int, warps: int) -> Amounts:
    (source,), axis = op.args, op.attrs["axis"]
    lanes = prod(d.extent for d in source.layout.digits if d.source == LANE and d.target == axis)
    rounds, is_scan = ceil(log2(lanes)), op.name == "warp.scan"
    runs = op.result.layout.size(REG)
    if is_scan:  # a thread's neighbouring elements make one run, whose total goes through the shuffles
        runs //= next(
            (d.extent for d in source.layout.digits if (d.source, d.target, d.stride) == (REG, axis, 1)), 1
        )
    shuffles = rounds * runs * warps
    each = _PLAIN if op.attrs["combine"] == "add" and source.dtype.is_float else _INTEGER
    yield from _instructions(each, (registers + shuffles) * (1 + is_scan))
    yield from (("instructions", shuffles), ("wavefronts", shuffles), ("hops", rounds))
    yield "element_flops", prod(source.shape)


def _count_access(op: Op, warps: int, varying: Collection[Value] | None) -> Amounts:
    tile, vector = op.result if op.name == "tile.fetch" else moved_tile(op), op.attrs.get("vector", 1)
    if op.name in COPIES:
        count = max(prod(tile.shape) / vector / WARP_SIZE, 1)
    else:
        count = (tile.layout.size(REG) if tile.is_tile else 1) / vector * warps
    if op.operand("tensor").is_global:
        yield "waits", bool(op.results)
        yield "global_instructions", count
        yield "narrow_copies", count * (op.name in COPIES and vector * tile.dtype.itemsize < VECTOR_BYTES)
        # A gather's every vector has an address of its own to work out. An unaligned one is shifted too.
        indices = op.operands("indices") if op.name in INDEXED else ()
        moving = sum(varying is None or index in varying for index in indices)
        each = 1 + _ADDRESS + _INDEX * moving + _SHIFT * is_unaligned(op)
        yield from _instructions((1, 0.5, 0), count * each + _ACCESS * warps)
        yield "instructions", count * vector * (vector * tile.dtype.itemsize < 4)
    else:
        yield from (("instructions", 1.25 * count + warps), ("hops", bool(op.results)))


def count_product(op: Op, warps: int, a_is_shared: bool) -> Amounts:
    a, b = op.operands("a", "b")
    mma, flops = mma_of(op), 2 * prod(a.shape) * b.shape[1]
    yield "product_flops", flops
    if mma is None:
        yield from ((name, flops / 2 / WARP_SIZE) for name in ("instructions", "fma_instructions"))
        yield "double_instructions", flops / 2 / WARP_SIZE * (a.dtype.itemsize == 8)
        return
    yield "wgmma_flops" if mma.is_async else "mma_flops", flops * a.dtype.itemsize / 2
    if mma.reads_shared:
        # Each 64 rows read all of B, and each warpgroup that shares those rows reads their part of A.
        row_groups = a.shape[0] // mma.rows
        readers = max(warps // mma.warps // row_groups, 1) if a_is_shared else 0
        yield "operand_bytes", row_groups * tile_bytes(b) + readers * tile_bytes(a)
    else:
        yield "instructions", flops * a.dtype.itemsize / 2 / 4096


def combines_along_axis(op: Op) -> bool:
    """Whether it is a reduction or a scan, or a part of one."""
    return "axis" in op.attrs and "combine" in op.attrs and not written_to(op)


def is_unaligned(access: Op) -> bool:
    """Whether it moves a window's rows by whole chunks, and shifts them into place."""
    return "align" in access.attrs and access.name not in INDEXED


def is_long_division(op: Op) -> bool:
    """Of 64-bit integers, neither of them a constant."""
    is_long = op.name in _DIVISIONS and op.result.dtype.is_integer and op.result.dtype.itemsize == 8
    return is_long and not any(isinstance(arg, Constant) for arg in op.args)
