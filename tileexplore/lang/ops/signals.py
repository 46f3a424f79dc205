"""How blocks wait for each other, on one GPU or across ranks. Each call acts once for its whole block."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from tileexplore.errors import CompileError
from tileexplore.ir.core import Value
from tileexplore.ir.ops.mesh import COMBINES, COMPARISONS, SCOPES
from tileexplore.ir.types import ScalarType
from tileexplore.lang.context import builder, distributed
from tileexplore.lang.ops.memory import as_unsliced, full_origin
from tileexplore.lang.ops.remote import current_mesh, on_rank
from tileexplore.lang.ops.remote import rank as own_rank
from tileexplore.lang.promotion import convert, find_kind
from tileexplore.lang.values import Tensor, Tile, describe

_READING, _WRITING = ("acquire", "relaxed"), ("release", "relaxed")


def one_of(name: str, given: Any, allowed: Collection[str]) -> str:
    if not isinstance(given, str) or given not in allowed:
        *first, last = (f'"{each}"' for each in allowed)
        raise CompileError(f"{name} must be {', '.join(first)} or {last}, got {describe(given)}")
    return given


def _flags(flags: Any, rank: Any, what: str) -> Tensor:
    return as_unsliced(flags, what) if rank is None else on_rank(flags, rank, what)


def _element(flags: Tensor, index: Any, *numbers: Any) -> list[Value]:
    """The operands of an op on one element."""
    if flags.base.space == "shared" or flags.descriptor is not None:
        raise CompileError(f"flags must be a plain tensor argument, got {describe(flags)}")
    if not flags.dtype.is_integer or flags.dtype.itemsize < 4:
        raise CompileError(f"flags must be 32-bit or 64-bit integers, but {describe(flags)} is {flags.dtype}")
    for number in numbers:
        if (kind := find_kind(number)) is None or kind.shape or kind.dtype.is_float:
            raise CompileError(f"a flag's value must be one integer, got {describe(number)}")
    return [flags.base, *full_origin(flags, index), *(convert(number, flags.dtype) for number in numbers)]


def _ordering(order: Any, orders: Collection[str], scope: Any) -> dict[str, Any]:
    return {"order": one_of("order", order, orders), "scope": one_of("scope", scope, SCOPES)}


def send(
    flags: Tensor,
    index: Any,
    value: Any,
    combine: Any,
    order: Any = "release",
    scope: Any = "system",
    **warp: int,
) -> None:
    attrs = {"combine": one_of("combine", combine, ("add", "set")), **_ordering(order, _WRITING, scope)}
    builder().effect("sync.signal", *_element(flags, index, value), **attrs, **warp)


@distributed
def signal(
    flags: Any,
    index: Any,
    value: Any = 1,
    *,
    rank: Any = None,
    combine: str = "add",
    order: str = "release",
    scope: str = "system",
) -> None:
    """Adds `value` to `flags[index]`, on `rank` or else here; or sets it, with `combine="set"`.

    A block that waits for the signal also sees all that this block did before it. With `order="relaxed"`
    that takes a `fence` first. `scope` says how far the order holds: "block", "gpu" or "system".
    """
    send(_flags(flags, rank, "te.distributed.signal"), index, value, combine, order, scope)


@distributed
def wait(
    flags: Any,
    index: Any,
    compare: str,
    value: Any,
    *,
    rank: Any = None,
    order: str = "acquire",
    scope: str = "system",
) -> Any:
    """Holds the block until `flags[index]` is "==", "!=", ">", ">=", "<" or "<=" `value`. Gives what it saw.

    The block then sees what the signallers did before they signalled. With `order="relaxed"` that takes
    a `fence` afterwards.
    """
    flags = _flags(flags, rank, "te.distributed.wait")
    attrs = {
        "compare": COMPARISONS[one_of("compare", compare, COMPARISONS)],
        **_ordering(order, _READING, scope),
    }
    return Tile(
        builder().value("sync.wait", ScalarType(flags.dtype), *_element(flags, index, value), **attrs)
    )


@distributed
def read(flags: Any, index: Any, *, rank: Any = None, order: str = "acquire", scope: str = "system") -> Any:
    """`flags[index]` as it is now, while others may be changing it: a `wait` that does not wait."""
    flags, attrs = _flags(flags, rank, "te.distributed.read"), _ordering(order, _READING, scope)
    return Tile(builder().value("sync.read", ScalarType(flags.dtype), *_element(flags, index), **attrs))


@distributed
def atomic(
    flags: Any,
    index: Any,
    combine: str,
    value: Any,
    *,
    expected: Any = None,
    rank: Any = None,
    order: str = "acq_rel",
    scope: str = "system",
) -> Any:
    """Combines `flags[index]` with `value` atomically, and gives what it held before.

    `combine` is "add", "min", "max", "and", "or", "xor", "set", or "cas", which sets the element only if it
    holds `expected`. `order` is "acq_rel", "acquire", "release" or "relaxed".
    """
    flags = _flags(flags, rank, "te.distributed.atomic")
    if (one_of("combine", combine, COMBINES) == "cas") != (expected is not None):
        raise CompileError('"cas" needs `expected`, and no other `combine` takes it')
    attrs = {"combine": combine, **_ordering(order, ("acq_rel", "acquire", *_WRITING), scope)}
    operands = _element(flags, index, value, 0 if expected is None else expected)
    return Tile(builder().value("sync.atomic", ScalarType(flags.dtype), *operands, **attrs))


@distributed
def fence(scope: str = "system") -> None:
    """Orders all that the block has done, or seen by a relaxed wait, before all that it does next."""
    builder().effect("sync.fence", scope=one_of("scope", scope, SCOPES))


@distributed
def quiet() -> None:
    """Completes the block's puts, gets and remote stores."""
    builder().effect("sync.fence", scope="system", purpose="quiet")


def _barrier(what: str, across_ranks: bool) -> None:
    mesh = current_mesh(what)
    attrs = {"ranks": mesh.size} if across_ranks else {}
    builder().effect("sync.barrier", mesh.barriers(), convert(own_rank(), mesh.rank().dtype), **attrs)


@distributed
def grid_barrier() -> None:
    """Waits for every tile of this rank's grid, and sees what they did. All must be resident at once."""
    _barrier("te.distributed.grid_barrier", across_ranks=False)


@distributed
def barrier() -> None:
    """Waits for every rank, and sees what they did. In a grid loop, every tile must reach it."""
    _barrier("te.distributed.barrier", across_ranks=True)
