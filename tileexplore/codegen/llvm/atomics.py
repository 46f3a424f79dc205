"""Prints atomics, waits and fences, in LLVM's memory model, which has PTX's orders and scopes."""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore import dtypes
from tileexplore.codegen.llvm.builder import Reg
from tileexplore.codegen.llvm.elementwise import combined, computed
from tileexplore.codegen.llvm.memory import masked
from tileexplore.codegen.llvm.writer import Writer, prints
from tileexplore.ir.core import Op

_NAMES = {"set": "xchg", "add": "add", "and": "and", "or": "or", "xor": "xor"}


def ordering(w: Writer, order: str, scope: str) -> str:
    name, order = w.family.scopes[scope], "monotonic" if order == "relaxed" else order
    return f'syncscope("{name}") {order}' if name else order


def _swap(w: Writer, pointer: Reg, expected: Reg, wanted: Reg, order: str, scope: str) -> Reg:
    if wanted.dtype.itemsize < w.family.least_swap_bytes:
        return _swap_in_word(w, pointer, expected, wanted, order, scope)
    failing = "acquire" if order in ("acquire", "acq_rel") else "monotonic"
    text = f"cmpxchg {pointer}, {expected}, {wanted} {ordering(w, order, scope)} {failing}"
    both = w.value(wanted.dtype, text, f"{{{wanted.type}, i1}}", is_pure=False)
    return w.value(wanted.dtype, f"extractvalue {both}, 0")


def _swap_in_word(w: Writer, pointer: Reg, expected: Reg, wanted: Reg, order: str, scope: str) -> Reg:
    """Swaps the word that holds it, and again while only the word's other bytes were not as guessed."""
    address = w.value(dtypes.int64, f"ptrtoint {pointer} to i64")
    word = w.value(pointer.dtype, f"getelementptr i8, {pointer}, {-(address & 3)}", pointer.type)
    shift = (address & 3).to(dtypes.uint32) << 3
    old, new, own = (each.to(dtypes.uint32) << shift for each in (expected, wanted, wanted.like(-1)))

    def attempt(seen: Reg, _: Reg) -> list[Reg]:
        guess = seen & ~own | old
        found = _swap(w, word, guess, seen & ~own | new, order, scope)
        return [found, found.ne(guess) & (found & own).eq(old)]

    last, _ = w.loop([old, w.constant(True, dtypes.bool)], lambda _, again: again, attempt)
    return (last >> shift).to(wanted.dtype)


def update(w: Writer, how: str, pointer: Reg, value: Reg, expected: Reg, order: str, scope: str) -> Reg:
    """Gives what the element held. What the chips lack is a loop of compare-and-swap."""
    dtype, bits = value.dtype, value.bits
    if how == "cas":
        return w.unpack(_swap(w, pointer, expected.bits, bits, order, scope), dtype)[0]
    if own := w.family.atomic(w, how, pointer, value, order, scope):
        return own
    if dtype.itemsize >= 4 and (dtype.is_integer or how in ("set", "add")):
        name = _NAMES.get(how) or (how if dtype.kind == "int" else f"u{how}")
        name, given = ("fadd", value) if dtype.is_float and how == "add" else (name, bits)
        text = f"atomicrmw {name} {pointer}, {given} {ordering(w, order, scope)}"
        return w.value(given.dtype, text, is_pure=False).bitcast(dtype)

    def attempt(seen: Reg, _: Reg) -> list[Reg]:
        wanted = value if how == "set" else combined(w, how, w.unpack(seen, dtype)[0], value)
        found = _swap(w, pointer, seen, wanted.bits, order, scope)
        return [found, found.ne(seen)]

    old, _ = w.loop([bits.like(0), w.constant(True, dtypes.bool)], lambda _, again: again, attempt)
    return w.unpack(old, dtype)[0]


@prints("red.global", "red.shared", "atom.global")
def _elements(w: Writer, op: Op) -> Sequence[Reg] | None:
    space, vector = op.name.partition(".")[2], op.attrs.get("vector", 1)
    how, addresses = op.attrs.get("combine") or op.attrs["update"], w[op.operand("address")]
    count, scope = len(addresses) * vector, "block" if space == "shared" else op.attrs.get("scope", "gpu")
    data = w.spread(op.operand("data"), count)
    expected = w.spread(op.operand("expected"), count) if op.results else data
    masks = [mask for mask in w.spread(op.operand("mask"), len(addresses)) for _ in range(vector)]

    def one(k: int) -> Reg:
        pointer = w.family.pointer(w, space, addresses[k // vector] + k % vector * data[k].dtype.itemsize)
        return update(w, how, pointer, data[k], expected[k], "relaxed", scope)

    return masked(w, masks, one, data[0].like(0) if op.results else None) or None


def _flag(w: Writer, op: Op) -> tuple[Reg, str]:
    order = ordering(w, op.attrs["order"], op.attrs["scope"])
    return w.family.pointer(w, "global", w.scalar(op.operand("address"))), order


@prints("atomic.load", "atomic.wait")
def _load(w: Writer, op: Op) -> Sequence[Reg]:
    (pointer, order), like = _flag(w, op), w.constant(0, op.result.dtype)

    def read(*_: Reg) -> list[Reg]:
        text = f"load atomic {like.type}, {pointer} {order}, align {like.dtype.itemsize}"
        return [w.value(like.dtype, text, is_pure=False)]

    def is_early(seen: Reg) -> Reg:
        return ~computed(w, op.attrs["compare"], [[seen], w[op.operand("value")]], dtypes.bool)[0]

    return w.loop(read(), is_early, read) if op.name == "atomic.wait" else read()


@prints("atomic.store")
def _store(w: Writer, op: Op) -> None:
    (pointer, order), value = _flag(w, op), w.scalar(op.operand("value"))
    w.effect(f"store atomic {value}, {pointer} {order}, align {value.dtype.itemsize}")


@prints("atomic.update")
def _update(w: Writer, op: Op) -> Sequence[Reg]:
    value, expected = map(w.scalar, op.operands("value", "expected"))
    how, order, scope = (op.attrs[name] for name in ("combine", "order", "scope"))
    return [update(w, how, _flag(w, op)[0], value, expected, order, scope)]


@prints("fence")
def _fence(w: Writer, op: Op) -> None:
    w.effect(f"fence {ordering(w, 'acq_rel', op.attrs['scope'])}")


@prints("thread.trap")
def _trap(w: Writer, op: Op) -> None:
    w.effect(w.declare("llvm.trap", "void", ()))
