"""Traces in the worker, on copies of the arguments, so that a fault or a hang costs the caller nothing."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

from tileexplore.bench.tracing.trace import Trace
from tileexplore.bench.worker.session import shared_worker
from tileexplore.bench.worker.snapshot import Snapshot
from tileexplore.lang.forms import regroup
from tileexplore.runtime.arguments.binding import Call
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.process.shipping import Shipped, ship
from tileexplore.runtime.process.worker import START_LIMIT


def trace_copies(compiled: CompiledKernel, call: Call) -> Trace:
    """A spec gets random data. The worker compiles the kernel again, so its time limit allows for that."""
    with shared_worker(threading.Event(), keep=False) as worker:
        worker.close()  # one that has been kept may hold old versions of the user's modules
        return worker.call(_trace, *packed(compiled, call), limit=START_LIMIT)


def packed(compiled: CompiledKernel, call: Call) -> tuple[Shipped, Snapshot, list[bool]]:
    return ship(compiled, compiled.source.name), Snapshot.of(call), [each.weak for each in call.parameters]


def unpacked(kernel: Shipped, snapshot: Snapshot, weak: Sequence[bool]) -> tuple[CompiledKernel, list[Any]]:
    """`weak` says which scalars were Python's own, and so took their dtype from what they met."""
    values = zip(snapshot.arrays(snapshot.filled_arena()), weak, strict=True)
    arguments = regroup(snapshot.forms, (value.item() if is_weak else value for value, is_weak in values))
    made: Any = kernel.unpack()
    return made.compile(*arguments), arguments


def _trace(kernel: Shipped, snapshot: Snapshot, weak: Sequence[bool]) -> Trace:
    compiled, arguments = unpacked(kernel, snapshot, weak)
    return compiled.trace(*arguments)
