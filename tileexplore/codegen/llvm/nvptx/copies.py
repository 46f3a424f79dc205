"""Prints NVIDIA's copies, barriers and clusters."""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore import dtypes
from tileexplore.codegen.llvm.builder import UNSIGNED, Reg, runs
from tileexplore.codegen.llvm.nvptx.family import listed, ptx
from tileexplore.codegen.llvm.writer import Writer, general_printer, prints
from tileexplore.hardware.nvidia import chips
from tileexplore.ir.core import Constant, Op

# Ops that are one statement. Attributes fill the braces, and the operands are the op's.
_STATEMENTS = {
    "bar.sync": "bar.sync {id}, {threads};",
    "bar.arrive": "bar.arrive {id}, {threads};",
    "bar.warp.sync": "bar.warp.sync 0xffffffff;",
    "cp.async.commit": "cp.async.commit_group;",
    "cp.async.wait": "cp.async.wait_group {pending};",
    "cp.async.arrive": "cp.async.mbarrier.arrive.noinc.shared.b64 [$0];",
    "mbarrier.init": "mbarrier.init.shared.b64 [$0], {count};",
    "mbarrier.arrive": "mbarrier.arrive.shared.b64 _, [$0];",
    "prefetch.tensormap": "prefetch.tensormap [$0];",
    "cp.bulk.commit": "cp.async.bulk.commit_group;",
    "cp.bulk.wait": "cp.async.bulk.wait_group.read {pending};",
    "wgmma.commit": "wgmma.commit_group.sync.aligned;",
    "cluster.sync": "fence.mbarrier_init.release.cluster;\n"
    "barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;",
    "cluster.arrive": "mbarrier.arrive.shared::cluster.b64 _, [$0];",
}
# The statement to make instead, where an op has this attribute.
_VARIANTS = {
    "bytes": "mbarrier.arrive.expect_tx.shared.b64 _, [$0], {bytes};",
    "publish": "fence.release.sync_restrict::shared::cta.cluster;\n"
    "mbarrier.arrive.relaxed.cluster.shared::cluster.b64 _, [$0];",
}


def _operands(w: Writer, op: Op) -> list[Reg]:
    return [w.scalar(arg).to(dtypes.int32) if arg.is_scalar else w.scalar(arg) for arg in op.args]


def _where(w: Writer, mask: Reg, text: str, inputs: Sequence[Reg], updated: Sequence[Reg] = ()) -> list[Reg]:
    """The mask is the instruction's predicate, so that nothing branches."""
    if mask.text == "true":
        return ptx(w, text, inputs, updated=updated)
    return ptx(w, f"@${len(updated) + len(inputs)} {text}", [*inputs, mask], updated=updated)


@prints(*_STATEMENTS, family="nvidia")
def _statement(w: Writer, op: Op) -> None:
    text = next((text for name, text in _VARIANTS.items() if op.attrs.get(name)), _STATEMENTS[op.name])
    ptx(w, text.format(**op.attrs), _operands(w, op))


@prints("thread.elect", family="nvidia")
def _elect(w: Writer, op: Op) -> Sequence[Reg] | None:
    if chips.version(w.target) < 90:
        return general_printer(op.name)(w, op)
    return ptx(w, "elect.sync _|$0, 0xffffffff;", outputs=[dtypes.bool])


@prints("fence.proxy.async", family="nvidia")
def _proxy_fence(w: Writer, op: Op) -> None:
    if chips.version(w.target) >= 90:  # older chips have no asynchronous proxy
        ptx(w, f"fence.proxy.async.{op.attrs.get('space') or 'shared::cta'};")


@prints("mbarrier.wait", family="nvidia")
def _wait(w: Writer, op: Op) -> None:
    """The loop is in PTX so that LLVM sees straight code. The braces keep its label private."""
    poll = f"{'try' if chips.version(w.target) >= 90 else 'test'}_wait.parity"
    after = ""
    if op.attrs.get("cluster"):
        poll, after = f"{poll}.relaxed.cluster", "\nfence.acquire.sync_restrict::shared::cluster.cluster;"
    loop = f"again:\nmbarrier.{poll}.shared.b64 done, [$0], $1;\n@!done bra again;"
    ptx(w, f"{{ .reg .pred done;\n{loop} }}{after}", _operands(w, op))


@prints("cp.async", family="nvidia")
def _copy_async(w: Writer, op: Op) -> None:
    size, count = op.attrs["bytes"], max(arg.length for arg in op.args)
    text = f"cp.async.{'cg' if size == 16 else 'ca'}.shared.global [$0], [$1], {size}, $2;"
    made = w.defined_by.get(op.operand("valid"))
    is_all_or_none = (
        made
        and made.name == "arith.select"
        and made.operands("a", "b") == (Constant(size, dtypes.int32), Constant(0, dtypes.int32))
    )
    for target, source, mask, valid in zip(*(w.spread(arg, count) for arg in op.args), strict=True):
        if is_all_or_none:  # ptxas makes a predicate of one selp, but LLVM would split it in two
            (valid,) = ptx(w, f"selp.b32 $0, {size}, 0, $1;", [valid.ne(0)], [dtypes.int32], is_pure=True)
        _where(w, mask, text, [target, source, valid.to(dtypes.int32)])


