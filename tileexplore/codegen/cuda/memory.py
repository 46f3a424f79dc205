"""Prints loads, stores, copies and barriers, as calls of the functions in csrc/."""

from __future__ import annotations

from tileexplore.codegen.cuda.code import Code, type_name
from tileexplore.codegen.cuda.writer import Writer, prints
from tileexplore.ir.core import Constant, Op, Value

# Ops that are one call. Attributes fill the braces; operands come first among the arguments.
_CALLS = {
    "bar.sync": "bar_sync<{id}, {threads}>",
    "bar.arrive": "bar_arrive<{id}, {threads}>",
    "bar.warp.sync": "bar_warp_sync",
    "fence.proxy.async": "fence_proxy_async",
    "cp.async.commit": "cp_async_commit",
    "cp.async.wait": "cp_async_wait<{pending}>",
    "cp.async.arrive": "mbarrier_arrive_after_copies",
    "mbarrier.init": "mbarrier_init",
    "mbarrier.arrive": "mbarrier_arrive",
    "mbarrier.wait": "mbarrier_wait",
    "cp.bulk.load": "tma_load",
    "cp.bulk.multicast": "tma_multicast",
    "cp.bulk.store": "tma_store",
    "prefetch.tensormap": "tma_prefetch",
    "cp.bulk.commit": "tma_store_commit",
    "cp.bulk.wait": "tma_store_wait<{pending}>",
    "wgmma.commit": "wgmma_commit",
    "cluster.sync": "cluster_sync",
    "cluster.arrive": "cluster_arrive",
}
# The call to make instead, where an op has this attribute.
_VARIANTS = {
    "combine": "tma_reduce_{combine}",
    "cluster": "cluster_wait",
    "publish": "cluster_publish",
    "space": "flag_fence_proxy",
}


def statement(function: str, *arguments: object) -> str:
    return f"te::{function}({', '.join(map(str, arguments))})"


@prints(*_CALLS)
def _call(w: Writer, op: Op) -> None:
    operands = [w.element(arg) if arg.is_scalar else w.variables[arg] for arg in op.args]
    counts = [op.attrs[name] for name in ("count", "bytes") if op.attrs.get(name)]
    function = next((call for name, call in _VARIANTS.items() if op.attrs.get(name)), _CALLS[op.name])
    function += "<te::EvictFirst>" * ("evict_first" in op.attrs)
    w.line(f"{statement(function.format(**op.attrs), *operands, *counts)};")


@prints("cluster.map")
def _map(w: Writer, op: Op) -> None:
    mapped = statement("cluster_map", *map(w.element, op.args))
    w.line(f"{w.declaration(op.result, 'mapped')} = {mapped};")


def _is(value: Value, constant: int) -> bool:
    return isinstance(value, Constant) and value.value == constant


def _mask(w: Writer, mask: Value, index: Code) -> list[Code]:
    return [] if _is(mask, True) else [w.element(mask, index)]


@prints("ld.global", "ld.shared", "ld.cluster")
def _load(w: Writer, op: Op) -> None:
    (address, mask, fill), vector = op.args, op.attrs["vector"]
    w.declare(op.result)
    data, function = w.runs(op.result, vector), f"{op.name.replace('.', '_')}<{vector}>"

    def load(index: Code) -> str:
        masking = [] if _is(mask, True) else [w.element(mask, index), w.typed(fill)]
        return statement(function, data(index), w.element(address, index), *masking)

    w.unrolled(address.length, load)


@prints("st.global", "st.shared", "red.global", "red.shared")
def _store(w: Writer, op: Op) -> None:
    (address, mask, data), vector = op.args, op.attrs.get("vector", 1)
    function = op.name.replace(".", f"_{op.attrs['combine']}_" if "combine" in op.attrs else "_")
    function = function.replace("global", op.attrs.get("scope", "global"))
    runs = w.runs(data, vector) if vector > 1 else None

    def store(index: Code) -> str:
        name, values = (f"{function}<{vector}>", runs(index)) if runs else (function, w.typed(data, index))
        return statement(name, w.element(address, index), values, *_mask(w, mask, index))

    w.unrolled(address.length, store)


def _row_type(op: Op, data: Value) -> str:
    shape = (op.attrs[name] for name in ("vector", "count", "step", "align", "bytes"))
    return f"te::Row<{', '.join(map(str, (type_name(data.dtype), *shape)))}>"


def _row(w: Writer, op: Op, index: Code) -> str:
    return ", ".join(str(w.element(value, index)) for value in op.operands("address", "low", "high"))


@prints("ld.unaligned")
def _load_rows(w: Writer, op: Op) -> None:
    rows, fill = op.operand("address").length, w.typed(op.operand("fill"))
    name = w.variables[op.result] = w.names.claim(op.result.name, "row")
    w.rows[op.result] = rows
    w.line(f"{_row_type(op, op.result)} {name}[{rows}];")
    w.unrolled(rows, lambda index: f"{name}[{index}].load({_row(w, op, index)}, {fill})")


@prints("ld.realign")
def _realign(w: Writer, op: Op) -> None:
    name, rows = w.variables[op.operand("chunks")], w.rows[op.operand("chunks")]
    w.declare(op.result)
    data = w.runs(op.result, op.result.length // rows)
    w.unrolled(rows, lambda index: f"{name}[{index}].realign({data(index)})")


@prints("st.unaligned")
def _store_rows(w: Writer, op: Op) -> None:
    data, rows = op.operand("data"), op.operand("address").length
    function, runs = f"{_row_type(op, data)}().store<{op.attrs['lanes']}>", w.runs(data, data.length // rows)
    w.unrolled(rows, lambda index: f"{function}({_row(w, op, index)}, {runs(index)})")


@prints("atom.global")
def _fetch(w: Writer, op: Op) -> None:
    address, mask, data, expected = op.args
    how = f"bit_{how}" if (how := op.attrs["update"]) in ("and", "or", "xor") else how
    function = f"atom_{op.attrs.get('scope', 'global')}<te::Combine::{how}>"

    def fetch(index: Code) -> str:
        operands = (w.typed(data, index), w.typed(expected, index), *_mask(w, mask, index))
        return statement(function, w.element(address, index), *operands)

    w.define(op.result, fetch, "old")


@prints("cp.async")
def _copy_async(w: Writer, op: Op) -> None:
    (target, source, mask, valid), size = op.args, op.attrs["bytes"]
    operands = [target, source, valid, mask]
    if _is(mask, True):
        operands = operands[: 2 if _is(valid, size) else 3]
    count = max(operand.length for operand in operands)
    w.unrolled(count, lambda index: statement(f"cp_async<{size}>", *(w.element(v, index) for v in operands)))


@prints("ldmatrix", "stmatrix")
def _matrices(w: Writer, op: Op) -> None:
    address, data = op.operand("address"), (op.results or op.args)[-1]
    if op.results:
        w.declare(data)
    runs = w.runs(data, data.length // address.length)
    function = f"{op.name}{'_trans' if op.attrs['transpose'] else ''}<{op.attrs['count']}>"

    def move(index: Code) -> str:
        row, registers = w.element(address, index), runs(index)
        return statement(function, *((registers, row) if op.results else (row, registers)))

    w.unrolled(address.length, move)
