"""The process that Nsight Compute starts. It runs compiled programs on copies of their arguments."""

from __future__ import annotations

import ctypes
import pickle
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tileexplore.codegen.cuda.nvrtc import Binary
from tileexplore.codegen.generators import Generated
from tileexplore.ir.core import Op
from tileexplore.runtime.arguments.facts import memory_groups
from tileexplore.runtime.arguments.tensors import Tensor
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.cuda.program import Program

_ALIGNMENT = 256


class Packed(NamedTuple):
    """Arguments that can be pickled, and keep their strides, alignment and overlaps."""

    values: list[Any]
    ranges: list[tuple[int, int, bytes, list[int]]]  # start, stop, contents, and the arguments within


class Job(NamedTuple):
    module: Op
    ordinal: int
    source: Generated
    binary: Binary
    arguments: Packed


def pack(values: Sequence[Any]) -> Packed:
    """`values` are scalars and Tensors on the host. One with no data becomes zeros."""
    ranges = [
        (g.start, g.stop, ctypes.string_at(g.start, g.stop - g.start), g.members)
        for g in memory_groups(values)
    ]
    copies = list(values)
    for position, value in enumerate(values):
        if isinstance(value, Tensor):
            copies[position] = replace(value, owner=None, stream=None, descriptor=None, has_data=True)
            if not value.has_data:
                ranges.append((*value.span, b"", [position]))
    return Packed(copies, ranges)


def unpack(packed: Packed) -> list[Any]:
    values = list(packed.values)
    for start, stop, contents, members in packed.ranges:
        buffer = np.zeros(stop - start + _ALIGNMENT, np.uint8)
        skipped = (start - buffer.ctypes.data) % _ALIGNMENT
        buffer[skipped : skipped + len(contents)] = np.frombuffer(contents, np.uint8)
        for position in members:
            address = values[position].address - start + buffer.ctypes.data + skipped
            values[position] = replace(values[position], address=address, owner=buffer)
    return values


def main(path: str) -> None:
    for job in pickle.loads(Path(path).read_bytes()):  # the parent's own file, in its private directory
        program = Program(job.module, driver.device(job.ordinal), job.source, job.binary)
        program.run(unpack(job.arguments), written=())


if __name__ == "__main__":
    main(sys.argv[1])
