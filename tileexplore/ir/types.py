"""The types of IR values."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from tileexplore import dtypes
from tileexplore.dtypes import DType
from tileexplore.linear.digits import Layout

Space = Literal["reg", "shared", "global", "mesh"]

# Bounds on every extent of a tensor argument. Index arithmetic that stays small is done in 32 bits.
USUAL_SIDE_LIMIT = 2**30
HUGE_SIDE_LIMIT = 2**40


@dataclass(frozen=True, slots=True)
class Facts:
    """What a compilation assumes of a tensor argument. Calls with equal facts share their code."""

    contiguous: int | None = None  # the axis whose stride is one element
    align: int = 1  # bytes, up to 16, that divide the address and every other axis's stride
    multiple: int = 1  # bytes, up to 16, that divide the length of the contiguous axis
    forward: bool = False  # it is not empty, and every stride is positive and under 2**40 bytes
    huge: bool = False  # an extent exceeds USUAL_SIDE_LIMIT
    alias: int | None = None  # arguments that overlap a written one share a number
    sliced: tuple[int, ...] = ()  # the axes along which it is only a part of an argument


@dataclass(frozen=True, slots=True)
class ScalarType:
    dtype: DType


@dataclass(frozen=True, slots=True)
class TensorType:
    """A tile in registers or shared memory, or a tensor argument, whose extents are all -1 (unknown)."""

    shape: tuple[int, ...]
    dtype: DType
    space: Space = "reg"
    layout: Layout | None = None
    facts: Facts | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass(frozen=True, slots=True)
class ArrayType:
    """Registers of one thread, in Thread IR. Only constants index them."""

    length: int
    dtype: DType


@dataclass(frozen=True, slots=True)
class HandleType:
    kind: Literal["ring", "counter", "tensor_map"]


Type = ScalarType | TensorType | ArrayType | HandleType

BOOL = ScalarType(dtypes.bool)
I32 = ScalarType(dtypes.int32)
I64 = ScalarType(dtypes.int64)


def global_tensor(rank: int, dtype: DType, facts: Facts) -> TensorType:
    return TensorType((-1,) * rank, dtype, "global", facts=facts)


def with_dtype(type: Type, dtype: DType) -> Type:
    assert not isinstance(type, HandleType)
    return type if type.dtype is dtype else replace(type, dtype=dtype)
