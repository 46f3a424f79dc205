"""Which stage of each ring is being filled and which is being used, at each iteration, in the first block.

model.py adds the roles and predicts times.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tileexplore.analysis.effects import COPIES
from tileexplore.analysis.subject import Subject
from tileexplore.analysis.walker import STAGE_STEPS, Walker
from tileexplore.errors import Location
from tileexplore.ir.core import Op, Value, walk
from tileexplore.records import Ring

SHOWN_ITERATIONS = 12


@dataclass(frozen=True)
class Stage:
    state: str  # "free"; "filling", until it is waited for; "in use"; "held" for an earlier iteration's mma
    turn: int | None  # the iteration that its data is for


@dataclass(frozen=True, kw_only=True)
class RingOrder(Ring):
    """A producer warp is shown as far ahead as the ring lets it be. This is an order, not a timing."""

    function: str
    filled_by: str  # "producer warp" or "compute warps"; the compute warps use it
    fills: tuple[Location | None, ...]  # the loads
    uses: tuple[Location | None, ...]
    turns: tuple[tuple[Stage, ...], ...]  # each stage's state while each of the first iterations computes
    op: Op = field(repr=False)


class _RingSteps(Walker):
    def __init__(self, subject: Subject, iterations: int) -> None:
        super().__init__(subject.module, 1, iterations)
        self.steps: dict[Value, list[str]] = defaultdict(list)
        self.finished: set[Value] = set()
        self.start(subject.arguments)

    def choose_iterations(self, count: int) -> list[tuple[int, float]]:
        return [(iteration, 1.0) for iteration in range(min(count, self.most_iterations))]

    def execute(self, op: Op) -> Sequence[Any] | None:
        if op.regions and self.depth and not self._needs_more(op):
            return None
        return super().execute(op)

    def _needs_more(self, op: Op) -> bool:
        """Nested loops would take long, and their later iterations are not shown."""
        return op.name == "scf.if" or any(
            self.ring_steps.get((step.operand("ring"), step.name), 0) < self.most_iterations
            for step in op.walk()
            if step.name in STAGE_STEPS
        )

    def observe(self, op: Op) -> None:
        if op.name == "ring.new" and self.steps[op.result]:
            self.finished.add(op.result)
        elif op.name.startswith("ring.") and op.args and op.operand("ring") not in self.finished:
            self.steps[op.operand("ring")].append(op.name.removeprefix("ring."))


def _iterations(steps: list[str], stages: int, has_producer: bool) -> list[tuple[Stage, ...]]:
    """An iteration is drawn as it stands just before the release or the wait that follows its own wait."""
    iterations: list[tuple[Stage, ...]] = []
    acquired = waited = released = 0
    for step in [*steps, "wait"]:
        if step in ("wait", "release") and len(iterations) < waited:
            loaded = min(steps.count("acquire"), released + stages) if has_producer else acquired
            states = [Stage("free", None)] * stages
            for iteration in range(released, loaded):
                state = "filling" if iteration >= waited else "in use" if iteration == waited - 1 else "held"
                states[iteration % stages] = Stage(state, iteration)
            iterations.append(tuple(states))
        acquired += step == "acquire"
        waited += step == "wait"
        released += step == "release"
    return iterations[:SHOWN_ITERATIONS]


def ring_orders(subject: Subject) -> list[RingOrder]:
    rings = list(subject.ops("ring.new"))
    if not rings:
        return []
    steps = _RingSteps(subject, SHOWN_ITERATIONS + max(op.attrs["stages"] for _, op in rings)).steps
    found = []
    for function, ring in rings:
        ops, attrs = list(walk(function.region.ops)), ring.attrs
        indices = {op.result for op in ops if op.name in STAGE_STEPS and ring.result in op.args}
        buffers = {op.result for op in ops if op.name == "tile.slot" and op.operand("index") in indices}
        views = [op for op in ops if op.name == "tile.shared.view" and op.operand("buffer") in buffers]
        buffers.update(op.result for op in views)
        touching = [op for op in ops if not buffers.isdisjoint(op.args) and op not in views]
        fills = [op for op in touching if op.name in COPIES]
        names = (subject.tile_name(op.operand("buffer")) or op.operand("tensor").name for op in fills)
        found.append(
            RingOrder(
                function=function.attrs["name"],
                name=ring.result.name,
                copy=attrs["copy"],
                stages=attrs["stages"],
                stage_bytes=attrs["bytes"],
                tiles=tuple(dict.fromkeys(names)),
                filled_by="producer warp" if attrs.get("producer") else "compute warps",
                fills=tuple(dict.fromkeys(op.loc for op in fills)),
                uses=tuple(dict.fromkeys(op.loc for op in touching if op not in fills)),
                turns=tuple(_iterations(steps[ring.result], attrs["stages"], bool(attrs.get("producer")))),
                op=ring,
            )
        )
    return found
