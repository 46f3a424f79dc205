"""The verdict at the top of the explorer, and points on its roofline. static/verdict.js draws them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from tileexplore.analysis.verdict import Verdict, duration
from tileexplore.errors import Location
from tileexplore.hardware.gpus import named_in, with_article
from tileexplore.views.explorer.places import Places
from tileexplore.views.view import Data

_UNITS = {
    "tensor": "tensor cores",
    "issue": "issue slots",
    "integer": "integer unit",
    "special": "special functions",
    "double": "float64 unit",
    "shared": "shared and L1",
    "feed": "paths to L2",
    "blocks": "block starts",
    "l2": "L2",
    "atomics": "atomics",
    "dram": "DRAM",
}
_ROWS, _LEAST = 4, 0.005


def verdict_data(verdict: Verdict | None, places: Places) -> Data:
    if verdict is None:
        return {}
    units = [(_UNITS[unit], _percents(share)) for unit, share in verdict.units.items() if share > _LEAST]
    return {
        "point": predicted_point(verdict),
        "isFloor": verdict.is_floor,
        "bound": verdict.bound_text,
        "units": units[:_ROWS],
        "rest": [
            {"text": part.text, "share": _percents(part.share), "places": places.of(part.loc)}
            for part in verdict.rest[:_ROWS]
            if part.share > _LEAST
        ],
        "advice": advice_data(verdict, places),
        "notes": list(verdict.notes),
        "heat": heat_data(verdict.lines, places),
        "heatOf": f"the load on {_UNITS[verdict.busiest]}" if verdict.is_floor else "the time",
    }


def advice_data(verdict: Verdict, places: Places) -> list[Data]:
    """Only the best, since the findings' cards follow."""
    return [
        {"text": verdict.advice(each), "places": places.of(each.loc)} for each in verdict.worth_mending[:1]
    ]


def heat_data(lines: Mapping[Location, float], places: Places) -> Data:
    """A call's share includes its helper's. The hottest line is the one with most of its own."""
    whole: Any = Counter()
    own: Any = Counter()
    for loc, share in lines.items():
        found = places.of(loc)
        whole.update(dict.fromkeys(found, share))
        own.update(dict.fromkeys(found[:1], share))
    shares = {place: _percents(share) for place, share in whole.items() if share > _LEAST}
    return {"shares": shares, "hottest": max(own, key=own.get, default=None)}


def predicted_point(verdict: Verdict) -> Data:
    return _point(verdict) | {"origin": "predicted", "text": verdict.headline}


def timed_point(verdict: Verdict, origin: str, device: str, seconds: float) -> Data:
    """`origin` is "measured" or "recorded". A GPU whose figures we lack has no roof."""
    gpu = named_in(device, verdict.gpu.target)
    there = verdict.on(gpu or verdict.gpu, seconds)
    point = _point(there) | {
        "origin": origin,
        "text": f"{duration(seconds)} {origin} on {with_article(device)}",
    }
    if gpu is None:
        return point | {"gpu": device, "roof": None, "ofLimit": None}
    return point | {"text": f"{point['text']}: {there.standing}"}


def _point(verdict: Verdict) -> Data:
    return {
        "gpu": verdict.gpu.name,
        "seconds": _rounded(verdict.seconds),
        "time": duration(verdict.seconds),
        "speed": verdict.speeds[0],
        "ofLimit": _percents(verdict.of_limit),
        "flops": _rounded(verdict.flops),
        "bytes": _rounded(verdict.bytes),
        "roof": {"flops": _rounded(verdict.peak_flops), "bytes": verdict.gpu.dram_bytes_per_second},
    }


def _percents(share: float) -> float:
    """Rounded once, so that a bar and a sentence cannot disagree."""
    return round(100 * share) / 100


def _rounded(number: float) -> float:
    return float(f"{number:.4g}")
