"""Loops and branches. Each carries the tokens of the memory that it touches."""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore import dtypes
from tileexplore.codegen.tileir.builder import Var
from tileexplore.codegen.tileir.dialect import Tile
from tileexplore.codegen.tileir.elementwise import unsigned
from tileexplore.codegen.tileir.writer import Writer, lowers
from tileexplore.ir.core import Op, Region


def _run(out: Writer, region: Region, params: Sequence[Var] = ()) -> list[Var]:
    out.values.update(zip(region.params, params, strict=True))
    out.write(region.body)
    return [out[value] for value in region.yielded]


@lowers("tile.block_id", "tile.block_count")
def block_index(out: Writer, op: Op) -> Var:
    name = "get_tile_block_id" if op.name == "tile.block_id" else "get_num_tile_blocks"
    return out.resized(out.emit(name, [Tile(dtypes.int32)] * 3)[0], op.result.dtype)


@lowers("scf.if")
def branch(out: Writer, op: Op, condition: Var) -> list[Var]:
    then, otherwise = op.regions
    return out.choose(condition, out.ordered_in(op), lambda: _run(out, then), lambda: _run(out, otherwise))


@lowers("scf.for")
def counted_loop(out: Writer, op: Op, start: Var, stop: Var, step: Var, *initial: Var) -> list[Var]:
    """Tile IR's loops only go up, and must not overflow. Any other counts its iterations."""
    keys, dtype = out.ordered_in(op), start.dtype
    # An int32 index is one that `narrow-integers` has proved to have room.
    is_plain = dtype.kind == "int" and (
        step.number == 1 or (dtype is dtypes.int32 and (step.number or 0) > 0)
    )

    def body(index: Var, *carried: Var) -> list[Var]:
        return _run(
            out, op.region, [index if is_plain else start + out.resized(index, dtype) * step, *carried]
        )

    bounds = [start, stop, step] if is_plain else [out.index(0), _iterations(start, stop, step), out.index(1)]
    return out.resume(keys, out.count(bounds, [*initial, *out.latest(keys)], out.threading(keys, body)))


def _iterations(start: Var, stop: Var, step: Var) -> Var:
    out, is_down = start.out, step < 0
    low, high = out.select(is_down, stop, start), out.select(is_down, start, stop)
    span, size = (
        out.bitcast(each, unsigned(start.dtype)) for each in (high - low, out.select(is_down, 0 - step, step))
    )
    count = (span - 1) / out.binary("max", size, 1) + 1
    return out.resized(out.select((low < high) & step.ne(0), count, 0), dtypes.int64)


@lowers("scf.while")
def while_loop(out: Writer, op: Op, *initial: Var) -> list[Var]:
    keys, (test, rest) = out.ordered_in(op), op.regions

    def body(*carried: Var) -> list[Var]:
        (goes_on,) = _run(out, test, carried)
        out.leave_unless(goes_on, [*carried, *out.latest(keys)])
        return _run(out, rest, carried)

    return out.resume(keys, out.repeat([*initial, *out.latest(keys)], out.threading(keys, body)))
