"""What each op asks of an SM's units, and the cycles that each unit takes over it.

The cost model, the timeline and the mesh model all price ops here, and differ in how they overlap them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from math import ceil, prod
from typing import Any

from tileexplore.analysis.effects import LOADS_AND_STORES, PRODUCTS, moved_tile
from tileexplore.analysis.time.rates import SCHEDULERS, WARP_SIZE, WAVEFRONT_BYTES, Rates
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops import read_from, written_to
from tileexplore.ir.query.memory import COPY_LOADS, VECTOR_BYTES, tile_bytes
from tileexplore.ir.query.uses import is_global_read
from tileexplore.linear.digits import REG
from tileexplore.passes.schedule.matrix import is_async, mma_of

Amounts = Iterator[tuple[str, float]]  # each after the field of Counts that it adds to
_SHUFFLES = 10  # instructions for each element that is combined across lanes
_LONG_DIVISION = 8  # special instructions that take as long as its routine, of some 50 plain ones
_DIVISIONS = ("arith.floordiv", "arith.mod", "arith.quot", "arith.rem", "arith.cdiv")
_BOX_ROW_BYTES = 128  # of a TMA box, until its buffer has a swizzle
_COPY_ROW, _INDEX = 6, 4  # instructions to start a copy, and to test an index and add it to an address
_FMA_FLOPS = 2 * WARP_SIZE  # of a warp's instruction


@dataclass(frozen=True, kw_only=True)
class Counts:
    """Of one op, or summed over many. Instructions are a warp's."""

    wgmma_flops: float = 0
    mma_flops: float = 0
    fma_flops: float = 0
    element_flops: float = 0  # elementwise, and in reductions
    instructions: float = 0
    special_instructions: float = 0  # exp, sqrt, division and the like
    global_instructions: float = 0
    spilled_registers: float = 0  # of a warp, for each iteration of the busiest loop
    wavefronts: float = 0
    operand_bytes: float = 0  # that wgmma reads from shared memory
    barriers: float = 0
    drains: float = 0  # waits for the tensor cores to finish all they have
    round_trips: float = 0  # waits for plain loads from global memory
    iterations: float = 0  # of rings that a producer warp fills
    self_fed_iterations: float = 0  # of rings that the compute warps fill
    copied_rows: float = 0  # that TMA loads: each is as wide as its buffer's swizzle
    loaded_bytes: float = 0  # in whole sectors
    stored_bytes: float = 0
    input_bytes: float = 0  # each byte counted once
    output_bytes: float = 0
    atomic_bytes: float = 0  # of those stored
    awaited_bytes: float = 0  # of those loaded: in a loop of dots, with the block's other work stopped
    producer_instructions: float = 0  # of each warp of a producer that gathers

    @property
    def product_flops(self) -> float:
        return self.wgmma_flops + self.mma_flops + self.fma_flops


def count_op(op: Op, warps: int, defined_by: Mapping[Value, Op]) -> Amounts:
    """One block's execution of an op of Tile IR. Sectors and wavefronts are the memory analyses' to count."""
    tiles = [value for value in (*op.args, *op.results) if value.is_tile]
    registers = max((tile.layout.size(REG) for tile in tiles), default=1)
    if op.name in PRODUCTS:
        yield from _count_product(op, warps, op.operand("a").space == "shared")
    elif is_long_division(op):
        yield "special_instructions", _LONG_DIVISION * registers * warps
    elif op.name in ELEMENTWISE:
        yield _instruction_kind(op), registers * warps
        if tiles and op.result.dtype.is_float and op.name != "arith.cast":
            yield "element_flops", prod(op.result.shape)
    elif combines_along_axis(op):
        (source,) = op.args
        yield "instructions", (registers + _SHUFFLES * op.result.layout.size(REG)) * warps
        yield "element_flops", prod(source.shape)
    elif op.name in LOADS_AND_STORES:
        field = "global_instructions" if op.operand("tensor").is_global else "instructions"
        yield field, registers / op.attrs.get("vector", 1) * warps
    elif op.name in ("tile.cp_async", "tile.cp_gather"):
        yield "global_instructions", prod(moved_tile(op).shape) / op.attrs.get("vector", 1) / WARP_SIZE
    elif op.name == "tma.load":
        swizzle = moved_tile(op).layout.swizzle
        yield "copied_rows", tile_bytes(moved_tile(op)) / (VECTOR_BYTES << (swizzle[0] if swizzle else 0))
    elif op.name == "tile.barrier":
        yield "barriers", 1
    elif op.name == "tile.mma_wait":
        yield "drains", not op.attrs["pending"]
    elif op.name == "ring.wait":
        yield _iteration_kind(defined_by[op.operand("ring")]), 1


