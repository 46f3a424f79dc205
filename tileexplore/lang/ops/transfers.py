"""Puts and gets: windows that go from one rank's memory to another's without becoming tiles."""

from __future__ import annotations

from typing import Any

from tileexplore.errors import CompileError
from tileexplore.lang.context import builder, distributed
from tileexplore.lang.ops.memory import as_unsliced, check_rank, full_origin
from tileexplore.lang.ops.remote import current_mesh, on_rank
from tileexplore.lang.ops.signals import one_of, send
from tileexplore.lang.values import Tensor, as_shape, describe

Place = tuple[Tensor, Any]  # a tensor, and an origin in it


def _copy(what: str, to: Place, at: Place, shape: Any, scope: Any, blocking: Any) -> dict[str, int]:
    """Gives the attribute that names its warp, if it has one."""
    (target, _), (source, _), shape = to, at, as_shape(shape)
    for tensor in (target, source):
        if tensor.base.space == "shared" or tensor.descriptor is not None:
            raise CompileError(
                f"{what} copies between plain tensor arguments, got {describe(tensor)}. "
                "Use te.load and te.store on te.distributed.peer(T, rank)"
            )
        check_rank(tensor, len(shape), "the shape")
    if target.dtype is not source.dtype:
        raise CompileError(f"{what} needs equal dtypes, got {target.dtype} and {source.dtype}")
    if not isinstance(blocking, bool):
        raise CompileError(f"blocking must be True or False at compile time, got {describe(blocking)}")
    mesh, warp = current_mesh(what), {}
    if one_of("scope", scope, ("block", "warp")) == "warp":
        warp = {"warp": mesh.warp_copies}
        mesh.warp_copies += 1
    operands = (target.base, source.base, *full_origin(*to), *full_origin(*at))
    axes = {"target_axes": target.axes, "source_axes": source.axes}
    builder().effect("mesh.copy", *operands, shape=shape, **axes, scope=scope, blocking=blocking, **warp)
    return warp


@distributed
def put(
    target: Any,
    target_origin: Any,
    source: Any,
    source_origin: Any,
    shape: Any,
    rank: Any,
    *,
    scope: str = "block",
    blocking: bool = True,
    signal: Any = None,
    value: Any = 1,
    combine: str = "add",
) -> None:
    """Copies a window of `source` into `rank`'s copy of the symmetric `target`.

    The whole block does it, or with `scope="warp"` one warp. After a blocking put the source may be
    reused; after another, only once a `fence`, `quiet` or `signal` has followed. `signal=(flags, index)`
    then signals that element on the same rank, with `value` and `combine`, and the data arrives first.
    Elements that lie outside either tensor are left out.
    """
    what = "te.distributed.put"
    to, at = (on_rank(target, rank, what), target_origin), (as_unsliced(source, what), source_origin)
    warp = _copy(what, to, at, shape, scope, blocking)
    if signal is None:
        return
    if not isinstance(signal, tuple | list) or len(signal) != 2:
        raise CompileError(f"signal must be (flags, index), got {describe(signal)}")
    send(on_rank(signal[0], rank, what), signal[1], value, combine, **({} if blocking else warp))


@distributed
def get(
    target: Any,
    target_origin: Any,
    source: Any,
    source_origin: Any,
    shape: Any,
    rank: Any,
    *,
    scope: str = "block",
    blocking: bool = True,
) -> None:
    """Copies a window of `rank`'s copy of the symmetric `source` into `target`.

    The block may read the result at once if the get is blocking, and otherwise after `quiet`.
    """
    what = "te.distributed.get"
    to, at = (as_unsliced(target, what), target_origin), (on_rank(source, rank, what), source_origin)
    _copy(what, to, at, shape, scope, blocking)