@prints("cp.bulk.load", "cp.bulk.multicast", family="nvidia")
def _bulk_load(w: Writer, op: Op) -> None:
    rank, operands = len(op.operands("coordinates")), _operands(w, op)
    space = "cluster" if w.target.has("clusters") else "cta"  # on sm_120, ptxas makes a call of the first
    form = f"cp.async.bulk.tensor.{rank}d.shared::{space}.global.mbarrier::complete_tx::bytes"
    places = f"[$0], [$1, {listed(3, rank)}], [$2]"
    if op.name == "cp.bulk.multicast":
        operands.append(operands.pop(3).to(dtypes.uint16))
        form, places = f"{form}.multicast::cluster", f"{places}, ${3 + rank}"
    if "evict_first" in op.attrs:
        policy = "createpolicy.fractional.L2::evict_first.b64 $0, 1.0;"
        form, places = f"{form}.L2::cache_hint", f"{places}, ${len(operands)}"
        operands += ptx(w, policy, [], [dtypes.uint64], is_pure=True)
    ptx(w, f"{form} {places};", operands)


@prints("cp.bulk.store", family="nvidia")
def _bulk_store(w: Writer, op: Op) -> None:
    rank, combine = len(op.operands("coordinates")), op.attrs.get("combine")
    verb, how = ("cp.reduce", f".{combine}.tile") if combine else ("cp", "")
    form = f"{verb}.async.bulk.tensor.{rank}d.global.shared::cta{how}.bulk_group"
    ptx(w, f"{form} [$1, {listed(2, rank)}], [$0];", _operands(w, op))


@prints("red.global", family="nvidia")
def _add_vectors(w: Writer, op: Op) -> None:
    data, addresses = op.operand("data"), w[op.operand("address")]
    if (vector := op.attrs.get("vector", 1)) == 1 or "scope" in op.attrs:
        general_printer(op.name)(w, op)
        return
    count = vector * data.dtype.itemsize // 4
    form = "f32" if data.dtype is dtypes.float32 else f"noftz.{data.dtype.short}x2"
    text = (
        f"red.global.add.v{count}.{form} [$0], {listed(1, count)};"
        if count > 1
        else f"red.global.add.{form} [$0], $1;"
    )
    masks = w.spread(op.operand("mask"), len(addresses))
    for address, mask, words in zip(addresses, masks, runs(w.words(w[data]), count), strict=True):
        _where(w, mask, text, [address, *words])


@prints("cluster.map", family="nvidia")
def _map(w: Writer, op: Op) -> Sequence[Reg]:
    return ptx(w, "mapa.shared::cluster.u32 $0, $1, $2;", _operands(w, op), [dtypes.int32], is_pure=True)


def _payload(w: Writer, elements: Sequence[Reg]) -> list[Reg]:
    is_short = len(elements) * elements[0].dtype.itemsize < 4
    return [w.pack(elements).to(dtypes.uint32)] if is_short else w.words(elements)


def _spelling(size: int) -> tuple[str, str]:
    """Of an access of so many bytes: its type, and its registers, which come first among the operands."""
    return (f"v{size // 4}.b32", listed(0, size // 4)) if size > 4 else (f"u{8 * size}", "$0")


@prints("st.global", family="nvidia")
def _store(w: Writer, op: Op) -> None:
    (address, mask, data), vector = op.args, op.attrs["vector"]
    if isinstance(mask, Constant):
        general_printer(op.name)(w, op)
        return
    type, registers = _spelling(vector * data.dtype.itemsize)
    for place, is_inside, run in zip(
        w[address], w.spread(mask, address.length), runs(w[data], vector), strict=True
    ):
        words = _payload(w, run)
        _where(w, is_inside, f"st.global.{type} [${len(words)}], {registers};", [*words, place])


@prints("ld.global", "ld.cluster", family="nvidia")
def _load(w: Writer, op: Op) -> Sequence[Reg] | None:
    """ptxas does not always make a predicate of a branch, and the loads then wait for each other."""
    (address, mask, fill), vector, dtype = op.args, op.attrs["vector"], op.result.dtype
    size, found = vector * dtype.itemsize, []
    if op.name == "ld.global" and isinstance(mask, Constant):
        return general_printer(op.name)(w, op)
    words, (type, data) = _payload(w, w.spread(fill, vector)), _spelling(size)
    text = f"ld.{'global' if op.name == 'ld.global' else 'shared::cluster'}.{type} {data}, [${len(words)}];"
    for place, is_inside in zip(w[address], w.spread(mask, address.length), strict=True):
        read = _where(w, is_inside, text, [place], words)
        found += w.from_words(read, dtype) if size >= 4 else w.unpack(read[0].to(UNSIGNED[size]), dtype)
    return found
