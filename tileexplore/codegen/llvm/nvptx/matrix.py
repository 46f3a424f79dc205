"""Prints the tensor cores' ops, and the moves of 8x8 matrices."""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore import dtypes
from tileexplore.codegen.llvm.builder import Reg, runs
from tileexplore.codegen.llvm.nvptx.family import listed, ptx
from tileexplore.codegen.llvm.writer import Writer, prints
from tileexplore.dtypes import DType
from tileexplore.ir.core import Op

_PINNED_AT_ONCE = 64


def _types(dtype: DType) -> tuple[int, str, str]:
    """The depth of an instruction, and PTX's names for its sums and its operands."""
    name = {"f32": "tf32", "i8": "s8"}.get(dtype.short, dtype.short)
    return 32 // dtype.itemsize, "s32" if dtype.is_integer else "f32", name


def _matrices(op: Op) -> str:
    return (
        f"{op.name}.sync.aligned.m8n8.x{op.attrs['count']}{'.trans' * bool(op.attrs['transpose'])}.shared.b16"
    )


@prints("ldmatrix", family="nvidia")
def _load_matrices(w: Writer, op: Op) -> Sequence[Reg]:
    count = op.attrs["count"]
    text, outputs = f"{_matrices(op)} {listed(0, count)}, [${count}];", [dtypes.uint32] * count
    words = [word for address in w[op.operand("address")] for word in ptx(w, text, [address], outputs)]
    return w.from_words(words, op.result.dtype)


@prints("stmatrix", family="nvidia")
def _store_matrices(w: Writer, op: Op) -> None:
    count, words = op.attrs["count"], w.words(w[op.operand("data")])
    for address, run in zip(w[op.operand("address")], runs(words, count), strict=True):
        ptx(w, f"{_matrices(op)} [$0], {listed(1, count)};", [address, *run])


@prints("mma.sync", family="nvidia")
def _mma(w: Writer, op: Op) -> Sequence[Reg]:
    depth, total, type = _types(op.operand("a").dtype)
    form = f"mma.sync.aligned.m16n8k{depth}.row.col.{total}.{type}.{type}.{total}"
    text = f"{form} {listed(0, 4)}, {listed(4, 4)}, {listed(8, 2)}, {listed(0, 4)};"
    a, b = runs(w.words(w[op.operand("a")]), 4), runs(w.words(w[op.operand("b")]), 2)
    sums = iter(runs(w[op.operand("acc")], 4))
    return [each for left in a for right in b for each in ptx(w, text, [*left, *right], updated=next(sums))]


def _pin(w: Writer, op: Op) -> None:
    """It emits nothing, but LLVM can move no read or write of these registers across it."""
    for old, new in zip(op.args, op.results, strict=True):
        held = w.words(w[old]) if old.dtype.itemsize < 4 else w[old]
        held = [each for run in runs(held, _PINNED_AT_ONCE) for each in ptx(w, "", updated=run)]
        w.values[new] = w.from_words(held, old.dtype) if old.dtype.itemsize < 4 else held


@prints("wgmma.fence", family="nvidia")
def _fence(w: Writer, op: Op) -> None:
    _pin(w, op)
    ptx(w, "wgmma.fence.sync.aligned;")


@prints("wgmma.wait", family="nvidia")
def _wait(w: Writer, op: Op) -> None:
    ptx(w, f"wgmma.wait_group.sync.aligned {op.attrs['pending']};")
    _pin(w, op)


@prints("setmaxnreg", family="nvidia")
def _setmaxnreg(w: Writer, op: Op) -> None:
    ptx(w, f"setmaxnreg.{'inc' if op.attrs['grow'] else 'dec'}.sync.aligned.u32 {op.attrs['count']};")


@prints("wgmma.mma", family="nvidia")
def _wgmma(w: Writer, op: Op) -> Sequence[Reg]:
    attrs, a, acc = op.attrs, op.operand("a"), w[op.operand("acc")]
    (depth, total, type), first, count = _types(attrs["dtype"]), attrs["offset"], attrs["n"] // 2
    left = w[a] if a.is_scalar else w.words(w[a])
    flags = [not attrs.get("overwrite"), *([] if attrs["dtype"].is_integer else [1, 1])]  # negate neither
    if attrs["dtype"].itemsize == 2:
        flags += [attrs["transpose_a"], attrs["transpose_b"]][0 if a.is_scalar else 1 :]
    operands = [listed(0, count), f"${count}" if a.is_scalar else listed(count, 4), f"${count + len(left)}"]
    form = f"wgmma.mma_async.sync.aligned.m64n{attrs['n']}k{depth}.{total}.{type}.{type}"
    text = f"{form} {', '.join([*operands, *(str(int(flag)) for flag in flags)])};"
    sums = ptx(w, text, [*left, w.scalar(op.operand("b"))], updated=acc[first : first + count])
    return [*acc[:first], *sums, *acc[first + count :]]
