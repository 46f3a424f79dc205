"""A Trace as plain data: source lines, traffic, each rank's lanes, arrows and deadlock. Times are in µs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from tileexplore.analysis.mesh.sites import Site
from tileexplore.analysis.mesh.trace import COMPUTING, SENDING, WAITING, Stuck, Trace
from tileexplore.errors import Location
from tileexplore.ir.ops.mesh import COMPARISONS
from tileexplore.ir.query.waits import root_causes
from tileexplore.lang.source.definition import KernelSource
from tileexplore.views.view import Data
from tileexplore.views.words import counted

BINS = 400  # of time
_ARROW_BINS = 24  # like arrows that end in one of these are drawn as one
_AFTER_DEADLOCK = 1.3  # how far the picture goes on, to show the waits that never end
_MOST_LINES = 8  # of one statement
_SIGNS = {name: sign for sign, name in COMPARISONS.items()}


def micro(seconds: float) -> float:
    return round(seconds * 1e6, 3)


def source_data(trace: Trace, names: Sequence[str], sources: Sequence[KernelSource]) -> Data:
    """The lines that communicate, and those that call them, with the kernel's own first."""
    chains = [list(site.op.loc.chain()) if site.op.loc else [] for site in trace.sites]
    places: dict[tuple[str, int], Location] = {}
    functions: dict[tuple[str, str], int] = {}
    for site, chain in zip(trace.sites, chains, strict=True):
        for place in reversed(chain) if site.kind not in ("launch", "write") else ():
            places[place.file, place.line] = place
            functions.setdefault((place.file, place.function), len(functions))
    order = sorted(places, key=lambda key: (functions[key[0], places[key].function], key[1]))
    lines = [
        {"function": places[k].function, "line": k[1], "text": _statement(places[k], sources)} for k in order
    ]
    sites = [
        {
            "kind": site.kind,
            "name": _name(site, names),
            "line": chain[0].line if chain else None,
            "rows": [order.index((p.file, p.line)) for p in chain if site.kind not in ("launch", "write")],
        }
        for site, chain in zip(trace.sites, chains, strict=True)
    ]
    return {"lines": lines, "sites": sites}


def _statement(place: Location, sources: Sequence[KernelSource]) -> str:
    """Its line, and those that follow until the brackets close."""
    text = place.text.strip()
    source = next((source for source in sources if source.file == place.file), None)
    for line in source.lines[place.line - source.offset :][:_MOST_LINES] if source else ():
        if sum(map(text.count, "([")) <= sum(map(text.count, ")]")):
            break
        text += " " + line.strip()
    return text


def _name(site: Site, names: Sequence[str]) -> str:
    if site.kind == "collective":
        tensor = site.op.operand("whole" if site.op.name == "mesh.clear" else "shard")
        return f"{site.op.name.removeprefix('mesh.')} of {tensor.name}"
    return f"{site.kind} {names[site.tensor]}" if site.tensor >= 0 else site.kind


def timeline_data(trace: Trace) -> Data:
    end = trace.seconds * (_AFTER_DEADLOCK if trace.stuck else 1) or 1e-6
    endless = [(s.rank, WAITING, s.since, end, s.site, s.blocks, s.rank) for s in trace.stuck]
    spans = np.vstack([trace.span_table, np.reshape(endless, (-1, 7))])
    launches: list[list[list[float]]] = [[] for _ in range(trace.ranks)]
    for rank, site, *times, tiles in trace.launches:
        is_stuck = times[-1] == trace.seconds and any(stuck.rank == rank for stuck in trace.stuck)
        launches[rank].append([site, *map(micro, [*times[:2], end if is_stuck else times[2]]), tiles])
    arrows: dict[tuple[int, ...], list[float]] = {}
    for source, target, sent, seen, signal, wait, stalled in trace.arrows:
        if source != target or stalled:
            key = (source, target, signal, wait, stalled, int(seen / end * _ARROW_BINS))
            arrows[key] = [source, target, signal, micro(sent), micro(seen), wait, int(stalled)]
    return {
        "end": micro(end),
        "bins": BINS,
        "launches": launches,
        "lanes": [_lanes(spans[spans[:, 1] == k], trace.ranks, end) for k in (COMPUTING, SENDING, WAITING)],
        "arrows": list(arrows.values()),
        "flows": [
            [source, target, site, micro(start), micro(arrival), size, count]
            for (source, target, site, _), (size, count, start, arrival) in trace.flows.items()
        ],
    }


def _lanes(spans: np.ndarray, ranks: int, end: float) -> list[list[int]]:
    """For each rank, runs of (bins, the mean count of blocks rounded up, the site that has most of them)."""
    sites = np.unique(spans[:, 4]).astype(int) if len(spans) else np.array([-1])
    # A span is a step up and a step down, each shared between two bins, and a running sum joins them.
    impulses = np.zeros((len(sites), ranks, BINS + 2))
    rows = np.searchsorted(sites, spans[:, 4]), spans[:, 0].astype(int)
    for column, sign in ((2, 1), (3, -1)):
        bins, past = np.divmod(np.minimum(spans[:, column] / end, 1) * BINS, 1)
        np.add.at(impulses, (*rows, bins.astype(int)), sign * spans[:, 5] * (1 - past))
        np.add.at(impulses, (*rows, bins.astype(int) + 1), sign * spans[:, 5] * past)
    blocks = impulses.cumsum(axis=2)[:, :, :BINS].round(6)
    counts = np.ceil(blocks.sum(axis=0).round(4)).astype(int)
    busiest = np.where(counts > 0, sites[blocks.argmax(axis=0)], -1)
    return [
        [n for key, run in groupby(zip(*pair, strict=True)) for n in (len(list(run)), *key)]
        for pair in zip(counts.tolist(), busiest.tolist(), strict=True)
    ]


def deadlock_data(trace: Trace, names: Sequence[str]) -> list[Data]:
    """One entry for each rank and line that is stuck. The culprits come first."""
    found: dict[tuple[int, int], list[Stuck]] = {}
    for stuck in trace.stuck:
        found.setdefault((stuck.rank, stuck.site), []).append(stuck)
    entries: list[Data] = []
    for (rank, number), group in found.items():
        awaited = sorted({other for stuck in group for other in stuck.awaited})
        text = _stuck_text(group, trace.sites[number], names)
        entries.append({"rank": rank, "site": number, "awaited": awaited, "text": text})
    waits = {
        rank: {other for each in entries if each["rank"] == rank for other in each["awaited"]}
        for rank, _ in found
    }
    culprits, crowds = root_causes(waits), Counter(number for _, number in found)
    entries.sort(key=lambda entry: (entry["rank"] not in culprits, crowds[entry["site"]]))
    return [entry | {"isCulprit": entry["rank"] in culprits} for entry in entries]


def _stuck_text(group: Sequence[Stuck], site: Site, names: Sequence[str]) -> str:
    first, line = group[0], f" on line {site.op.loc.line}" if site.op.loc else ""
    if first.flag is None:
        return f"waits in the {_name(site, names)}{line}"
    holder, tensor, index = first.flag
    flag = f"{names[tensor]}{list(index)}" + ("" if holder == first.rank else f" of rank {holder}")
    goal = f"{_SIGNS[site.op.attrs['compare']]} {first.wanted}" if site.kind == "wait" else "to change"
    more = f", and for {counted(len(group) - 1, 'other flag')}" if group[1:] else ""
    return f"waits{line} for {flag} {goal}, which holds {first.holds}{more}"
