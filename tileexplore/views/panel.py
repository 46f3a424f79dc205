"""A function of some parameters, as sliders over the picture of what it returns."""

from __future__ import annotations

import enum
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from math import prod
from typing import Any

from tileexplore.errors import ArgumentError, TileError
from tileexplore.views.bundle import STATIC
from tileexplore.views.picture import Picture
from tileexplore.views.show import show
from tileexplore.views.stills import still
from tileexplore.views.view import Data, View, preformatted, to_json
from tileexplore.views.words import counted

# The most settings, and bytes of them, that are worked out ahead for readers who have no Python.
NOTEBOOK_CAP = (16, 200_000)
PAGE_CAP = (256, 8_000_000)
MOST_VALUES = 4096

Position = tuple[int, ...]


class Panel(View):
    """Values that can be listed become a slider. Any other, a string or a dict is passed on as it is."""

    def __init__(self, function: Callable[..., Any], ranges: dict[str, Any]) -> None:
        name = getattr(function, "__name__", type(function).__name__).replace("<lambda>", "function")
        try:
            inspect.signature(function).bind(**ranges)
        except (TypeError, ValueError) as error:  # the second, for a built-in type
            raise ArgumentError(
                f"show needs a list of values for each parameter of {name}: {error}"
            ) from None
        self._function = function
        self._ranges = {key: _values(key, value) for key, value in ranges.items()}
        self._frames: dict[Position, Data] = {}
        self._lengths = [len(values) for values in self._ranges.values()]
        first = self._shown = (0,) * len(ranges)
        data = {
            "title": f"{name}({', '.join(ranges)})",
            "parameters": [{"name": k, "labels": list(map(_label, v))} for k, v in self._ranges.items()],
            "frames": {_key(first): self._frame(first)},
            "total": prod(self._lengths),
        }
        super().__init__(
            STATIC / "panel.js", data, f"{data['title']}: {counted(prod(self._lengths), 'setting')}"
        )

    def _answer(self, message: list[int]) -> Data:
        return self._frame(tuple(message))

    def _static_data(self, saving: bool) -> Data:
        most, room = PAGE_CAP if saving else NOTEBOOK_CAP
        frames: Data = {}
        for position in itertools.islice(_nearest_first(self._lengths), most):
            frame = self._frame(position)
            room -= len(to_json(frame))
            if room < 0 and frames:
                break
            frames[_key(position)] = frame
        return {**self.data, "frames": frames}

    def _latest_data(self, kept: Data) -> Data:
        data, position = self._static_data(saving=False), tuple(kept.get("position", ()))
        if position in self._frames:
            self._shown = position
            data["frames"][_key(position)] = self._frames[position]
        return data

    def _still(self) -> str:
        frame, ranges = self._frames[self._shown], zip(self._ranges.items(), self._shown, strict=True)
        setting = ", ".join(f"{name}={_label(values[k])}" for (name, values), k in ranges)
        return preformatted(f"{setting}\n{frame.get('error') or still(frame['data'])}")

    def figure(self, **arguments: Any) -> Any:
        """The figure for these arguments. Those not given take the first value of their range."""
        if unknown := arguments.keys() - self._ranges.keys():
            raise ArgumentError(
                f"figure takes {', '.join(self._ranges)}, but got {', '.join(sorted(unknown))}"
            )
        first = {key: values[0] for key, values in self._ranges.items()}
        return show(self._function(**first | arguments)).figure()

    def _frame(self, position: Position) -> Data:
        """What goes wrong is shown in the picture's place. At the first setting, it may well be a mistake
        in the function itself, which is best seen at once, with its traceback.
        """
        if position in self._frames:
            return self._frames[position]
        arguments = {key: values[k] for (key, values), k in zip(self._ranges.items(), position, strict=True)}
        has_returned = False
        try:
            result, has_returned = self._function(**arguments), True
            frame = _frame_of(result)
        except Exception as error:
            if not any(position) and (has_returned or not isinstance(error, TileError)):
                raise
            frame = {"error": f"{type(error).__name__}: {error}"}
        if len(self._frames) < PAGE_CAP[0]:
            self._frames[position] = frame
        return frame


def _frame_of(result: Any) -> Data:
    picture = show(result)
    if not isinstance(picture, Picture):
        raise ArgumentError(f"the function must return a layout object, but returned {type(result).__name__}")
    return {"data": picture.data}


def _values(key: str, given: Any) -> list[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        return [given]
    values = list(itertools.islice(given, MOST_VALUES + 1))
    if not 0 < len(values) <= MOST_VALUES:
        raise ArgumentError(
            f"{key} must list 1 to {MOST_VALUES} values, but lists {'more' if values else 'none'}"
        )
    return values


def _label(value: Any) -> str:
    text = value.name if isinstance(value, enum.Enum) else str(getattr(value, "__name__", value))
    return text if len(text) <= 32 else text[:31] + "…"


def _key(position: Position) -> str:
    return ",".join(map(str, position))


def _nearest_first(lengths: list[int]) -> Iterator[Position]:
    """Every position, in order of the steps it takes from the first, so each slider has some to move to."""
    level = [(0,) * len(lengths)]
    while level:
        yield from level
        moved = (
            (*p[:k], p[k] + 1, *p[k + 1 :]) for p in level for k, n in enumerate(lengths) if p[k] + 1 < n
        )
        level = sorted(set(moved))
