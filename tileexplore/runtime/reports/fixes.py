"""Tries a diagnostic's candidate fixes by compiling with each, and keeps those that help."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

from tileexplore.analysis.checks.edits import edited_source
from tileexplore.analysis.paths.ledger import NOTABLE_SHARE
from tileexplore.diagnostics import Diagnostic, Fix
from tileexplore.errors import TileError
from tileexplore.hardware.occupancy import register_limit

if TYPE_CHECKING:
    from tileexplore.runtime.arguments.binding import Example
    from tileexplore.runtime.compiled import CompiledKernel

MOST_FIXES = 3
_PRICED = ("slow-path", "pipeline", "occupancy")  # a fix for these must save some of the kernel's time
_LEAST_GAIN = 0.02
_LEAST_LOSS = 2e-6  # seconds: on a toy problem, the time says nothing of a fix


def apply_fix(compiled: CompiledKernel, fix: Fix) -> CompiledKernel:
    """The compilation with this fix. After a source edit its `kernel` is a new one: no file is touched."""
    if fix.edit is None:
        return compiled.variant(fix.changes)
    source = edited_source(compiled.graph.sources, fix.edit)
    return compiled.variant(fix.changes, compiled.kernel.with_source(source))


def with_fixes(
    compiled: CompiledKernel, example: Example, diagnostics: Sequence[Diagnostic], from_ptxas: bool = False
) -> list[Diagnostic]:
    """A fix for one of ptxas's findings is judged by running ptxas again."""
    return [
        replace(each, fixes=VerifiedFixes(compiled, example, each, from_ptxas)) if each.candidates else each
        for each in diagnostics
    ]


class LateFixes(Sequence[Fix]):
    """A list that is worked out when it is first looked at."""

    def __init__(self, find: Callable[[], list[Fix]]) -> None:
        self._find = find

    @cached_property
    def _fixes(self) -> list[Fix]:
        return self._find()

    @overload
    def __getitem__(self, index: int) -> Fix: ...
    @overload
    def __getitem__(self, index: slice) -> list[Fix]: ...
    def __getitem__(self, index: int | slice) -> Fix | list[Fix]:
        return self._fixes[index]

    def __len__(self) -> int:
        return len(self._fixes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._fixes == list(other)

    def __add__(self, other: Iterable[Fix]) -> list[Fix]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Fix]) -> list[Fix]:
        return [*other, *self]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self._fixes,)

    def __repr__(self) -> str:
        return repr(self._fixes)


class VerifiedFixes(LateFixes):
    def __init__(
        self, compiled: CompiledKernel, example: Example, diagnostic: Diagnostic, from_ptxas: bool
    ) -> None:
        self._compiled, self._example = compiled, example
        self._diagnostic, self._from_ptxas = diagnostic, from_ptxas
        super().__init__(self._verified)

    def _verified(self) -> list[Fix]:
        """First those that clear it, or for a slow path the quickest. Of like ones, the first is kept."""
        found: dict[object, tuple[float, Fix]] = {}
        for candidate in self._diagnostic.candidates:
            if sum(left == 0 for left, _ in found.values()) == MOST_FIXES:
                break
            if tried := self._try(candidate):
                fix = tried[1]
                found.setdefault((fix.gain, fix.cost, tuple(fix.changes), fix.edit is None), tried)
        is_priced = self._diagnostic.code in _PRICED
        ranked = sorted(found.values(), key=lambda tried: -tried[1].saving if is_priced else tried[0])
        return [fix for _, fix in ranked[:MOST_FIXES]]

    def _findings(self, compiled: CompiledKernel) -> list[Diagnostic]:
        found = compiled.static_diagnostics(self._example)
        return [*found, *compiled.finish().ptxas_diagnostics()] if self._from_ptxas else found

    def _try(self, fix: Fix) -> tuple[float, Fix] | None:
        """What is left of the diagnostic's excess, and the fix with its gain and cost."""
        old, target = self._compiled, self._diagnostic
        try:
            new = apply_fix(old, fix)
            before, after = self._findings(old), self._findings(new)
        except TileError:
            return None
        if count_codes(after, "error") - count_codes(before, "error"):
            return None
        line = fix.edit.moved(target.loc) if fix.edit and target.loc else target.line
        left = excess_of(
            (each for each in after if (each.line, each.tile) == (line, target.tile)), target.code
        )
        remains = excess_of(after, target.code)
        if left >= target.excess or remains >= excess_of(before, target.code):
            return None
        if remains and target.code in ("shared-memory", "threads"):  # it still cannot run
            return None
        gains = ["lessens it" if left else "clears it"]
        if target.code == "bank-conflict":
            was, now = (sum(r.wavefronts for r in c.analysis_for(self._example).banks) for c in (old, new))
            if now >= was > 0:  # narrower accesses have eaten the gain
                return None
            gains.append(f"the kernel's shared wavefronts go from {was:,} to {now:,} (predicted)")
        old_time, new_time = (c.analysis_for(self._example).ledger.seconds for c in (old, new))
        if target.cost is not None and new_time - old_time > max(_LEAST_GAIN / 2 * old_time, _LEAST_LOSS):
            return None
        if target.code in _PRICED:
            if new_time > (1 - _LEAST_GAIN) * old_time:
                return None
            gains.append(
                f"the kernel's time goes from {old_time * 1e6:,.0f} to {new_time * 1e6:,.0f} us (predicted)"
            )
        added = new.resources.shared_bytes - old.resources.shared_bytes
        costs = [
            *resource_costs(added, _predicted_blocks(old), _predicted_blocks(new)),
            *(f"adds a {code} warning" for code in count_codes(after) - count_codes(before)),
        ]
        return left, replace(
            fix,
            gain=", and ".join(gains),
            cost=", ".join(filter(None, [*costs, fix.cost])),
            shared_bytes=added,
            saving=old_time - new_time,
        )


def resource_costs(added_bytes: int, old_blocks: object, new_blocks: object) -> Iterator[str]:
    more = "more" if added_bytes > 0 else "fewer"
    yield f"{abs(added_bytes):,} {more} bytes of shared memory" if added_bytes else "no more shared memory"
    change = "stay at" if old_blocks == new_blocks else f"go from {old_blocks} to"
    yield f"blocks per SM {change} {new_blocks}"


def excess_of(diagnostics: Iterable[Diagnostic], code: str) -> float:
    return sum(each.excess for each in diagnostics if each.code == code)


def count_codes(diagnostics: Iterable[Diagnostic], severity: str = "warning") -> Counter[str]:
    return Counter(each.code for each in diagnostics if each.severity == severity)


def _predicted_blocks(compiled: CompiledKernel) -> int:
    """From the estimate of registers, so that it never waits for ptxas."""
    analysis, registers = compiled.analysis, compiled.resources.registers_estimate
    capped = (
        (function, registers and min(registers, register_limit(compiled.target, function.attrs["threads"])))
        for function in analysis.functions
    )
    return min((analysis.occupancy(*each).blocks for each in capped), default=0)


def as_fixed(finding: Diagnostic, seconds: float) -> Diagnostic:
    """A notable finding, with its best fix first and the share of `seconds` which that saves as its cost.

    A finding's own cost supposes that nothing else changes, which no real fix manages.
    """
    if not finding.cost or (finding.severity != "warning" and finding.cost < NOTABLE_SHARE):
        return finding
    fixes = sorted(finding.fixes, key=lambda fix: -fix.saving)
    return (
        replace(finding, fixes=fixes, cost=fixes[0].saving / seconds)
        if fixes and fixes[0].saving > 0
        else finding
    )
