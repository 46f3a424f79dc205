"""What a miss costs: the predicted time of its launch, less that of the same work with the miss mended."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from tileexplore.analysis.places import Place, places
from tileexplore.analysis.reports import Reports
from tileexplore.analysis.time.cost import call_seconds, times
from tileexplore.analysis.time.rates import FITTED_GPUS
from tileexplore.analysis.time.work import Amounts, Mend, launched
from tileexplore.diagnostics import Diagnostic
from tileexplore.hardware.targets import gpu_of
from tileexplore.ir.core import Op
from tileexplore.ir.query.memory import SECTOR_BYTES
from tileexplore.passes.context import Fallback, FastPath

WARNING_SHARE, NOTABLE_SHARE = 0.1, 0.05  # of the kernel's time
_WORTH_SAVING = 6e-6
NO_REASON = "no pass recorded why"


class Ledger:
    """Of the functions that the arguments launch; or, if they launch none, of all, with no costs."""

    def __init__(self, reports: Reports) -> None:
        self.reports, self.target, self.options = reports, reports.target, reports.options
        self.gpu = gpu_of(self.target)
        self.is_modelled = self.gpu.name in FITTED_GPUS  # else its waits may weigh quite differently
        self.launched = launched(reports)
        self.seconds = call_seconds(each.seconds for each in self.launched.values())
        self.places = [place for function in self.launched or reports.functions for place in places(function)]

    def find(self, wanted: Callable[[Place], object]) -> list[list[Place]]:
        """Grouped by their place in the source, since passes peel, unroll and cut up its ops."""
        return grouped(filter(wanted, self.places), lambda place: place.op.loc)

    def fallback(self, path: FastPath, op: Op) -> Fallback | None:
        return self.reports.lowering.fallbacks.get((path, op.loc))

    def executions(self, found: Iterable[Place]) -> float:
        """In one launch."""
        return sum(
            self.launched[p.function].executions(p.region) for p in found if p.function in self.launched
        )

    def beside(self, place: Place, wanted: Callable[[Op], object] = bool) -> list[Place]:
        """The ops that came from the same source, in the same loop."""
        same = (p for p in self.places if p.function is place.function and p.loop is place.loop)
        return [each for each in same if each.op.loc == place.op.loc and wanted(each.op)]

    def saving(self, found: Sequence[Place], mend: Mend) -> float:
        """Seconds, if these ops of one function had other counts. `mend` gives those that change."""
        if not found or (own := self.launched.get(found[0].function)) is None:
            return 0
        return max(own.seconds - own.mended([place.op for place in found], mend).seconds, 0)

    def saving_with(self, function: Op, **others: Any) -> float:
        """Seconds, if the function's work had other values in some fields."""
        own = self.launched[function]
        return max(
            own.seconds - own.launches * float(times(replace(own.work, **others), self.gpu).seconds), 0
        )

    def is_costly(self, saving: float, share: float = WARNING_SHARE) -> bool:
        """A kernel so short that it could not save a few microseconds is not worth tuning."""
        return saving >= max(share * self.seconds, _WORTH_SAVING)

    def priced(self, note: Diagnostic, saving: float, avoidable: bool = True) -> Diagnostic:
        """It becomes a warning if it is costly, and the kernel could be written without it."""
        share = saving / self.seconds if self.seconds else 0
        cost = f"{share:.0%}" if share >= 0.01 else "under 1%"
        rates = "" if self.is_modelled else f"; the model is not fitted to the {self.gpu.name}"
        return replace(
            note,
            severity="warning" if avoidable and self.is_costly(saving) else "note",
            message=f"{note.message}; it costs {cost} of the kernel's time (predicted{rates})",
            cost=share,
            excess=1e-3 + saving * 1e6,  # microseconds, and a little for being there at all
        )


def grouped(found: Iterable[Place], key: Callable[[Place], object]) -> list[list[Place]]:
    """Within each function."""
    groups: dict[object, list[Place]] = defaultdict(list)
    for place in found:
        groups[place.function, key(place)].append(place)
    return list(groups.values())


def scaled(**factors: float) -> Mend:
    return lambda counts: {name: counts.get(name, 0) * factor for name, factor in factors.items()}


def free(counts: Amounts) -> Amounts:
    """What is left of an op that takes nothing of the warps. Its bytes must still move."""
    return (
        {name: 0 for name in counts if not name.endswith(("_bytes", "_rows", "_reads"))}
        | whole_sectors(counts)
        | {"sectors": 0}
    )


def whole_sectors(counts: Amounts) -> dict[str, float]:
    moved = counts.get("loaded_bytes", 0) + counts.get("stored_bytes", 0)
    kept = 1 - counts.get("wasted_bytes", 0) / max(moved, 1)
    sizes = {
        name: counts.get(name, 0) * kept
        for name in ("loaded_bytes", "stored_bytes", "atomic_bytes", "hot_atomics")
    }
    return sizes | {
        "wasted_bytes": 0,
        "partial_stores": 0,
        "random_bytes": 0,
        "sectors": min(counts.get("sectors", 0), moved * kept / SECTOR_BYTES),
    }


def why(*recorded: Fallback | None, otherwise: str = NO_REASON) -> str:
    return next((each.why for each in recorded if each), otherwise)


def first_op(group: Sequence[Place]) -> tuple[Op, Op]:
    """With its function."""
    return group[0].op, group[0].function
