"""A checked call of a foreign kernel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

from tileexplore.errors import ArgumentError
from tileexplore.foreign.memory import Memory
from tileexplore.foreign.program import Dims
from tileexplore.hardware.target import Target
from tileexplore.hardware.targets import find_target, names_in
from tileexplore.runtime.arguments.tensors import Tensor, describe
from tileexplore.runtime.backends import target_for

MOST_BLOCKS, MOST_THREADS = (2**31 - 1, 65535, 65535), (1024, 1024, 64)


def nvidia_target(name: str | Target) -> Target:
    if (target := find_target(name)).family != "nvidia":
        names = ", ".join(names_in("nvidia"))
        raise ArgumentError(
            f"this kernel is read from its PTX, so target must be one of {names}, got {target.name}"
        )
    return target


@dataclass(frozen=True, eq=False)
class Call:
    arguments: Mapping[str, Any]  # by name, as they were given
    memory: Memory
    settings: Mapping[str, Any]  # all that a control may move
    geometry: Mapping[
        str, Any
    ]  # the rest of the launch, such as the grid: values, or functions of the others
    backend: str | None = None
    sample: int | str | None = None  # how many blocks the counts come from
    config: Any = field(default=None, repr=False)  # the autotuner's, that the settings started from

    @property
    def target(self) -> Target:
        named = self.settings.get("target")
        return target_for(self.memory.device, None if named is None else nvidia_target(named))

    def changed(self, changes: Mapping[str, Any]) -> Call:
        return replace(self, settings={**self.settings, **changes})

    def extent(self, name: str, meta: Mapping[str, Any]) -> Any:
        """The value of "grid", "block" or "shared_bytes"."""
        given = self.geometry[name] if name in self.geometry else self.settings.get(name)
        return evaluated(name, given, dict(meta)) if callable(given) else given


def evaluated(name: str, function: Callable[[Any], Any], meta: Mapping[str, Any]) -> Any:
    try:
        return function(meta)
    except KeyError as error:
        raise ArgumentError(f"the function for {name} asks for {error}, but has {', '.join(meta)}") from None


def tensor_of(name: str, value: Any) -> Tensor | None:
    try:
        tensor = describe(value)
    except ArgumentError as error:
        raise ArgumentError(f"{name} {error.message}") from None
    if tensor and (tensor.descriptor or tensor.part):
        raise ArgumentError(f"{name} must be a plain array or tensor, got a {type(value).__name__}")
    return tensor


def match(kernel: str, names: Sequence[str], args: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """The parameters that have been given. Those that were named leave `keywords`."""
    if len(args) > len(names):
        raise ArgumentError(f"{kernel} takes {len(names)} arguments ({', '.join(names)}), got {len(args)}")
    given = dict(zip(names, args, strict=False))
    return given | {name: keywords.pop(name) for name in names[len(args) :] if name in keywords}


def check_complete(kernel: str, names: Sequence[str], given: Mapping[str, Any]) -> None:
    if missing := [name for name in names if name not in given]:
        raise ArgumentError(f"{kernel} needs a value for {', '.join(missing)}")


def is_whole(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def dims(name: str, value: Any, most: Dims, least: int) -> Dims:
    items = list(value) if isinstance(value, tuple | list) else [value]
    items = [each.item() if getattr(each, "shape", None) == () else each for each in items]
    if not 1 <= len(items) <= 3 or not all(is_whole(each, least) for each in items):
        raise ArgumentError(f"{name} must be 1 to 3 whole numbers from {least}, got {value!r:.60}")
    x, y, z = [*map(int, items), 1, 1][:3]
    if any(extent > limit for extent, limit in zip((x, y, z), most, strict=True)):
        raise ArgumentError(f"{name} can be {most} at most, got {(x, y, z)}")
    return x, y, z