def count_scheduled_op(op: Op, warps: int) -> Amounts:
    """An estimate for Schedule IR, which has no layouts or buffers yet.

    Beside the fields of Counts it gives "waits": round trips that overlap no others.
    """
    tiles = [value for value in (*op.args, *op.results) if value.space in ("reg", "shared")]
    elements = max((prod(tile.shape) for tile in tiles), default=1)
    if op.name == "tile.dot":
        yield from _count_product(op, warps, a_is_shared=True)
        if not is_async(op):
            # About a square of warps, so each operand is read once for each warp along an edge.
            yield (
                "wavefronts",
                sum(map(tile_bytes, op.operands("a", "b"))) * (1 + warps**0.5) / WAVEFRONT_BYTES,
            )
    elif op.name == "mesh.copy":
        size = prod(op.attrs["shape"]) * op.operand("target").dtype.itemsize
        yield from (("loaded_bytes", size), ("stored_bytes", size), ("waits", round_trips(op, warps)))
    elif op.name.startswith("sync."):
        yield "waits", 2 if op.name == "sync.barrier" else len(op.results)
    elif op.name in ELEMENTWISE or combines_along_axis(op):
        yield _instruction_kind(op), elements / WARP_SIZE if tiles else 0
    elif memory := read_from(op) or written_to(op):
        yield from _count_scheduled_access(op, memory, elements)


