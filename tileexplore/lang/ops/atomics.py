"""Atomics and scatters.

Each first makes the op that gives nothing back, which is all that most need. Once the kernel has been read,
`with_old_values` replaces those whose result is used:

    one 32-bit or 64-bit integer    sync.atomic, which also orders the block's other accesses
    any other of a tensor           tile.fetch
    a shared tensor                 a load and a store, since the block takes each step as one
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tileexplore import dtypes
from tileexplore.errors import CompileError
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.ops.mesh import SCOPES
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import I64
from tileexplore.lang.context import builder, language
from tileexplore.lang.ops.arithmetic import view, where
from tileexplore.lang.ops.masks import as_mask, either
from tileexplore.lang.ops.memory import addresses, checked_indices, checked_write, window_indices, write
from tileexplore.lang.ops.signals import one_of
from tileexplore.lang.ops.slices import bits_of
from tileexplore.lang.promotion import broadcast_shape, convert, expanded, kind_of, reshaped
from tileexplore.lang.values import Tensor, Tile, describe, wrap

__all__ = [
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_xchg",
    "atomic_xor",
    "scatter",
]

_BITWISE, _SWAPS = ("and", "or", "xor"), ("set", "cas")
_NEUTRAL_ZERO = ("add", "or", "xor")
_COMBINES = {name: name for name in ("add", "min", "max", *_BITWISE, "cas")} | {"xchg": "set"}
_ORDERS = ("acq_rel", "acquire", "release", "relaxed")


class Atomic(NamedTuple):
    """What its op leaves unsaid."""

    old: Value  # stands for the result meanwhile
    expected: Value
    order: str | None
    scope: str | None


def _check_dtype(what: str, tensor: Tensor, combine: str) -> None:
    if tensor.dtype is dtypes.bool or (combine in _BITWISE and not tensor.dtype.is_integer):
        kind = "integers" if combine in _BITWISE else "numbers"
        raise CompileError(f"{what} needs a tensor of {kind}, but {describe(tensor)} is {tensor.dtype}")


def _can_order(memory: Value, value: Value) -> bool:
    return memory.is_global and value.is_scalar and value.dtype.is_integer and value.dtype.itemsize >= 4


def _promise(
    value: Value, expected: Value | None, order: str | None = None, scope: str | None = None
) -> Value:
    """The result of the op that was just made."""
    build = builder()
    build.atomics[build.ops[-1]] = atomic = Atomic(Value(value.type), expected or value, order, scope)
    return atomic.old


def _compared(expected: Any, value: Value) -> Value | None:
    return None if expected is None else convert(expected, value.dtype)


def _atomic(
    name: str, tensor: Any, origin: Any, tile: Any, mask: Any, order: Any, scope: Any, expected: Any = None
) -> Any:
    what, combine = f"te.atomic_{name}", _COMBINES[name]
    tensor, start, value = checked_write(what, tensor, origin, tile)
    _check_dtype(what, tensor, combine)
    mask = as_mask(mask, value.shape, what)
    order = order if order is None else one_of("order", order, _ORDERS)
    scope = scope if scope is None else one_of("scope", scope, SCOPES)
    if not _can_order(tensor.base, value):
        if order not in (None, "relaxed") or scope:
            raise CompileError(
                f"only an atomic on one 32-bit or 64-bit integer of a tensor argument takes an order or a "
                f"scope, but this is on {describe(Tile(value))} of {describe(tensor)}; follow it with one"
            )
        order = None
    expected = _compared(expected, value)

    def update() -> Value:
        write(tensor, start, value, mask if value.shape else None, combine=combine)
        return _promise(value, expected, order, scope)

    if value.shape or mask is None:
        return Tile(update())
    return wrap(either(mask.value, update, lambda: Constant(0, value.dtype)))


def _combining(name: str, effect: str) -> Callable[..., Any]:
    def function(
        tensor: Any, origin: Any, tile: Any, mask: Any = None, *, order: Any = None, scope: Any = None
    ) -> Any:
        return _atomic(name, tensor, origin, tile, mask, order, scope)

    function.__name__ = function.__qualname__ = f"atomic_{name}"
    function.__doc__ = f"""As `te.store`, but each element atomically {effect}. Gives what they held before.

    An element that is masked off or outside the tensor gives 0. For one 32-bit or 64-bit integer, `order` is
    "acq_rel", "acquire", "release" or "relaxed", and `scope` is "block", "gpu" or "system".
    """
    return language(function)


atomic_add = _combining("add", "adds the tile's")
atomic_min = _combining("min", "keeps the smaller value")
atomic_max = _combining("max", "keeps the larger value")
atomic_and = _combining("and", "takes a bitwise and")
atomic_or = _combining("or", "takes a bitwise or")
atomic_xor = _combining("xor", "takes a bitwise exclusive or")
atomic_xchg = _combining("xchg", "takes the tile's value")


@language
def atomic_cas(
    tensor: Any,
    origin: Any,
    expected: Any,
    tile: Any,
    mask: Any = None,
    *,
    order: Any = None,
    scope: Any = None,
) -> Any:
    """As `te.atomic_xchg`, but an element changes only if it has the very bits of `expected`."""
    shape = broadcast_shape(kind_of(expected).shape, kind_of(tile).shape)
    if shape != kind_of(tile).shape and isinstance(tensor, Tensor):
        tile = Tile(expanded(convert(tile, tensor.dtype), shape))
    return _atomic("cas", tensor, origin, tile, mask, order, scope, expected)


@language
def scatter(
    tensor: Any,
    indices: Any,
    tile: Any,
    mask: Any = None,
    combine: str | None = None,
    *,
    expected: Any = None,
) -> Any:
    """Writes `tile` to the elements that `indices` name, except outside the tensor or where `mask` is false.

    Of several writes to one element any may win, unless `combine` makes them atomic: "add", "min", "max",
    "and", "or", "xor", "xchg", or "cas" with `expected`. It then gives what each write found, or 0.
    """
    mask, compared = True if mask is None else mask, () if expected is None else (expected,)
    indices, shape = checked_indices("te.scatter", tensor, indices, mask, tile, *compared)
    attrs = {} if combine is None else {"combine": _COMBINES[one_of("combine", combine, _COMBINES)]}
    if (combine == "cas") != (expected is not None):
        raise CompileError('"cas" needs `expected`, and no other `combine` takes it')
    if combine:
        _check_dtype("combine", tensor, combine)
    operands, value = addresses(tensor, indices, mask, shape), expanded(convert(tile, tensor.dtype), shape)
    expected = _compared(expected, value)
    builder().effect("tile.scatter", *operands, value, **attrs)
    return Tile(_promise(value, expected)) if combine else None


def with_old_values(ops: Sequence[Op], used: set[Value]) -> tuple[Op, ...]:
    """Replaces each atomic that needs more than its op does."""
    return _Fetcher(used).visit_region(Region((), tuple(ops))).ops


class _Fetcher(Rewriter):
    def __init__(self, used: set[Value]) -> None:
        super().__init__()
        self.used, self.build = used, builder()

    def visit(self, op: Op) -> None:
        atomic = self.build.atomics.get(op)
        if atomic is None or not (
            atomic.old in self.used
            or op.attrs["combine"] in _SWAPS
            or atomic.order not in (None, "relaxed")
            or atomic.scope
        ):
            self.keep(op)
            return
        self.build.loc = op.loc
        with self.build.nested() as ops:
            old = _fetch(op, atomic)
        old.name = atomic.old.name
        self.visit_all(ops)
        self.replaced[atomic.old] = old


def _fetch(op: Op, atomic: Atomic) -> Value:
    memory, value, combine = op.operand("tensor"), op.operand("tile"), op.attrs["combine"]
    if memory.space == "shared":
        return _in_shared(op, atomic.expected)
    if _can_order(memory, value):
        return _ordered(op, atomic)
    shape = value.shape or (1,)
    if op.name == "tile.scatter":
        places = op.operands("indices", "mask")
    else:
        indices = window_indices(op.attrs["axes"], op.operands("origin"), value.shape)
        places = tuple(addresses(Tensor.whole(memory), indices, True, shape)[1:])
    tile, expected = expanded(value, shape), expanded(atomic.expected, shape)
    old = builder().value("tile.fetch", tile.type, memory, *places, tile, expected, update=combine)
    return reshaped(old, value.shape)


def _in_shared(op: Op, expected: Value) -> Value:
    build, value, combine = builder(), op.operand("tile"), op.attrs["combine"]
    window, axes = op.operands("tensor", "origin"), op.attrs["axes"]
    build.effect("tile.barrier", inserted=True)
    old = build.value("tile.load", value.type, *window, Constant(0, value.dtype), axes=axes)
    if combine == "cas":
        found, wanted = (view(Tile(each), bits_of(each.dtype)) for each in (old, expected))
        value = convert(where(found == wanted, Tile(value), Tile(old)), value.dtype)
    elif combine != "set":
        value = build.arith(combine, old, value)
    build.effect("tile.barrier", inserted=True)
    build.effect("tile.store", *window, value, axes=axes)
    return old


def _ordered(op: Op, atomic: Atomic) -> Value:
    build, memory, value, combine = builder(), op.operand("tensor"), op.operand("tile"), op.attrs["combine"]
    inside: Value = Constant(True, dtypes.bool)
    for axis, index in enumerate(op.operands("origin")):
        extent = build.value("tile.dim", I64, memory, axis=axis)
        within = build.arith("and", build.arith("ge", index, 0), build.arith("lt", index, extent))
        inside = build.arith("and", inside, within)
    zero = Constant(0, value.dtype)
    only_reads = atomic.expected == value if combine == "cas" else value == zero and combine in _NEUTRAL_ZERO
    attrs: dict[str, Any] = {
        "combine": combine,
        "order": atomic.order or "acq_rel",
        "scope": atomic.scope or ("system" if memory.space == "mesh" else "gpu"),
        **({} if only_reads else {"claims": True}),
        "inside": True,
    }
    operands = (memory, *op.operands("origin"), value, atomic.expected if combine == "cas" else zero)
    return either(inside, lambda: build.value("sync.atomic", value.type, *operands, **attrs), lambda: zero)
