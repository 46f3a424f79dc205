"""What an autotuned kernel knows: which configuration has been checked on which problem."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tileexplore.bench.cases import Settings
from tileexplore.errors import ArgumentError
from tileexplore.runtime.arguments.binding import Call
from tileexplore.runtime.arguments.facts import memory_groups
from tileexplore.runtime.arguments.tensors import Tensor
from tileexplore.runtime.keys import remember

_MOST_LAYOUTS = _MOST_SCALARS = 4096


class Choice(NamedTuple):
    settings: Settings
    is_current: Callable[[], bool]


@dataclass
class Checked:
    """The choices for tensors of one layout, by the values of the scalars that steer the kernel."""

    by_scalars: dict[Hashable, Choice] = field(default_factory=dict)
    otherwise: Choice | None = None  # for any other values


@dataclass
class ShapeClass:
    """Calls that are near enough in size for one's winner to be worth checking on another."""

    scalars: Sequence[int]  # positions of those that steer
    winners: list[Choice] = field(default_factory=list)
    trusts_defaults: bool = True  # they have been the reference in every check so far
    _checked: dict[Hashable, Checked] = field(default_factory=dict)

    def checked(self, call: Call) -> Checked:
        values = call.values
        layout: Any = (
            *((value.shape, value.strides) for value in values if isinstance(value, Tensor)),
            frozenset(
                (position, values[position].address - group.start)
                for group in memory_groups(values)
                for position in group.members
                if len(group.members) > 1
            ),
        )
        return self._checked.get(layout) or remember(self._checked, layout, Checked(), _MOST_LAYOUTS)

    def scalars_of(self, call: Call) -> Hashable:
        numbers = {position: call.values[position].item() for position in self.scalars}
        return operator.itemgetter(*numbers)(numbers) if numbers else ()

    def add(self, call: Call, choice: Choice) -> Choice:
        return remember(self.checked(call).by_scalars, self.scalars_of(call), choice, _MOST_SCALARS)


class ScalarGuard:
    """A Repeat that runs only with scalars for which its configuration is the choice."""

    __slots__ = ("compiled", "is_current", "run")

    def __init__(self, repeat: Any, positions: Sequence[int], checked: Checked, choice: Choice) -> None:
        self.compiled, self.is_current = repeat.compiled, repeat.is_current
        launch, scalars, find = repeat.run, operator.itemgetter(*positions), checked.by_scalars.get

        def run(numbers: Sequence[Any], args: Sequence[Any]) -> bool:
            try:
                return find(scalars(numbers), checked.otherwise) is choice and launch(numbers, args)
            except ArgumentError:  # an assert, before any launch: another configuration may accept them
                return False

        self.run = run
