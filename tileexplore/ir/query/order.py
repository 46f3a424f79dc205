"""Follows chains of values with no recursion, since an unrolled kernel's can be thousands long."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from tileexplore.ir.core import Value


def inputs_first(values: Iterable[Value], inputs: Callable[[Value], Iterable[Value]]) -> Iterator[Value]:
    """The values and all that they come from, once each, and each after its inputs."""
    seen: set[Value] = set()
    path: list[tuple[Value | None, Iterator[Value]]] = [(None, iter(values))]
    while path:
        if (found := next((value for value in path[-1][1] if value not in seen), None)) is not None:
            seen.add(found)
            path.append((found, iter(inputs(found))))
        elif (done := path.pop()[0]) is not None:
            yield done
