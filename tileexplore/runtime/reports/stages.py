"""`compiled.check`: runs a kernel stage by stage, and names the first stage that changes its answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

import ml_dtypes
import numpy as np

from tileexplore.errors import ArgumentError, SimulationError
from tileexplore.ir.core import Op
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.runtime.arguments.binding import Call
from tileexplore.runtime.arguments.disjoint import check_disjoint
from tileexplore.runtime.arguments.tensors import as_arrays
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.cuda.staging import copies_on_host, host_copies
from tileexplore.sim.reference import interpret
from tileexplore.sim.simulator import simulate

if TYPE_CHECKING:
    from tileexplore.runtime.compiled import CompiledKernel

_WIDE_ULPS, _NARROW_ULPS = 128, 2  # long sums and approximate functions happen in 32 or 64 bits
_NUDGES, _NUDGE_MARGIN = 4, 8


@dataclass(frozen=True)
class StageResult:
    name: str  # "front end", a pass's name, "simulator" or "gpu"
    stage: str  # "graph", "schedule", "thread" or "cuda"
    outcome: Literal["ran", "agrees", "differs", "fault", "skipped"]
    detail: str = ""
    fault: SimulationError | None = None


@dataclass(frozen=True, repr=False)
class StageCheck:
    """True if nothing went wrong. The stages end with the first that did."""

    kernel: str
    stages: tuple[StageResult, ...]

    @property
    def failure(self) -> StageResult | None:
        return next((each for each in self.stages if each.outcome in ("differs", "fault")), None)

    @property
    def fault(self) -> SimulationError | None:
        return self.failure.fault if self.failure else None

    def __bool__(self) -> bool:
        return self.failure is None

    def __repr__(self) -> str:
        is_compared = any(each.outcome == "agrees" for each in self.stages)
        verdict = "every stage that ran gives the same answer" if is_compared else "no fault"
        if failure := self.failure:
            verb = (
                "stops at a fault"
                if failure.outcome == "fault"
                else "is the first stage to change the answer"
            )
            verdict = f'"{failure.name}" {verb}'
        rows = (f"  {s.stage:<9}{s.name:<19}{s.outcome}{s.detail and ': '}{s.detail}" for s in self.stages)
        return "\n".join([f"{self.kernel}: {verdict}", *rows, *([str(self.fault)] if self.fault else [])])


def check_stages(
    compiled: CompiledKernel, call: Call, find_nan: bool, seed: int, blocks: Iterable[int] | None
) -> StageCheck:
    if not isinstance(find_nan, bool):
        raise ArgumentError(f"find_nan must be True or False, got {find_nan!r}")
    if not isinstance(seed, Integral):
        raise ArgumentError(f"seed must be a whole number, got {seed!r}")
    call.check_runnable(compiled.written)
    check_disjoint(compiled.graph.disjoint, call)
    compiled.check_runnable()
    values = call.values if call.device is None else copies_on_host(call.values, call.device)
    run, results = _Run(compiled, call, values), []
    simulator = partial(
        simulate,
        seed=int(seed),
        find_nan=find_nan,
        blocks=blocks,
        registers=compiled.registers_of,
        target=compiled.target,
    )
    for result in run.stages(simulator, blocks):
        results.append(result)
        if result.outcome in ("differs", "fault"):
            break
    return StageCheck(compiled.source.name, tuple(results))


class _Run:
    def __init__(self, compiled: CompiledKernel, call: Call, values: Sequence[Any]) -> None:
        self.compiled, self.call, self.values = compiled, call, values
        self.graph = compiled.graph.module
        self.expected: list[Any] = []

    def stages(self, simulator: Callable[[Op, list[Any]], None], blocks: object) -> Iterator[StageResult]:
        if blocks is not None:
            yield StageResult("front end", "graph", "skipped", "some blocks do not make a whole answer")
        elif synchronises(self.graph):
            yield StageResult("front end", "graph", "skipped", "the reference has no signals between tiles")
        else:
            for step in self.compiled.lowering.steps("schedule"):
                yield self._try(step.name, step.stage, partial(interpret, step.module))
        yield self._try("simulator", "thread", partial(simulator, self.compiled.module("thread")))
        if error := self.compiled.proven_error(self.call.example):
            yield StageResult("diagnostics", "tile", "fault", error.message)
        elif blocks is None:
            yield self._try_gpu()

    def _try_gpu(self) -> StageResult:
        failed = driver.start()
        if reason := driver.why_unavailable() or failed:
            return StageResult("gpu", "cuda", "skipped", reason if driver.has_gpu() else "there is no GPU")
        device = driver.default_device() if self.call.device is None else driver.device(self.call.device)
        if not device.runs(self.compiled.target):
            return StageResult("gpu", "cuda", "skipped", f"it cannot run {self.compiled.target.name}")
        return self._try("gpu", "cuda", lambda a: self.compiled.program(device).run(a, self.compiled.written))

    def _try(self, name: str, stage: str, run: Callable[[list[Any]], object]) -> StageResult:
        arrays = _copies(self.values)
        try:
            run(arrays)
        except SimulationError as fault:
            return StageResult(name, stage, "fault", getattr(fault, "kind", ""), fault)
        if not self.expected:
            self.expected = arrays
            return StageResult(name, stage, "ran")
        for position in self.compiled.written:
            if detail := self._difference(position, arrays[position]):
                return StageResult(name, stage, "differs", detail)
        return StageResult(name, stage, "agrees")

    def _difference(self, position: int, actual: Any) -> str:
        expected = self.expected[position]
        distance, allowed = _distance(actual, expected), self._rounding(position)
        if (distance > allowed).any():
            for nudged in self._nudged_answers:
                spread = np.nan_to_num(_distance(nudged[position], expected), posinf=0)
                allowed = np.maximum(allowed, _NUDGE_MARGIN * spread)
        wrong = distance > allowed
        if not wrong.any():
            return ""
        element = tuple(int(index) for index in np.argwhere(wrong)[0])
        return (
            f"{self.call.names[position]}{list(element)} is {actual[element]}, not {expected[element]}; "
            f"{np.count_nonzero(wrong)} of {wrong.size} elements are off by more than rounding"
        )

    def _rounding(self, position: int) -> Any:
        """A few units of the coarsest float that the kernel computes, at an element's or a typical size."""
        if not self.call.values[position].dtype.is_float:
            return 0
        made = {op.result.dtype for op in self.graph.walk() if op.name.startswith(("arith.", "math."))}
        coarsest = max(
            float(ml_dtypes.finfo(dtype.dtype).eps) * (_NARROW_ULPS if dtype.is_narrow_float else _WIDE_ULPS)
            for dtype in (*made, self.call.values[position].dtype)
            if dtype.is_float
        )
        with np.errstate(all="ignore"):
            sizes = np.nan_to_num(np.abs(self.expected[position].astype(np.float64)), nan=0, posinf=0)
        return coarsest * np.maximum(sizes, np.median(sizes[sizes > 0]) if sizes.any() else 0)

    @cached_property
    def _nudged_answers(self) -> list[list[Any]]:
        """With the inputs' last bits changed. Where sums cancel, this shows how much rounding matters."""
        might_never_end = any(op.name == "scf.while" for op in self.graph.walk())
        if might_never_end or synchronises(self.graph):
            return []
        random, answers = np.random.default_rng(0), [_copies(self.values) for _ in range(_NUDGES)]
        for arrays in answers:
            for array in arrays:
                if isinstance(array, np.ndarray) and array.dtype in (np.float32, np.float64):
                    with np.errstate(all="ignore"):
                        array[...] = array * (
                            1 + random.choice([-1, 1], array.shape) * np.finfo(array.dtype).eps
                        )
            interpret(self.graph, arrays)
        return answers


def _distance(a: Any, b: Any) -> Any:
    """0 between NaNs, infinite between a NaN and a number, and at least 1 between unequal integers."""
    with np.errstate(all="ignore"):
        x, y = a.astype(np.float64), b.astype(np.float64)
        apart = np.maximum(np.abs(x - y), a.dtype.kind in "biu")
        return np.where((a == b) | (np.isnan(x) & np.isnan(y)), 0, np.where(np.isnan(apart), np.inf, apart))


def _copies(values: Sequence[Any]) -> list[Any]:
    """Arrays with the strides, alignment and overlaps that the kernel was compiled for."""
    return as_arrays(host_copies(values))
