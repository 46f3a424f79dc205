"""Where a call's predicted time goes: by unit, by cause and by source line."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tileexplore.analysis.reports import Reports
from tileexplore.analysis.time.cost import call_seconds, times
from tileexplore.analysis.time.labels import describe
from tileexplore.analysis.time.rates import FITTED_GPUS
from tileexplore.analysis.time.timeline.crowding import crowding_of
from tileexplore.analysis.time.timeline.drawing import guesses, span_kind
from tileexplore.analysis.time.timeline.model import Block
from tileexplore.analysis.time.useful_flops import useful_flops
from tileexplore.analysis.time.work import Launched
from tileexplore.analysis.verdict import Part, Verdict
from tileexplore.errors import Location
from tileexplore.records import WAITS

_SLOW_CLOCK = 0.9  # of the rated one
# While the tensor cores are the busiest unit, the warps' time in these is theirs.
_OF_DOTS = ("wait wgmma", "wait turn", "issue")


def verdict(reports: Reports, launches: Sequence[Launched]) -> Verdict | None:
    """None if the arguments launch nothing."""
    if not launches:
        return None
    gpu, seconds = launches[0].gpu, call_seconds(own.seconds for own in launches)
    units: Any = Counter()
    totals: Any = Counter()
    lines: Any = Counter()
    for own in launches:
        units.update({unit: own.launches * float(busy) / seconds for unit, busy in own.times.units.items()})
        totals.update({name: own.launches * amount for name, amount in own.total(own.places).items()})
        running = own.launches * float(own.times.seconds - own.times.fixed) / seconds
        for (_, _, loc), share in _spent(reports, own, own.run_block(crowding_of(own))).items():
            lines[loc] += share * running
    bound = max(units, key=units.get)
    running = sum(own.launches * float(own.times.seconds - own.times.fixed) for own in launches)
    rest: Any = Counter({("launching and starting", None): 1 - running / seconds})
    for own in launches:
        for key, each in _rest(reports, own, bound):
            rest[key] += each * own.launches / seconds
    is_counted = not any(map(_is_open_ended, launches))
    flops = useful_flops(reports.lowering.at("graph"), reports.arguments) if is_counted else None
    products = totals["product_flops"] if flops is None else flops.products
    tensor_flops = totals["wgmma_flops"] + totals["mma_flops"]
    if tensor_flops:
        peak = gpu.tensor_flops_per_second * totals["product_flops"] / tensor_flops
    else:
        peak = (
            gpu.sms
            * gpu.hertz
            * (
                gpu.float64_flops
                if totals["double_instructions"] > totals["instructions"] / 4
                else gpu.float32_flops
            )
        )
    return Verdict(
        gpu=gpu,
        is_fitted=gpu.name in FITTED_GPUS,
        seconds=seconds,
        flops=products or totals["element_flops"],
        peak_flops=peak,
        bytes=totals["first_bytes"],
        units=dict(units.most_common()),
        rest=_parts(rest),
        lines={loc: float(share) for loc, share in lines.most_common() if loc},
        notes=list(_notes(launches, bound)),
    )


def _parts(shares: Any) -> list[Part]:
    """One for each cause, at the line that has most of it."""
    parts: dict[str, Part] = {}
    for (text, loc), share in shares.most_common():
        part = parts.get(text, Part(text, 0, loc))
        parts[text] = part._replace(share=part.share + float(share))
    return sorted((part for part in parts.values() if part.share > 0), key=lambda part: -part.share)


def _is_open_ended(own: Launched) -> bool:
    """Whether it has a while loop, or data has a part in control flow. `useful_flops` counts that once."""
    return bool(own.control.guessed or own.control.read or any(p.op.name == "scf.while" for p in own.places))


def _spent(reports: Reports, own: Launched, block: Block) -> dict[tuple[str, str, Location | None], float]:
    """The shares of the compute warps' time, by a span's kind, its label and a source line."""
    by_step: Any = Counter()
    last = block.roles[0][-1].visit.tile
    for role in block.roles[: block.groups]:
        for visit, start, end, _ in role:
            by_step[visit.step] += visit.weight * (end - start) * (visit.tile == last)
    rings = [ring for ring in reports.timelines if ring.function == own.function.attrs["name"]]
    spent: Any = Counter()
    total = sum(by_step.values()) or 1
    for step, cycles in by_step.items():
        about = describe(own, rings, step.ops)
        lines: Any = about.lines or {None: 1}
        for loc, share in lines.items():
            spent[span_kind(step), about.text, loc] += cycles * share / total
    return spent


def _rest(reports: Reports, own: Launched, bound: str) -> Iterator[tuple[tuple[str, Location | None], float]]:
    """In seconds of one launch: where its time goes while the kernel's busiest unit is idle."""
    found, work = own.times, own.work
    even = times(replace(work, load=work.tiles / own.gpu.sms, longest=0), own.gpu, own.rates)
    idle = max(float(found.seconds - found.fixed - found.units[bound]), 0)
    tail = min(max(float(found.seconds - even.seconds), 0), idle)
    yield ("SMs that have nothing left to do", None), tail
    spent = _spent(reports, own, own.block)
    if bound == "tensor":
        spent = {key: share for key, share in spent.items() if key[0] not in _OF_DOTS} or spent
    total = sum(spent.values()) or 1
    for (kind, label, loc), share in spent.items():
        if kind == "wait full":
            text = f"waiting for {label} to load"
        else:
            text = f"waiting for {WAITS[kind]}" if kind in WAITS else "other instructions"
        yield (text, loc), (idle - tail) * share / total


def _notes(launches: Sequence[Launched], bound: str) -> Iterator[str]:
    own = max(launches, key=lambda each: each.seconds)
    hertz, rated = float(own.times.hertz), (own.gpu.rated_gigahertz or own.gpu.gigahertz) * 1e9
    if bound == "tensor" and hertz < _SLOW_CLOCK * rated:
        yield f"The clock falls to {hertz / 1e9:.2f} GHz under this load; the peak needs {rated / 1e9:.2f}."
    yield from dict.fromkeys(note for each in launches for note in guesses(each))
