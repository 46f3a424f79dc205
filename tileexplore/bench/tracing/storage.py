"""A trace as JSON. docs/tracing.md describes the format."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass, replace
from pathlib import PurePath
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from tileexplore import files
from tileexplore.bench.tracing.launch import TracedLaunch
from tileexplore.errors import ArgumentError, Location
from tileexplore.records import WAITS

FORMAT, VERSION = "tileexplore-trace", 1
_LIMIT = 2**53
_TOP = {
    **dict.fromkeys(("kernel", "identity", "configuration", "device", "created"), str),
    **dict.fromkeys(("seconds", "plain_seconds", "traced_seconds"), float),
    "launches": Sequence[TracedLaunch],
}


def document(parts: Mapping[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION} | {name: _plain(parts[name]) for name in _TOP}


def _plain(value: Any) -> Any:
    if isinstance(value, Location):
        value = replace(value, file=PurePath(value.file).name)
    if is_dataclass(value) or hasattr(value, "_fields"):
        return {name: _plain(getattr(value, name)) for name in type(value).__annotations__}
    if isinstance(value, list | tuple):
        return value if value and type(value[0]) is int else list(map(_plain, value))
    return float(f"{value:.6g}") if isinstance(value, float) else value


def read(data: bytes) -> dict[str, Any]:
    """The fields of a Trace. It raises ArgumentError with the cause alone."""
    found = _fields({"configuration": ""} | files.read_json(data, FORMAT, VERSION), _TOP, "it")
    for name in (name for name, kind in _TOP.items() if kind is float and found[name] < 1e-9):
        raise ArgumentError(f'it is damaged: "{name}" must be a nanosecond or more')
    if not found["launches"]:
        raise ArgumentError("it is damaged: it has no launch")
    for number, launch in enumerate(found["launches"]):
        if fault := _fault(launch):
            raise ArgumentError(f"it is damaged: in launch {number}, {fault}")
    return found


def _fields(given: Any, kinds: Mapping[str, Any], owner: str) -> dict[str, Any]:
    if type(given) is not dict:
        raise ArgumentError(f"it is damaged: {owner} must be an object")
    if missing := [name for name in kinds if name not in given]:
        raise ArgumentError(f'it is damaged: {owner} lacks "{missing[0]}"')
    return {name: _typed(given[name], kind, f'"{name}"') for name, kind in kinds.items()}


def _typed(given: Any, kind: Any, name: str) -> Any:
    """By the annotations of the records. Every number of a trace is finite, and none is negative."""
    origin, items = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if given is None else _typed(given, items[0], name)
    if origin and type(given) is list:
        if items == (int,) and all(type(each) is int and 0 <= each < _LIMIT for each in given):
            return given  # most of a trace, so it is worth a short way
        is_pair = origin is tuple and items[-1] is not Ellipsis
        if not is_pair or len(given) == len(items):
            found = [_typed(each, items[k * is_pair], name) for k, each in enumerate(given)]
            return tuple(found) if origin is tuple else found
    elif kind in (int, float):
        if type(given) in (int, kind) and 0 <= given < _LIMIT:
            return kind(given)
    elif type(given) is kind:
        return given
    elif not origin and kind not in (str, bool):
        return kind(**_fields(given, get_type_hints(kind), name))
    raise ArgumentError(f"it is damaged: {name} cannot hold {given!r:.40}")


def _fault(launch: TracedLaunch) -> str | None:
    blocks, roles = len(launch.sms), [role for detail in launch.details for role in detail.roles]
    kinds = ("work", "issue", *WAITS)
    faults = {
        '"sms", "starts" and "ends" must each have an item for every block': not (
            0 < blocks == len(launch.starts) == len(launch.ends)
        ),
        "a block ends before it starts": any(map(operator.gt, launch.starts, launch.ends)),
        '"hertz", "warps" and "groups" must be 1 or more': min(launch.hertz, launch.warps, launch.groups) < 1,
        "a recorded block is not among its blocks": any(each.block >= blocks for each in launch.details),
        'a recorded block has no role, or more than "groups" allows': any(
            not 0 < len(each.roles) <= launch.groups + 1 for each in launch.details
        ),
        f"a label's kind must be one of {', '.join(kinds)}": any(
            label.kind not in kinds for label in launch.labels
        ),
        'a role must have as many "labels" as "cycles"': any(len(r.labels) != len(r.cycles) for r in roles),
        "a role names a label that there is not": any(
            max(role.labels, default=-1) >= len(launch.labels) for role in roles
        ),
    }
    return next((fault for fault, holds in faults.items() if holds), None)
