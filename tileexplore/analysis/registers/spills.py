"""The `register-pressure` diagnostic: a predicted spill, the tiles behind it, and what might avoid it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tileexplore.analysis.checks.proposals import setting, smaller_tiles
from tileexplore.analysis.registers.report import RegisterReport, RolePressure
from tileexplore.analysis.subject import Subject
from tileexplore.diagnostics import Diagnostic, Fix

_MOST_NAMED = 3


def spill_diagnostics(subject: Subject, reports: Sequence[RegisterReport]) -> Iterator[Diagnostic]:
    for report in reports:
        for role in report.roles:
            if role.spills:
                tiles = role.largest_at_peak
                message = (
                    f"registers {'will' if role.peak > role.limit else 'may'} spill: {_peak_words(role)}"
                )
                yield Diagnostic(
                    "register-pressure",
                    "warning",
                    message,
                    role.peak_loc,
                    tiles[0].name if tiles else None,
                    candidates=spill_candidates(subject, report),
                    excess=role.excess,
                )


def _peak_words(role: RolePressure) -> str:
    step, tiles = role.peak_step, role.largest_at_peak[:_MOST_NAMED]
    parts = [f"{tile.held[step]} for {tile.name}" for tile in tiles]
    rest = role.peak - sum(tile.held[step] for tile in tiles)
    return (
        f"a {'producer ' * (role.role == 'producer')}thread needs about {role.peak} here "
        f"({', '.join([*parts, f'{rest} for the rest'])}; predicted), and the limit is {role.limit}, "
        f"{role.limit_reason}"
    )


def spill_candidates(subject: Subject, report: RegisterReport) -> list[Fix]:
    """More warps share the tiles out. Fewer, or no producer, raise a limit that the block's size sets."""
    compute, target = report.roles[0], subject.target
    more = [compute.warps * factor for factor in (2, 4)]
    found = [setting(warps=warps) for warps in more if warps * target.lanes <= target.max_threads_per_block]
    found += smaller_tiles(subject)
    if compute.limit < target.max_registers_per_thread:
        found += [setting(warps=compute.warps // 2)] if compute.warps > 1 else []
        found += [setting(specialize=False)] if len(report.roles) > 1 else []
    return found
