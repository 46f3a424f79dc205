"""A trace as JSON. docs/tracing.md describes the format."""

from __future__ import annotations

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
_TOP = {
    **dict.fromkeys(("kernel", "identity", "device", "created"), str),
    **dict.fromkeys(("seconds", "plain_seconds", "traced_seconds"), float),
    "launches": Sequence[TracedLaunch],
}


def document(parts: Mapping[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION} | {name: _plain(value) for name, value in parts.items()}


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
    found = _fields(files.read_json(data, FORMAT, VERSION), _TOP, "it")
    times = (found[name] for name, kind in _TOP.items() if kind is float)
    if not found["launches"] or not all(times) or not all(map(_is_whole, found["launches"])):
        raise ArgumentError("it is damaged: its parts do not fit together")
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
        is_pair = origin is tuple and items[-1] is not Ellipsis
        if not is_pair or len(given) == len(items):
            found = [_typed(each, items[k * is_pair], name) for k, each in enumerate(given)]
            return tuple(found) if origin is tuple else found
    elif kind in (int, float):
        if type(given) in (int, kind) and 0 <= given < 2**63:
            return kind(given)
    elif type(given) is kind:
        return given
    elif not origin and kind not in (str, bool):
        return kind(**_fields(given, get_type_hints(kind), name))
    raise ArgumentError(f"it is damaged: {name} cannot hold {given!r:.40}")


def _is_whole(launch: TracedLaunch) -> bool:
    blocks, roles = len(launch.sms), [role for detail in launch.details for role in detail.roles]
    return (
        0 < blocks == len(launch.starts) == len(launch.ends)
        and launch.hertz > 0 < launch.groups
        and all(detail.block < blocks for detail in launch.details)
        and all(label.kind in ("work", "issue", *WAITS) for label in launch.labels)
        and all(
            len(r.labels) == len(r.cycles) and max(r.labels, default=-1) < len(launch.labels) for r in roles
        )
    )
