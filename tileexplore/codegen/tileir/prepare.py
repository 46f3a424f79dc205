"""From Graph IR to a function for each grid and a host function that launches them, by the usual passes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from tileexplore.codegen.tileir.builder import padded
from tileexplore.codegen.tileir.moves import buffer_for
from tileexplore.codegen.tileir.origins import mark_origins
from tileexplore.errors import CompileError
from tileexplore.ir.builder import Builder, index
from tileexplore.ir.core import Op, Region, Value
from tileexplore.ir.query.memory import VECTOR_BYTES, tile_bytes
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import I64
from tileexplore.passes.context import Context
from tileexplore.passes.graph.contract_products import contract_products
from tileexplore.passes.graph.isolate_grids import isolate_grids
from tileexplore.passes.graph.quick_exp import quick_exp
from tileexplore.passes.narrow_integers import narrow_integers
from tileexplore.passes.outline import outline
from tileexplore.passes.schedule.schedule import tile_order
from tileexplore.passes.threads.block import locate

# Buffers come from the device's heap, which has 8 MiB unless the program has asked for more. So a grid with
# buffers is persistent, with as many blocks as fit in this much.
HEAP_BYTES = 2 * 2**20
_LEAST_BUFFER = 1024


class Prepared(NamedTuple):
    functions: list[Op]  # of each launch
    launcher: Op  # a module of the host function, and of each function's parameters
    guarded: set[str]  # the functions that stand in for the one before, if the host's test of origins fails


def prepare(module: Op, context: Context) -> Prepared:
    (kernel,) = module.region.ops
    for each in (isolate_grids, contract_products, quick_exp):
        kernel = each(kernel, context)
    kernel = _Scheduler(context).run(mark_origins(kernel))
    outlined = outline(module.with_body([kernel]), context)
    *functions, host = outlined.region.ops
    grids = (op for op in kernel.walk() if op.name == "sched.tile")
    plans = {function.attrs["name"]: grid.attrs for function, grid in zip(functions, grids, strict=True)}
    launcher = outlined.with_body([*map(_signature, functions), _Launches(plans).run(host)])
    functions = [_Locator().run(narrow_integers(function, context)) for function in functions]
    return Prepared(functions, launcher, {name for name, plan in plans.items() if "guarded" in plan})


class _Scheduler(Rewriter):
    """Only which block takes which tile is ours to choose."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context

    def visit(self, op: Op) -> None:
        if op.name == "tile.grid":
            blocks, order = self.most_blocks(op), tile_order(op, self.context.options)
            op = replace(op, name="sched.tile").with_attrs(
                order=order, persistent=bool(blocks), blocks=blocks, sync="auto"
            )
        self.keep(op)

    def most_blocks(self, grid: Op) -> int | None:
        total = 0
        for op in grid.walk():
            if buffer := buffer_for(op):
                total += padded([max(tile_bytes(buffer), _LEAST_BUFFER)])[0]
                why = (
                    "CUDA Tile IR has no shared memory"
                    if op.result.space == "shared"
                    else "CUDA Tile IR cuts and joins tiles only at powers of two"
                )
                if total > HEAP_BYTES:
                    past = f"{op.name} brings a block's buffers past {HEAP_BYTES} bytes"
                    raise CompileError(f"{why}, and {past}: use smaller tiles", op.loc)
                self.context.note("schedule", f"{why}, so this {op.name} goes through global memory", op)
        return HEAP_BYTES // total if total else None


class _Locator(Rewriter):
    def visit(self, op: Op) -> None:
        if op.name == "tile.locate":
            locate(self, op)
        else:
            self.keep(op)


def _flattened(out: Builder, value: Value) -> Iterator[Value]:
    """A tensor is passed as its address, its shape and its strides."""
    if value.is_scalar:
        yield value
        return
    yield out.value("host.address", I64, value, called=value.name)
    shape = [
        out.value("tile.dim", I64, value, axis=a, called=f"{value.name}_shape{a}")
        for a in range(len(value.shape))
    ]
    yield from shape
    for axis, extent in enumerate(shape):
        # An axis of one element can have any stride, but it must be as aligned as we say.
        stride = out.value("host.stride", I64, value, axis=axis)
        yield out.arith(
            "select", out.arith("gt", extent, 1), stride, VECTOR_BYTES, called=f"{value.name}_stride{axis}"
        )


def _signature(function: Op) -> Op:
    """A tile block is launched as one thread with no shared memory: the driver gives it what it needs."""
    params = [Value(v.type, v.name) for p in function.region.params for v in _flattened(Builder(), p)]
    attrs = {"name": function.attrs["name"], "threads": 1, "shared_bytes": 0}
    return Op("thread.func", (), (), attrs, (Region(tuple(params), ()),), function.loc)


class _Launches(Rewriter):
    def __init__(self, plans: Mapping[str, Mapping[str, Any]]) -> None:
        super().__init__()
        self.plans = plans

    def visit(self, op: Op) -> None:
        if op.name == "host.resident_blocks":
            self.replace(op.results, [index(self.plans[op.attrs["function"]]["blocks"])])
            return
        if op.name == "host.launch":
            arguments = [each for argument in op.operands("arguments") for each in _flattened(self, argument)]
            op = replace(op, args=(op.operand("blocks"), *arguments))
        self.keep(op)
