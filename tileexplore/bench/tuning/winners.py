"""Keeps each measured winner on disk, by kernel, class of shapes and device."""

from __future__ import annotations

import hashlib
import json
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tileexplore
from tileexplore.bench.points import Point, plain_settings
from tileexplore.bench.results import Results
from tileexplore.errors import ArgumentError
from tileexplore.files import read_json, write_whole
from tileexplore.ir.printer import to_text
from tileexplore.runtime import cache
from tileexplore.runtime.arguments.binding import Call
from tileexplore.runtime.arguments.tensors import Tensor
from tileexplore.runtime.compiled import CompiledKernel

FORMAT, VERSION = "tileexplore winner", 1


def shape_class(call: Call) -> tuple[tuple[int, ...], ...]:
    """Each extent, rounded up to a power of two."""
    shapes = (value.shape for value in call.values if isinstance(value, Tensor))
    return tuple(tuple(extent and 1 << (extent - 1).bit_length() for extent in shape) for shape in shapes)


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def code_digest(compiled: CompiledKernel) -> str:
    """Graph IR holds all that the kernel's text, its helpers and the globals it reads come to."""
    # Stored winners have no `codegen` in their key where it is the default.
    options = {name: value for name, value in vars(compiled.options).items() if value or name != "codegen"}
    return _digest(to_text(compiled.graph.module), plain_settings(options), compiled.target.name)


def function_digest(function: Any) -> str:
    """Of a reference's own code, since another reference may have another winner."""
    if not (code := getattr(function, "__code__", None)):
        return getattr(function, "__qualname__", type(function).__name__)
    constants = [repr(value) for value in code.co_consts if isinstance(value, int | float | str)]
    return _digest(code.co_code.hex(), code.co_names, constants)


def path_of(
    probe: CompiledKernel, call: Call, space: Sequence[Mapping[str, Any]], device: str, method: Any
) -> Path:
    """`probe` is any one compilation of the kernel for this call."""
    parts = (code_digest(probe), shape_class(call), list(map(plain_settings, space)), device, method)
    return cache.directory() / "winners" / f"{_digest(*parts, tileexplore.__version__)}.json"


def read(path: Path) -> dict[str, Any] | None:
    """None if there is none. It raises ArgumentError, with the cause, for a file that it cannot use."""
    try:
        record = read_json(path.read_bytes(), FORMAT, VERSION)
    except OSError:
        return None
    for name, kind in (("settings", dict), ("code", str)):
        if type(record.get(name)) is not kind:
            raise ArgumentError(f"it is damaged: it has no {name}")
    return record


def find(path: Path) -> dict[str, Any] | None:
    try:
        return read(path)
    except ArgumentError as error:
        message = f"the stored winner {str(path)!r} is not used, and is left as it is: {error.message}"
        warnings.warn(message, stacklevel=1)
        return None


def store(path: Path, best: Point, compiled: CompiledKernel, results: Results) -> None:
    """As with the cache of machine code, a directory that cannot be written only costs time."""
    record = {
        "format": FORMAT,
        "version": VERSION,
        "kernel": best.problem.kernel,
        "problem": best.problem.label,
        "device": results.device,
        "created": results.created,
        "settings": plain_settings(best.settings),
        "code": code_digest(compiled),
        "seconds": best.measured,
    }
    with suppress(OSError, ArgumentError):
        read(path)  # raises for a file that is not ours to replace
        cache.directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        write_whole(path, (json.dumps(record, indent=1) + "\n").encode())
