"""The op table: each op's operands, effects, stages and type rule. A file lists those new to one stage.

It imports the IR's core and types, and no pass.
"""

from __future__ import annotations

from tileexplore.dtypes import DType
from tileexplore.ir.core import OPERAND_PLACES, Op, Value
from tileexplore.ir.ops import graph, mesh, structure, thread, tile, views
from tileexplore.ir.ops.table import OpInfo

OPS: dict[str, OpInfo] = {
    info.name: info for file in (structure, graph, views, tile, thread, mesh) for info in file.OPS
}
OPERAND_PLACES.update((name, info.places) for name, info in OPS.items())


def is_pure(op: Op) -> bool:
    """Whether its results depend on its operands alone, and it does nothing else."""
    return all(OPS[inner.name].is_pure for inner in op.walk())


def is_removable(op: Op) -> bool:
    return all(OPS[inner.name].removable for inner in op.walk())


def read_from(op: Op) -> Value | None:
    """The tensor or buffer that it reads."""
    return op.operand(name) if (name := OPS[op.name].reads) else None


def written_to(op: Op) -> Value | None:
    return op.operand(name) if (name := OPS[op.name].writes) else None


def operand_dtype(op: Op) -> DType:
    """What an elementwise op computes on. A select's condition does not count."""
    return op.operand("a").dtype
