"""Results as JSON, in a format that has a version and opens for good."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from tileexplore.bench.points import (
    NOT_CHECKED,
    STATUSES,
    Point,
    Problem,
    plain_setting,
    plain_settings,
)
from tileexplore.bench.spreadsheet import as_csv
from tileexplore.bench.timing import CACHES
from tileexplore.errors import ArgumentError
from tileexplore.files import as_path, check_output, output_kind, read_json, write_whole

if TYPE_CHECKING:
    from tileexplore.bench.results import Results

FORMAT, VERSION = "tileexplore results", 1
KINDS = ("json", "csv")

Rule = tuple[str, Callable[[Any], bool]]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 1e30


def _is_time(value: Any) -> bool:
    return _is_number(value) and value >= 1e-12


def _is_finite(value: Any) -> bool:
    if type(value) in (list, dict):
        return all(map(_is_finite, value.values() if type(value) is dict else value))
    return type(value) is not float or math.isfinite(value)


def _optional(rule: Rule) -> Rule:
    return f"{rule[0]} or null", lambda value: value is None or rule[1](value)


def _table(of: str, accepts: Callable[[Any], bool]) -> Rule:
    return f"an object of {of}", lambda value: type(value) is dict and all(map(accepts, value.values()))


def _one_of(choices: tuple[str, ...]) -> Rule:
    return f"one of {', '.join(choices)}", lambda value: value in choices


_TEXT: Rule = ("text", lambda value: type(value) is str)
_NUMBER: Rule = ("a number from 0 up", _is_number)
_TIME = _optional(("a time above 0", _is_time))
_COUNT = _optional(("a whole number", lambda value: type(value) is int))
_LIST: Rule = ("a list", lambda value: type(value) is list)
_RESULTS = {
    "device": _optional(_TEXT),
    "cache": _one_of(CACHES),
    "reference": _TEXT,
    "ceilings": _table("numbers above 0", _is_time),
    "recorded_on": _optional(_TEXT),
    "versions": _table("text", _TEXT[1]),
    "created": _TEXT,
    "problems": _LIST,
}
_PROBLEM = {
    "kernel": _TEXT,
    "label": _TEXT,
    "size": _optional(_NUMBER),
    "flops": _NUMBER,
    "other_flops": _NUMBER,
    "bytes_moved": _NUMBER,
    "recipe": _optional(_table("values with no NaN or infinity", _is_finite)),
    "points": _LIST,
}
_POINT = {
    "settings": _table("numbers, text and lists of them", lambda value: plain_setting(value) == value),
    "baseline": _optional(_TEXT),
    "status": _one_of(tuple(status for status in STATUSES if status != "unchecked")),
    "note": _TEXT,
    "samples": ("a list of times above 0", lambda value: type(value) is list and all(map(_is_time, value))),
    "final": ("true or false", lambda value: type(value) is bool),
    "predicted": _TIME,
    "recorded": _TIME,
    "registers": _COUNT,
    "spill_bytes": _COUNT,
    "shared_bytes": _COUNT,
}


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The fields of the `Results` in a file."""
    file = as_path(path)
    try:
        return _parse(file.read_bytes())
    except OSError as error:
        cause = str(error.strerror).lower()
    except ArgumentError as error:
        cause = error.message
    raise ArgumentError(f"cannot read results from {os.fspath(path)!r}: {cause}")


def _parse(data: bytes) -> dict[str, Any]:
    top, points = _checked(read_json(data, FORMAT, VERSION), _RESULTS, ""), []
    for i, entry in enumerate(top.pop("problems")):
        own = _checked(entry, _PROBLEM, f"problems[{i}].")
        rows, problem = own.pop("points"), Problem(**own)
        for j, row in enumerate(rows):
            point = _checked(row, _POINT, f"problems[{i}].points[{j}].")
            settings = {name: _with_tuples(value) for name, value in point["settings"].items()}
            point.update(samples=tuple(point["samples"]), settings=settings)
            if point["status"] == "skipped" and point["note"].startswith(NOT_CHECKED):
                point["status"] = "unchecked"
            points.append(Point(problem, **point))
    return {"points": points, **top}


def _checked(record: Any, rules: dict[str, Rule], place: str) -> dict[str, Any]:
    if type(record) is not dict:
        raise ArgumentError(f"it is damaged: {place.rstrip('.')} must be an object")
    for name, (expected, accepts) in rules.items():
        if name not in record:
            raise ArgumentError(f"it is damaged: {place}{name} is missing")
        if not accepts(record[name]):
            raise ArgumentError(f"it is damaged: {place}{name} must be {expected}, got {record[name]!r:.60}")
    return {name: record[name] for name in rules}


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if type(value) is list else value


def check_replaceable(path: str | os.PathLike[str]) -> None:
    """Of all JSON, only results that we can read may be replaced."""
    if output_kind(path, KINDS) == "csv" or not os.path.isfile(as_path(path)):
        check_output(path, KINDS)
        return
    try:
        read(path)
    except ArgumentError as error:
        raise ArgumentError(
            f"{error.message}. It is left as it is: remove it, or choose another name"
        ) from None


def save(results: Results, path: str | os.PathLike[str], overwrite: bool) -> None:
    if not overwrite:
        check_replaceable(path)
    write_whole(path, as_csv(results) if output_kind(path, KINDS) == "csv" else _as_json(results))


def _as_json(results: Results) -> bytes:
    problems: dict[Problem, list[Any]] = {}
    for point in results.points:
        status = point.status.replace("unchecked", "skipped")  # in a file, its note tells the two apart
        row = {**_record(point, "problem"), "settings": plain_settings(point.settings), "status": status}
        problems.setdefault(point.problem, []).append(row)
    document = {
        "format": FORMAT,
        "version": VERSION,
        **_record(results, "points"),
        "problems": [{**_record(problem), "points": points} for problem, points in problems.items()],
    }
    return (json.dumps(document, indent=1, allow_nan=False) + "\n").encode()


def _record(thing: Any, omitted: str = "") -> dict[str, Any]:
    return {field.name: getattr(thing, field.name) for field in fields(thing) if field.name != omitted}
