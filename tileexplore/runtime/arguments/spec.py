"""`te.spec`: a tensor's shape and dtype, with no data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from tileexplore.dtypes import DType, as_dtype
from tileexplore.errors import ArgumentError
from tileexplore.runtime.arguments.meshes import Part, mesh_text
from tileexplore.runtime.callsite import pointing_at_caller

NAMED_EXTENT = 4096  # what a named extent stands for when there is no tensor to measure


@dataclass(frozen=True)
class Spec:
    shape: tuple[int | str, ...]
    dtype: DType
    strides: tuple[int, ...] | None = None
    part: Part | None = None

    @property
    def extents(self) -> tuple[int, ...]:
        return tuple(NAMED_EXTENT if isinstance(extent, str) else extent for extent in self.shape)

    def __repr__(self) -> str:
        strides = "" if self.strides is None else f", strides={self.strides}"
        mesh = ""
        if part := self.part:
            mesh = f", mesh={mesh_text(part.axes)}, sharding={part.sharding}, symmetric={part.is_symmetric}"
        return f"spec({self.shape}, {self.dtype}{strides}{mesh})"


def spec(shape: int | Iterable[int | str], dtype: object, strides: Iterable[int] | None = None) -> Spec:
    """Stands for an aligned tensor in `kernel.compile`: row-major, unless `strides` (in elements) is given.

    As a parameter's annotation it is the example that `inspect_ir` compiles before any call. An extent may
    be a name, and every call must then give one length to all extents of that name:

        def add(X: te.spec(["N"], te.float32), Y: te.spec(["N"], te.float32)): ...
    """
    with pointing_at_caller():
        extents = _items(shape)
        if not all(isinstance(extent, str) or (type(extent) is int and extent >= 0) for extent in extents):
            raise ArgumentError(f"a shape needs whole numbers from 0 up, or names, got {shape!r}")
        steps = None if strides is None else _items(strides)
        if steps is not None and [type(step) for step in steps] != [int] * len(extents):
            raise ArgumentError(f"expected {len(extents)} whole numbers as strides, got {strides!r}")
        return Spec(extents, as_dtype(dtype), steps)


def _items(value: object) -> tuple[Any, ...]:
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return tuple(int(i) if isinstance(i, Integral) and not isinstance(i, bool) else i for i in items)
