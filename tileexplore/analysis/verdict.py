"""How far a kernel is from its chip's limit, what holds it there, and what would gain most."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import NamedTuple

from tileexplore.diagnostics import Diagnostic, Fix
from tileexplore.errors import Location
from tileexplore.hardware.gpus import Gpu

UNITS = {
    "tensor": "the tensor cores",
    "issue": "instruction issue",
    "integer": "the integer unit",
    "special": "the special-function unit",
    "double": "the float64 unit",
    "shared": "shared memory and L1",
    "feed": "the SMs' paths to L2",
    "blocks": "starting blocks",
    "l2": "L2",
    "atomics": "L2's atomics",
    "dram": "DRAM",
}
_BOUND = 0.5  # a unit that is less busy than this bounds nothing
_SHOWN, _WORTH_SHOWING = 3, 0.02
_LONGEST_CAUSE = 110  # characters


class Part(NamedTuple):
    """Some of the time for which the busiest unit is idle."""

    text: str
    share: float  # of the whole time
    loc: Location | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Verdict:
    """All of it is predicted. `print` gives it in a few lines."""

    gpu: Gpu
    is_fitted: bool  # the time model, to this GPU
    seconds: float
    is_floor: bool = False  # it knows only counts, so the kernel takes at least this long
    flops: float  # that the problem needs
    peak_flops: float  # a second, as published for their dtype
    bytes: float  # that must pass through DRAM
    units: Mapping[str, float]  # the share of the time for which each of UNITS is busy, largest first
    rest: Sequence[Part] = ()  # largest first
    # Each one's share of the time; in a floor, of the busiest unit's work.
    lines: Mapping[Location, float] = field(default_factory=dict)
    findings: Sequence[Diagnostic] = ()  # by the time that mending each would save
    notes: Sequence[str] = ()

    @property
    def limit_seconds(self) -> float:
        """By the roofline of the published figures."""
        return max(self.flops / self.peak_flops, self.bytes / self.gpu.dram_bytes_per_second)

    @property
    def of_limit(self) -> float:
        return self.limit_seconds / self.seconds

    @property
    def is_memory_bound(self) -> bool:
        """On the roofline."""
        return self.bytes / self.gpu.dram_bytes_per_second > self.flops / self.peak_flops

    @property
    def busiest(self) -> str:
        return next(iter(self.units))

    @property
    def bound(self) -> str | None:
        """One of UNITS; or None, if waiting bounds it."""
        return self.busiest if self.units[self.busiest] >= _BOUND else None

    def saving(self, finding: Diagnostic) -> float:
        return (finding.cost or 0) * self.seconds

    def with_findings(self, found: Iterable[Diagnostic]) -> Verdict:
        priced = (each for each in found if each.cost)
        return replace(self, findings=sorted(priced, key=self.saving, reverse=True))

    def on(self, gpu: Gpu, seconds: float) -> Verdict:
        """The same work on the roofline of another GPU of its target, in the time that it took there."""
        old, new = (
            each.tensor_flops_per_second if self.units.get("tensor") else each.sms * each.hertz
            for each in (self.gpu, gpu)
        )
        return replace(self, gpu=gpu, seconds=seconds, peak_flops=self.peak_flops * new / old)

    @property
    def speeds(self) -> tuple[str, str]:
        """Its own and the chip's, in the unit of the roof that it lies under."""
        if self.is_memory_bound:
            amount, peak, unit = self.bytes / 1e9, self.gpu.dram_bytes_per_second / 1e9, "GB/s"
        else:
            amount, peak, unit = self.flops / 1e12, self.peak_flops / 1e12, "TFLOP/s"
        return f"{_figure(amount / self.seconds)} {unit}", f"{_figure(peak)} {unit}"

    @property
    def standing(self) -> str:
        return f"{self.speeds[0]}, {self.of_limit:.0%} of its {self.speeds[1]}"

    @property
    def headline(self) -> str:
        least, most = ("At least ", "at most ") if self.is_floor else ("", "")
        fitted = "" if self.is_fitted else "; the model is not fitted to this GPU"
        where = f"on the {self.gpu.name} (predicted{fitted})"
        return f"{least}{duration(self.seconds)} {where}: {most}{self.standing}"

    @property
    def bound_text(self) -> str:
        unit, share = UNITS[self.busiest], self.units[self.busiest]
        if self.is_floor and not self.bound:
            return "By its counts, the launch is too small to keep any unit busy"
        if self.is_floor:
            return f"By its counts, most is asked of {unit}"
        if self.bound:
            return f"Bound by {unit}: {share:.0%} busy"
        return f"No unit bounds it; the busiest is {unit}, at {share:.0%}"

    def advice(self, finding: Diagnostic) -> str:
        cause, fix = finding.message.partition("; it costs ")[0], tried_fix(finding)
        cause = cause if len(cause) <= _LONGEST_CAUSE else cause.partition(": ")[0]
        aim = "lower that floor by" if self.is_floor else "save about" if fix else "save up to"
        where, how = _line(finding.loc, ", see {}"), f"; {fix.description}" if fix else ""
        return f"To {aim} {duration(self.saving(finding))}{where}: {cause}{how}."

    def sentences(self) -> Iterator[str]:
        yield from (f"{self.headline}.", f"{self.bound_text}.")
        if parts := [part for part in self.rest[:_SHOWN] if part.share >= _WORTH_SHOWING]:
            told = (f"{part.share:.0%} {part.text}{_line(part.loc, ' ({})')}" for part in parts)
            yield f"The rest: {', '.join(told)}."
        yield from map(self.advice, self.worth_mending)
        yield from self.notes

    @property
    def worth_mending(self) -> list[Diagnostic]:
        """Of those that one fix would clear, only the first."""
        by_fix: dict[object, Diagnostic] = {}
        for each in (each for each in self.findings if (each.cost or 0) >= _WORTH_SHOWING):
            fix = tried_fix(each)
            by_fix.setdefault((fix.description, fix.edit) if fix else id(each), each)
        return list(by_fix.values())[:_SHOWN]

    def __repr__(self) -> str:
        return "\n".join(self.sentences())

    def _repr_html_(self) -> str:
        return "".join(f"<div>{escape(sentence)}</div>" for sentence in self.sentences())


def tried_fix(finding: Diagnostic) -> Fix | None:
    """The one whose saving is its cost. Without one, the cost is only what any fix could save at most.

    Fixes that have yet to be tried are no list, and a look at them would compile them all.
    """
    return finding.fixes[0] if isinstance(finding.fixes, list) and finding.fixes else None


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{_figure(seconds * scale)} {unit}"


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.5 else f"{number:.{3 if number >= 1 else 2}g}"


def _line(loc: Location | None, form: str) -> str:
    if loc is None:
        return ""
    return form.format(f"line {loc.line}" + (f" of {loc.function}" if loc.caller else ""))
