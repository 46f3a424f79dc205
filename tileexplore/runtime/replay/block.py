"""One block's run, with every value of every iteration."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tileexplore.errors import ArgumentError
from tileexplore.ir.core import Op
from tileexplore.runtime.replay.sites import Site, sites_of
from tileexplore.sim.blocks import BlockRunner, GridRun, Iteration

MOST_KEPT_BYTES = 2**28  # past this, a value is computed again when it is asked for
_BYTES_OF_AN_ARRAY = 200

Watcher = Callable[[Op, Iteration, Sequence[Any], Sequence[Any]], None]


class Moment(NamedTuple):
    """One value in one iteration."""

    site: Site
    iteration: Iteration

    @property
    def name(self) -> str:
        return self.site.name

    @property
    def line(self) -> int:
        """The kernel's own, even for a value in a helper."""
        return self.site.lines[-1]

    def __repr__(self) -> str:
        return f"{self.name}, on line {self.line}{in_iteration(self.iteration)}"


def in_iteration(iteration: Iteration) -> str:
    return f", in iteration {', '.join(map(str, iteration))}" if iteration else ""


class Block:
    """`block["scores"]` is a variable's last value, as an array. `tile` chooses a line and an iteration."""

    def __init__(
        self, launch: GridRun, index: tuple[int, ...], run: Callable[[Watcher], BlockRunner]
    ) -> None:
        self.index, self._run = index, run
        self.sites = list(sites_of(launch.op.region))
        self.first_nan: Moment | None = None  # the first value that holds one
        self._sites_of: dict[Op, list[Site]] = {}
        for site in self.sites:
            self._sites_of.setdefault(site.op, []).append(site)
        self._values: dict[Moment, Any] = {}  # in the order in which they were computed
        self._room = MOST_KEPT_BYTES
        self.trips = run(self._watcher(self._keep)).trips

    def _watcher(self, see: Callable[[Moment, Any], None]) -> Watcher:
        def watch(op: Op, iteration: Iteration, args: Sequence[Any], results: Sequence[Any]) -> None:
            for site in self._sites_of.get(op, ()):
                array = (
                    args[op.args.index(site.value)]
                    if site.is_write
                    else results[op.results.index(site.value)]
                )
                see(Moment(site, iteration), array)

        return watch

    def _keep(self, moment: Moment, array: Any) -> None:
        self._room -= array.nbytes + _BYTES_OF_AN_ARRAY
        self._values[moment] = array if self._room > 0 else None
        if self.first_nan is None and moment.site.value.dtype.is_float and np.isnan(array).any():
            self.first_nan = moment

    def arrays(self, moments: Sequence[Moment]) -> list[Any]:
        """With None for a moment that never came."""
        found = {moment: self._values[moment] for moment in moments if moment in self._values}
        if any(array is None for array in found.values()):
            self._run(
                self._watcher(lambda moment, array: found.update({moment: array} if moment in found else {}))
            )
        return [np.array(found[moment]) if moment in found else None for moment in moments]

    def moments(self, name: str | None = None, line: int | None = None) -> list[Moment]:
        """Each time that a value of this name, on this line, was computed."""
        sites = {s for s in self.sites if name in (None, s.name) and (line is None or line in s.lines)}
        if not sites:
            known = dict.fromkeys(
                f"{s.name} (line {s.lines[-1]})" for s in self.sites if s.name.isidentifier()
            )
            asked = " ".join([*[repr(name)] * (name is not None), *[f"on line {line}"] * (line is not None)])
            raise ArgumentError(f"this block has no value {asked}. It has {', '.join(known)}")
        return [moment for moment in self._values if moment.site in sites]

    def tile(self, name: str | None = None, line: int | None = None, iteration: Any = None) -> Any:
        """The last value that matches. A stored tile has its tensor's name.

        `iteration` counts from 0, or back from -1. In nested loops it is a tuple, outermost first.
        """
        moments = self.moments(name, line)
        if iteration is not None:
            wanted = tuple(iteration) if isinstance(iteration, tuple | list) else (iteration,)
            moments = [moment for moment in moments if self._is_in(moment, wanted)]
        if not moments:
            when = "" if iteration is None else f" in iteration {iteration}"
            raise ArgumentError(f"block {self.index} does not compute {name or f'line {line}'}{when}")
        return self.arrays(moments[-1:])[0]

    def tiles(self, name: str | None = None, line: int | None = None) -> Any:
        """One array of all the values of the last place that matches, with their order as its first axis."""
        moments = self.moments(name, line)
        if not moments:
            raise ArgumentError(f"block {self.index} does not compute {name or f'line {line}'}")
        return np.stack(self.arrays([moment for moment in moments if moment.site is moments[-1].site]))

    def _is_in(self, moment: Moment, wanted: tuple[Any, ...]) -> bool:
        site, at = moment
        return len(wanted) <= len(at) and all(
            number in (at[k], at[k] - len(self.trips[site.loops[k], at[:k]]))
            for k, number in enumerate(wanted)
        )

    def __getitem__(self, name: str) -> Any:
        return self.tile(name)

    def __repr__(self) -> str:
        names = dict.fromkeys(site.name for site in self.sites if site.name.isidentifier())
        return f"<block {self.index}, with {', '.join(names)}>"
