"""Arguments that are None, or tuples. A compilation sees their tensors and scalars in one flat row.

    kernel((a, b), None, c)   ->   Xs[0], Xs[1], Bias, C

None and an empty tuple each keep a place in the row, as an unused False, so that every argument has one.
"""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tileexplore.errors import ArgumentError

MAX_ITEMS = 256  # in one argument
MAX_DEPTH = 8


class Form(NamedTuple):
    """Of an argument that is not one tensor or scalar. Those have the form None."""

    items: tuple[Form | None, ...] | None  # None for None itself
    fields: tuple[str, ...] = ()  # of a named tuple


def flatten(name: str, value: Any, into: dict[str, Any], depth: int = 0) -> Form | None:
    """Adds each tensor and scalar of an argument under its own name."""
    if value is not None and not isinstance(value, tuple | list):
        into[name] = value
        return None
    if not value:
        into[name] = False
        return Form(None if value is None else ())
    if isinstance(value, list) and isinstance(value[0], int | float):
        raise ArgumentError(
            f"{name} is a list of numbers: pass np.array(...), or a tuple for several scalars"
        )
    first, fields, items = len(into), getattr(value, "_fields", ()), []
    for place, item in enumerate(value):
        if depth == MAX_DEPTH or len(into) - first == MAX_ITEMS:
            raise ArgumentError(
                f"{name.partition('[')[0]} can hold {MAX_ITEMS} tensors and scalars at most, {MAX_DEPTH} deep"
            )
        items.append(
            flatten(f"{name}.{fields[place]}" if fields else f"{name}[{place}]", item, into, depth + 1)
        )
    return Form(tuple(items), fields)


def regroup(forms: Sequence[Form | None], row: Iterable[Any]) -> list[Any]:
    """The arguments again. `forms` has each one's form at its first place in the row. Lists become tuples."""
    places = iter(enumerate(row))

    def take(form: Form | None, first: list[Any]) -> Any:
        if form and form.items:
            items = [take(item, first) for item in form.items]
            return namedtuple("Arguments", form.fields)(*items) if form.fields else tuple(items)
        value = first.pop() if first else next(places)[1]
        return value if form is None else form.items

    return [take(forms[place], [value]) for place, value in places]


def names_in_row(names: Sequence[str], forms: Sequence[Form | None]) -> list[str]:
    found: dict[str, Any] = {}
    for name, argument in zip(names, regroup(forms, [object()] * len(forms)), strict=True):
        flatten(name, argument, found)
    return list(found)
