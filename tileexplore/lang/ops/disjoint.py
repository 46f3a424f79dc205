"""`te.assert_disjoint`: which arguments may not share memory. It makes no IR; each call checks it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from tileexplore.ir.core import Constant, Value, definitions
from tileexplore.lang.context import GraphBuilder, builder, language
from tileexplore.lang.meshes import Hidden
from tileexplore.lang.ops.memory import as_unsliced
from tileexplore.lang.values import Tensor, Tile

__all__ = ["assert_disjoint"]


class View(NamedTuple):
    """An argument or a sub-tensor of one, as the host can find it."""

    position: int
    fixed: tuple[tuple[int, int | Literal["rank"]], ...]  # an axis and its index
    axes: tuple[int, ...]  # the others, in the order that the kernel sees


class Disjoint(NamedTuple):
    tensor: View
    other: View
    unless_same: tuple[View, ...]


@language
def assert_disjoint(tensor: Any, *others: Any, unless_same: Any = ()) -> None:
    """Refuses a call in which `tensor` shares memory with any of `others`, before anything is written.

        te.assert_disjoint(C, A, B)                  # a product cannot work in place
        te.assert_disjoint(Y, X, W, unless_same=X)   # Y may be X, element for element, but not X shifted

    Each may be a tensor, a tuple of them, or None. Views that only interleave are disjoint. It holds for the
    whole call, wherever it stands. A sub-tensor at a run-time index counts as all of that axis, and is not
    compared with another part of the same argument.
    """
    if isinstance(tensor, tuple | list) or tensor is None:
        for each in _given(tensor):
            assert_disjoint(each, *others, unless_same=unless_same)
        return
    tensor, *same = (as_unsliced(each, "te.assert_disjoint") for each in _given(tensor, unless_same))
    for other in _given(*others):
        other = as_unsliced(other, "te.assert_disjoint")
        builder().disjoint.append((tensor, other, [each for each in same if each.base is other.base]))


def _given(*things: Any) -> Iterator[Any]:
    for thing in things:
        if isinstance(thing, tuple | list):
            yield from _given(*thing)
        elif thing is not None:
            yield thing


def disjoint_pairs(built: GraphBuilder, params: Sequence[Value]) -> tuple[Disjoint, ...]:
    """What was asserted of the kernel's own parameters."""
    positions, ranks = {param: place for place, param in enumerate(params)}, set(_ranks(built))

    def unknown(tensor: Tensor) -> dict[int, Value]:
        indices = enumerate(tensor.fixed)
        return {axis: i.value for axis, i in indices if isinstance(i, Tile) and i.value not in ranks}

    def view(tensor: Tensor) -> View:
        opened = unknown(tensor)
        fixed = [(axis, i) for axis, i in enumerate(tensor.fixed) if i is not None and axis not in opened]
        return View(
            positions[tensor.base],
            tuple((axis, "rank" if isinstance(i, Tile) else i) for axis, i in fixed),
            (*opened, *tensor.axes),
        )

    pairs = (
        Disjoint(view(a), view(b), tuple(view(each) for each in same if unknown(each) == unknown(a)))
        for a, b, same in built.disjoint
        if a.base in positions and b.base in positions and (a.base is not b.base or unknown(a) == unknown(b))
    )
    return tuple(dict.fromkeys(pairs))


def _ranks(built: GraphBuilder) -> Iterator[Value]:
    """The results of `te.distributed.rank()`, which the host knows too."""
    if built.disjoint and built.mesh and (rank := built.mesh.hidden.get(Hidden("rank"))):
        operands = (rank, Constant(built.mesh.size, rank.dtype))
        for value, op in definitions(built.ops).items():
            if op.name == "arith.mod" and op.args == operands:
                yield value
