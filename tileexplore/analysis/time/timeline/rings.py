"""Which slot of each ring is being filled and which is being used, turn by turn, in the first block.

model.py adds the roles and predicts times.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tileexplore.analysis.subject import Subject
from tileexplore.analysis.walker import STAGE_STEPS, Walker
from tileexplore.errors import Location
from tileexplore.ir.core import Op, Value, walk

SHOWN_TURNS = 12


@dataclass(frozen=True)
class Slot:
    state: str  # "free"; "filling", until it is waited for; "in use"; "held" for an earlier turn's mma
    turn: int | None  # that its data is for


@dataclass(frozen=True)
class Timeline:
    """A producer warp is shown as far ahead as the ring lets it be. This is an order, not a timing."""

    function: str
    ring: str
    copy: str  # "tma" or "cp.async"
    stages: int
    slot_bytes: int
    tiles: tuple[str, ...]
    filled_by: str  # "producer warp" or "compute warps"; the compute warps use it
    fills: tuple[Location | None, ...]  # the loads
    uses: tuple[Location | None, ...]
    turns: tuple[tuple[Slot, ...], ...]  # each slot's state while each of the first turns computes
    op: Op = field(repr=False)


class _RingSteps(Walker):
    def __init__(self, subject: Subject, turns: int) -> None:
        super().__init__(subject.module, 1, turns)
        self.steps: dict[Value, list[str]] = defaultdict(list)
        self.finished: set[Value] = set()
        self.start(subject.arguments)

    def choose_iterations(self, count: int) -> list[tuple[int, float]]:
        return [(turn, 1.0) for turn in range(min(count, self.most_iterations))]

    def execute(self, op: Op) -> Sequence[Any] | None:
        if op.regions and self.depth and not self._needs_more(op):
            return None
        return super().execute(op)

    def _needs_more(self, op: Op) -> bool:
        """Nested loops would take long, and their later turns are not shown."""
        return op.name == "scf.if" or any(
            self.ring_steps.get((step.args[0], step.name), 0) < self.most_iterations
            for step in op.walk()
            if step.name in STAGE_STEPS
        )

    def observe(self, op: Op) -> None:
        if op.name == "ring.new" and self.steps[op.result]:
            self.finished.add(op.result)
        elif op.name.startswith("ring.") and op.args and op.args[0] not in self.finished:
            self.steps[op.args[0]].append(op.name.removeprefix("ring."))


def _turns(steps: list[str], stages: int, has_producer: bool) -> list[tuple[Slot, ...]]:
    """A turn is drawn as it stands just before the release or the wait that follows its own wait."""
    turns: list[tuple[Slot, ...]] = []
    acquired = waited = released = 0
    for step in [*steps, "wait"]:
        if step in ("wait", "release") and len(turns) < waited:
            loaded = min(steps.count("acquire"), released + stages) if has_producer else acquired
            slots = [Slot("free", None)] * stages
            for turn in range(released, loaded):
                state = "filling" if turn >= waited else "in use" if turn == waited - 1 else "held"
                slots[turn % stages] = Slot(state, turn)
            turns.append(tuple(slots))
        acquired += step == "acquire"
        waited += step == "wait"
        released += step == "release"
    return turns[:SHOWN_TURNS]


def timelines(subject: Subject) -> list[Timeline]:
    rings = list(subject.ops("ring.new"))
    if not rings:
        return []
    steps = _RingSteps(subject, SHOWN_TURNS + max(op.attrs["stages"] for _, op in rings)).steps
    found = []
    for function, ring in rings:
        ops, attrs = list(walk(function.region.ops)), ring.attrs
        indices = {op.result for op in ops if op.name in STAGE_STEPS and ring.result in op.args}
        slots = {op.result for op in ops if op.name == "tile.slot" and op.args[1] in indices}
        touching = [op for op in ops if not slots.isdisjoint(op.args)]
        fills = [op for op in touching if op.name in ("tma.load", "tile.cp_async")]
        found.append(
            Timeline(
                function=function.attrs["name"],
                ring=ring.result.name,
                copy=attrs["copy"],
                stages=attrs["stages"],
                slot_bytes=attrs["bytes"],
                tiles=tuple(dict.fromkeys(subject.tile_name(op.args[0]) or op.args[1].name for op in fills)),
                filled_by="producer warp" if attrs.get("producer") else "compute warps",
                fills=tuple(dict.fromkeys(op.loc for op in fills)),
                uses=tuple(dict.fromkeys(op.loc for op in touching if op not in fills)),
                turns=tuple(_turns(steps[ring.result], attrs["stages"], bool(attrs.get("producer")))),
                op=ring,
            )
        )
    return found
