"""What a miss costs: the predicted time of its launch, less that of the same work with the miss mended."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tileexplore.analysis.places import Place, places
from tileexplore.analysis.reports import Reports
from tileexplore.analysis.time.cost import predict
from tileexplore.analysis.time.prices import count_op
from tileexplore.analysis.time.rates import MODEL_DEVICE, RATES
from tileexplore.analysis.time.work import Executions, Work, work_of
from tileexplore.diagnostics import Diagnostic
from tileexplore.ir.core import Op
from tileexplore.passes.context import Fallback, FastPath

WARNING_SHARE = 0.1  # of the kernel's time
NO_REASON = "no pass recorded why"


class Ledger:
    """Of the functions that the arguments launch; or, if they launch none, of all, with no costs."""

    def __init__(self, reports: Reports) -> None:
        self.reports, self.target, self.options = reports, reports.target, reports.options
        self.is_modelled = self.target.example == MODEL_DEVICE  # else its waits may weigh quite differently
        self.runs = runs = Executions(reports)
        launched = [function for function in reports.functions if runs.counts[function.region]]
        self.works = {function: work_of(reports, runs, function) for function in launched}
        self.seconds = predict(list(self.works.values()))
        self.places = [place for function in launched or reports.functions for place in places(function)]

    def find(self, wanted: Callable[[Place], object]) -> list[list[Place]]:
        """Grouped by their place in the source, since passes peel, unroll and cut up its ops."""
        groups: dict[object, list[Place]] = defaultdict(list)
        for place in filter(wanted, self.places):
            groups[place.function, place.op.loc].append(place)
        return list(groups.values())

    def fallback(self, path: FastPath, op: Op) -> Fallback | None:
        return self.reports.lowering.fallbacks.get((path, op.loc))

    def executions(self, found: Iterable[Place]) -> float:
        return sum(self.runs.counts[place.region] for place in found)

    def counts(self, found: Iterable[Place]) -> dict[str, float]:
        """What these ops add to the fields of their Work."""
        totals: Any = Counter()
        for place in found:
            for field, amount in count_op(place.op, place.function.attrs["warps"], self.reports.defined_by):
                totals[field] += amount * self.runs.counts[place.region]
        return totals

    def saving(self, function: Op, less: Mapping[str, float] | None = None, **others: Any) -> float:
        """Seconds, if the function's work had `less` of some counts, and other values in some fields."""
        if (work := self.works.get(function)) is None:
            return 0
        counts: Any = {field: max(getattr(work, field) - amount, 0) for field, amount in (less or {}).items()}
        mended: Work = replace(work, **counts, **others)
        return max(predict([work]) - predict([mended]), 0)

    def is_costly(self, saving: float) -> bool:
        """A kernel so short that it could not even save the time of a launch is not worth tuning."""
        return saving >= max(WARNING_SHARE * self.seconds, RATES.launch_seconds)

    def priced(self, note: Diagnostic, saving: float, avoidable: bool = True) -> Diagnostic:
        """It becomes a warning if it is costly, and the kernel could be written without it."""
        share = saving / self.seconds if self.seconds else 0
        cost = f"{share:.0%}" if share >= 0.01 else "under 1%"
        rates = "" if self.is_modelled else f" at an {MODEL_DEVICE}'s rates"
        return replace(
            note,
            severity="warning" if avoidable and self.is_costly(saving) else "note",
            message=f"{note.message}; it costs {cost} of the kernel's time (predicted{rates})",
            cost=share,
            excess=1e-3 + saving * 1e6,  # microseconds, and a little for being there at all
        )


def why(*recorded: Fallback | None, otherwise: str = NO_REASON) -> str:
    return next((each.why for each in recorded if each), otherwise)


def first_op(group: Sequence[Place]) -> tuple[Op, Op]:
    """With its function."""
    return group[0].op, group[0].function
