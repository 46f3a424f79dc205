"""Element types, and the many ways to name one."""

from __future__ import annotations

import builtins
from dataclasses import dataclass
from typing import Any, Literal

import ml_dtypes
import numpy as np

from tileexplore.errors import ArgumentError


@dataclass(frozen=True, eq=False)
class DType:
    name: str
    short: str  # its spelling in IR text
    kind: Literal["bool", "int", "uint", "float"]
    dtype: np.dtype[Any]  # so named that NumPy takes a DType wherever it takes a dtype

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def is_float(self) -> builtins.bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> builtins.bool:
        return self.kind in ("int", "uint")

    @property
    def is_narrow_float(self) -> builtins.bool:
        """Arithmetic on these happens in float32, and is rounded back after each operation."""
        return self.is_float and self.itemsize < 4

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


bool = DType("bool", "bool", "bool", np.dtype(np.bool_))
int8 = DType("int8", "i8", "int", np.dtype(np.int8))
int16 = DType("int16", "i16", "int", np.dtype(np.int16))
int32 = DType("int32", "i32", "int", np.dtype(np.int32))
int64 = DType("int64", "i64", "int", np.dtype(np.int64))
uint8 = DType("uint8", "u8", "uint", np.dtype(np.uint8))
uint16 = DType("uint16", "u16", "uint", np.dtype(np.uint16))
uint32 = DType("uint32", "u32", "uint", np.dtype(np.uint32))
uint64 = DType("uint64", "u64", "uint", np.dtype(np.uint64))
float16 = DType("float16", "f16", "float", np.dtype(np.float16))
bfloat16 = DType("bfloat16", "bf16", "float", np.dtype(ml_dtypes.bfloat16))
float32 = DType("float32", "f32", "float", np.dtype(np.float32))
float64 = DType("float64", "f64", "float", np.dtype(np.float64))
float8_e4m3fn = DType("float8_e4m3fn", "e4m3", "float", np.dtype(ml_dtypes.float8_e4m3fn))
float8_e5m2 = DType("float8_e5m2", "e5m2", "float", np.dtype(ml_dtypes.float8_e5m2))

ALL = tuple(value for value in list(globals().values()) if isinstance(value, DType))
_BY_NAME = {name: dtype for dtype in ALL for name in (dtype.name, dtype.short)}
_BY_NAME |= {"fp16": float16, "fp32": float32, "fp64": float64}


def as_dtype(name: object) -> DType:
    """The DType that a string, a NumPy or torch dtype, or a Python type stands for."""
    if isinstance(name, DType):
        return name
    text = str(name).removeprefix("torch.")
    if text not in _BY_NAME and isinstance(name, str | type):
        try:
            text = str(np.dtype(name))
        except (TypeError, ValueError, SyntaxError):
            text = str(name)
    if text not in _BY_NAME:
        raise ArgumentError(f"expected a dtype ({', '.join(d.name for d in ALL)}), got {name!r}")
    return _BY_NAME[text]
