"""What CUDA and PTX kernels share: the caller gives the block, and each parameter of the entry."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from tileexplore.dtypes import DType
from tileexplore.errors import ArgumentError
from tileexplore.files import as_path
from tileexplore.foreign.call import MOST_BLOCKS, MOST_THREADS, Call, dims, is_whole, tensor_of
from tileexplore.foreign.memory import Memory, Pointer
from tileexplore.foreign.program import Dispatch, Program

MOST_SOURCE_BYTES = 16 * 2**20
GEOMETRY = ("grid", "block", "shared_bytes")


def read_source(source: Any, kind: str) -> tuple[str, Path | None]:
    """The text, and its path if it was given as one. Code has a brace or a line break; a path has neither."""
    if not isinstance(source, str | os.PathLike):
        raise ArgumentError(f"expected {kind} as text or a path, got {type(source).__name__}")
    path = None if isinstance(source, str) and ("\n" in source or "{" in source) else as_path(source)
    try:
        if path and not path.is_file():
            raise ArgumentError(
                f"expected {kind} as text or a path, but there is no file {str(source)!r:.200}"
            )
        size = path.stat().st_size if path else len(str(source))
        if size > MOST_SOURCE_BYTES:
            raise ArgumentError(
                f"a source may have {MOST_SOURCE_BYTES // 2**20} MiB at most, got {size:,} bytes"
            )
        text = path.read_text("utf-8-sig", "replace") if path else str(source).replace("\r\n", "\n")
    except OSError as error:
        raise ArgumentError(f"cannot read {str(source)!r:.200}: {error.strerror}") from None
    if "\0" in text.rstrip("\0"):
        raise ArgumentError(f"this is not {kind} in UTF-8: it holds null bytes")
    return text.rstrip("\0").encode(errors="replace").decode(), path


def make_call(given: Mapping[str, Any], keywords: Mapping[str, Any]) -> Call:
    """A block or a size of shared memory is a setting, unless it is a function of the others."""
    tensors = {name: tensor for name, value in given.items() if (tensor := tensor_of(name, value))}
    geometry = {n: v for n, v in keywords.items() if n == "grid" or (n in GEOMETRY and callable(v))}
    settings = {name: value for name, value in keywords.items() if name not in geometry}
    return Call(given, Memory(tensors), settings, geometry)


def check_geometry(name: str, value: Any) -> None:
    if name == "block" and not callable(value):
        dims(name, value, MOST_THREADS, 1)
    if name == "shared_bytes" and not callable(value) and not is_whole(value, 0):
        raise ArgumentError(f"shared_bytes must be a whole number, got {value!r:.60}")


def dispatch(call: Call, program: Program, parameters: Sequence[Pointer | bytes]) -> Dispatch:
    meta = {**call.settings, **call.arguments}
    directives = program.module.kernels[program.symbol].directives
    block = call.extent("block", meta) or directives.get("reqntid")
    if block is None:
        raise ArgumentError(f"{program.name} needs a block, as in block=256 or block=(32, 8)")
    check_geometry("shared_bytes", shared := call.extent("shared_bytes", meta) or 0)
    grid = dims("grid", call.extent("grid", meta), MOST_BLOCKS, 0)
    is_cooperative = "%envreg1" in program.binary.ptx  # where a grid's barrier finds its counter
    return Dispatch(
        program.binary,
        program.symbol,
        program.target,
        grid,
        dims("block", block, MOST_THREADS, 1),
        int(shared),
        parameters,
        is_cooperative=is_cooperative,
    )


def scalar(name: str, value: Any, dtype: DType) -> bytes:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, Real if dtype.is_float else Integral):
        wanted = "a number" if dtype.is_float else "a whole number"
        raise ArgumentError(f"{name} must be {wanted}, got {type(value).__name__}")
    try:
        with np.errstate(over="ignore"):
            return np.array(value, dtype.dtype).tobytes()
    except OverflowError:
        raise ArgumentError(f"{name} must fit {dtype}, got {value!r:.60}") from None


def struct(name: str, value: Any, size: int) -> bytes:
    """A parameter that is no number: a vector, an enum or a struct."""
    if isinstance(value, Integral) and not isinstance(value, np.generic) and -(2**31) <= int(value) < 2**31:
        value = np.int32(value)
    data = value.tobytes() if isinstance(value, np.generic) else value
    if not isinstance(data, bytes) or len(data) != size:
        got = f"{len(data)} bytes" if isinstance(data, bytes) else type(value).__name__
        raise ArgumentError(
            f"{name} is passed by value, and must be {size} bytes or a NumPy scalar of them, got {got}"
        )
    return data