def _count_scheduled_access(op: Op, memory: Value, elements: int) -> Amounts:
    """Staged loads are taken to hit L2, since the tiles of a product share them. The rest go to DRAM."""
    size = elements * memory.dtype.itemsize
    if not memory.is_global:
        yield "wavefronts", size / WAVEFRONT_BYTES
        return
    if op.attrs.get("copy") == "tma":
        yield "copied_rows", size / _BOX_ROW_BYTES
    else:
        width = op.attrs.get("width", VECTOR_BYTES // memory.dtype.itemsize)
        yield "global_instructions", elements / width / WARP_SIZE
    if read_from(op) is None:
        yield from (("stored_bytes", size), ("output_bytes", size))
    elif "copy" in op.attrs:
        yield from (("loaded_bytes", size), (_iteration_kind(op), 1))
    else:
        yield from (("loaded_bytes", size), ("input_bytes", size), ("round_trips", 1))


def _count_product(op: Op, warps: int, a_is_shared: bool) -> Amounts:
    a, b = op.operands("a", "b")
    mma = mma_of(op)
    field = "fma_flops" if mma is None else "wgmma_flops" if mma.is_async else "mma_flops"
    yield field, 2 * prod(a.shape) * b.shape[1]
    if mma and mma.reads_shared:
        # Each 64 rows read all of B, and each warpgroup that shares those rows reads their part of A.
        row_groups = a.shape[0] // mma.rows
        readers = max(warps // mma.warps // row_groups, 1) if a_is_shared else 0
        yield "operand_bytes", row_groups * tile_bytes(b) + readers * tile_bytes(a)


def gathering_instructions(op: Op, varying: Collection[Value]) -> float:
    """Of one warp of a producer. Only what is `varying` in its loop is worked out in each iteration."""
    if op.name == "tile.cp_gather":
        moving = sum(tile in varying for tile in op.operands("indices"))
        return op.attrs["addressing"].size(REG) * (_COPY_ROW + _INDEX * moving)
    if op.name.startswith(("ring.", "tma.")):
        return _COPY_ROW
    if not (op.name in ELEMENTWISE or is_global_read(op)) or op.result not in varying:
        return 0
    words = max(-(-value.dtype.itemsize // 4) for value in (op.result, *op.args))
    each = _LONG_DIVISION**2 if is_long_division(op) else words ** (1 + op.name.startswith("arith.mul"))
    return each * (op.result.layout.size(REG) if op.result.is_tile else 1) / (1 + (op.name == "arith.cast"))


def combines_along_axis(op: Op) -> bool:
    """Whether it is a reduction or a scan, or a part of one."""
    return "axis" in op.attrs and "combine" in op.attrs and not written_to(op)


def is_long_division(op: Op) -> bool:
    """Of 64-bit integers, neither of them a constant."""
    is_long = op.name in _DIVISIONS and op.result.dtype.is_integer and op.result.dtype.itemsize == 8
    return is_long and not any(isinstance(arg, Constant) for arg in op.args)


def _instruction_kind(op: Op) -> str:
    is_special = op.name.startswith("math.") or op.name in ("arith.div", "arith.pow")
    return "special_instructions" if is_special else "instructions"


def _iteration_kind(staged: Op) -> str:
    return "iterations" if staged.attrs.get("producer") else "self_fed_iterations"


def round_trips(op: Op, warps: int) -> int:
    """How many times in a row a put, get or load waits for its source."""
    if op.name != "mesh.copy":
        return 1
    threads = WARP_SIZE * (1 if op.attrs["scope"] == "warp" else warps)
    return ceil(prod(op.attrs["shape"]) / (op.attrs["vector"] * threads * COPY_LOADS))


# Cycles of one SM. To fit the rates, `counts` may hold an array in each field.


def tensor_cycles(counts: Counts, rates: Rates) -> Any:
    return counts.wgmma_flops / rates.wgmma_flops_per_cycle + counts.mma_flops / rates.mma_flops_per_cycle


def shared_cycles(counts: Counts, rates: Rates) -> Any:
    operands = counts.operand_bytes / WAVEFRONT_BYTES * rates.operand_wavefront
    return counts.wavefronts * rates.wavefront + operands


def issue_cycles(counts: Counts, rates: Rates) -> Any:
    """Summed over the schedulers. The special functions are left out: they have a unit of their own."""
    return (
        (counts.instructions + counts.fma_flops / _FMA_FLOPS) * rates.instruction
        + counts.global_instructions * rates.global_instruction
        + counts.spilled_registers * rates.spilled_register
    )


def copy_cycles(op: Op, counts: Counts, rates: Rates) -> float:
    """For which a load or a copy keeps the path to L2 busy."""
    return max(tile_bytes(moved_tile(op)) / rates.bytes_per_cycle, counts.copied_rows * rates.copied_row)


def op_cycles(op: Op, counts: Counts, warps: int, conflict_ways: float, rates: Rates) -> float:
    """For which an op that overlaps nothing holds its warps. A scheduler issues one instruction a cycle."""
    if op.name in ("tile.load", "tile.store") and op.operand("tensor").space == "shared":
        tile = moved_tile(op)
        held = tile.layout.size(REG) if tile.is_tile else 1
        wavefronts = held * tile.dtype.itemsize * WARP_SIZE * warps / WAVEFRONT_BYTES
        return wavefronts * conflict_ways * rates.wavefront
    issued = (
        counts.instructions
        + counts.fma_flops / _FMA_FLOPS
        + counts.special_instructions * rates.special_instruction
        + counts.global_instructions * rates.global_instruction
    )
    is_store = op.name in ("tile.store", "tile.scatter")
    storing = tile_bytes(moved_tile(op)) * rates.stored_byte if is_store else 0
    return max(issued / min(warps, SCHEDULERS), storing)
