"""One rank's side of a job. What all backends share is here; each says how memory is made and moved."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tileexplore import dtypes
from tileexplore.dtypes import DType
from tileexplore.errors import ArgumentError
from tileexplore.ir.host import Collective
from tileexplore.lang.meshes import Hidden, MeshAxes, barrier_length
from tileexplore.runtime.arguments.binding import Call
from tileexplore.runtime.arguments.meshes import Part, Sharding, count_ranks, whole_shape
from tileexplore.runtime.arguments.tensors import Tensor, describe
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.cuda.program import Plan

Shape = tuple[int, ...]
ALIGNMENT = 256  # of every mesh tensor, so that all ranks compile the same code
END = "the end of its work"


def refuse_ended(subject: str) -> None:
    raise ArgumentError(f"{subject} belongs to a job that has ended: each job makes its own mesh and tensors")


def check_alike(versions: Sequence[str]) -> None:
    """Each rank's account of one collective step."""
    for rank, version in enumerate(versions):
        if version != versions[0]:
            raise ArgumentError(
                "all ranks must take the same collective steps in the same order, but\n"
                f"  rank 0 is at {versions[0]}\n  rank {rank} is at {version}"
            )


class Engine(ABC):
    """Arrays here are the backend's own: NumPy's in a simulated job, and torch's in processes."""

    backend: str
    kernel_backend: str  # what runs the kernels: "sim" or "cuda"

    def __init__(self, axes: MeshAxes, rank: int) -> None:
        self.axes, self.rank, self.size = axes, rank, count_ranks(axes)
        self.has_ended = False

    @abstractmethod
    def meet(self, what: str, value: Any = None) -> list[Any]:
        """Every rank's value. Ranks that meet for different things get an error."""

    @abstractmethod
    def empty(self, shape: Shape, dtype: DType) -> Any:
        """Dense, row-major and aligned."""

    @abstractmethod
    def symmetric(self, shape: Shape, dtype: DType, contents: Any) -> tuple[Any, int]:
        """Collective. This rank's copy, with these contents or else zeros, and `Part.peers`."""

    @abstractmethod
    def write(self, target: Any, source: Any) -> None:
        """`source` is an array of NumPy's or torch's, with the target's dtype."""

    @abstractmethod
    def clear(self, array: Any) -> None: ...

    @abstractmethod
    def all_gather(self, what: str, whole: Any, shard: Any, sharding: Sharding) -> None: ...

    @abstractmethod
    def reduce(self, what: str, shard: Any, whole: Any, sharding: Sharding) -> None:
        """Adds to the shard its part of the sum of all ranks' wholes."""

    @abstractmethod
    def execute(
        self, compiled: CompiledKernel, values: Sequence[Any], collective: Callable[[Collective], None]
    ) -> Plan | None:
        """Gives the plan of a run on a GPU."""

    def barrier(self, what: str) -> None:
        self.meet(what)

    def touch(self, array: Any, writes: bool) -> None:  # noqa: B027
        """The host is about to use an array, which the simulator checks against other ranks' kernels."""

    def start(self) -> None:
        """Not at the first kernel with a barrier, since that need not run on every rank."""
        elements, peers = self.symmetric((barrier_length(self.size),), dtypes.uint64, None)
        self._barriers = elements, Part(self.axes, None, True, self, peers)

    def close(self) -> None:
        self.has_ended = True

    def check_usable(self, subject: str) -> None:
        if self.has_ended:
            refuse_ended(subject)

    def run(self, compiled: CompiledKernel, call: Call) -> Plan | None:
        named = zip(call.names, call.values, strict=True)
        self.check_usable(next(name for name, value in named if isinstance(value, Tensor) and value.part))
        if (backend := call.backend or compiled.backend) not in (None, self.kernel_backend):
            raise ArgumentError(
                f'a "{self.backend}" job runs kernels on mesh tensors with backend="{self.kernel_backend}", '
                f'got backend="{backend}": leave it out, and choose a backend in te.distributed.launch'
            )
        compiled.check_runnable()
        error = compiled.proven_error(call.example)
        if error and self.kernel_backend == "cuda":
            raise error
        values = [*call.values, *(self._hidden(each, call.values) for each in compiled.graph.hidden)]
        call.record_write(compiled.source.name, compiled.written)
        plan = self.execute(compiled, values, functools.partial(self._collective, call.names, values))
        if error:  # unless the simulator has shown the fault itself
            raise error
        if plan is None or any(each.kind == "whole" for each in compiled.graph.hidden):
            return None
        launches, own, hidden = (
            plan.launches,
            plan.numbers[: len(call.values)],
            plan.numbers[len(call.values) :],
        )

        def again(*numbers: Any) -> Any:
            self.check_usable("a tensor of this call")
            return launches(*numbers, *hidden)

        return Plan(plan.device, again, own)

    def _hidden(self, hidden: Hidden, values: Sequence[Any]) -> Any:
        if hidden.kind == "rank":
            return np.int64(self.rank)
        if hidden.position is not None:
            shard = values[hidden.position]
            return describe(self.empty(whole_shape(shard.shape, self.axes, shard.part.sharding), shard.dtype))
        elements, part = self._barriers
        tensor = describe(elements)
        return tensor and replace(tensor, part=part)

    def _collective(self, names: Sequence[str], values: Sequence[Tensor], step: Collective) -> None:
        kind, arrays = step.op.name, [values[position].owner for position in step.positions]
        if kind == "mesh.clear":
            self.clear(arrays[0])
            return
        gathers, sharding = kind == "mesh.all_gather", tuple(step.op.attrs["sharding"])
        position = step.positions[1 if gathers else 0]
        what = step_text(f"{kind} of {names[position]}", values[position], sharding)
        (self.all_gather if gathers else self.reduce)(what, arrays[0], arrays[1], sharding)


def step_text(name: str, tensor: Any, sharding: Sharding | None) -> str:
    """All that ranks must agree on."""
    cuts = "" if sharding is None else f", sharding {sharding}"
    return f"{name}: {tensor.dtype}, shape {tensor.shape}{cuts}"
