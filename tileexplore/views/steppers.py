"""The data behind the pictures that step through accesses: curves, windows and sweeps."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from tileexplore.errors import ArgumentError
from tileexplore.layout import (
    SpaceFillingCurve,
    TensorView,
    TileDistribution,
    TileScatterGather,
    TileSweeper,
    TileWindowLinear,
    TileWindowWithStaticDistribution,
    flat,
)
from tileexplore.layout.distributions.threads import get_global_thread_position
from tileexplore.layout.tensors.windows import TileWindow
from tileexplore.views.checks import checked_integer
from tileexplore.views.descriptor import MOST_WITH_VALUES
from tileexplore.views.distribution import distribution_data
from tileexplore.views.tables import encode, fitted
from tileexplore.views.view import Data
from tileexplore.views.words import counted, dimension_names, part_text, shape_text, value_texts

MOST_STEPS = 4096
MOST_ELEMENTS = 65_536  # in the steps of one thread
WIDEST = 512  # extent of the tensor drawn under a large window
_MOST_IN_A_CORNER = 1024  # elements, unless the window needs more


def curve_data(curve: SpaceFillingCurve, *, title: str = "Curve") -> Data:
    total, scalars = curve.get_num_of_access(), list(curve.scalars_per_access)
    shown = _steps_shown(total, prod(scalars))
    order = "snaking" if curve.snake_curved else "not snaking"
    lengths = list(curve.tensor_lengths)
    return {
        "title": title,
        "detail": f"{shape_text(lengths)} in {counted(total, 'access')} of {shape_text(scalars)}, {order}",
        "partial": _steps_note(shown, total, "accesses"),
        "lengths": lengths or [1],
        "names": dimension_names(len(lengths) or 1),
        "scalars": scalars or [1],
        "starts": np.transpose(curve.get_index(np.arange(shown)) or [[0]]).tolist(),
    }


def sweep_data(sweeper: TileSweeper, *, title: str = "Sweep", thread: int | None = None) -> Data:
    distribution, total, size = sweeper.tile_distribution, sweeper.get_num_of_access(), prod(sweeper.unpacks)
    shown = _steps_shown(total, size)

    def register(argument: Any) -> int:
        y = distribution.get_y_indices_from_distributed_indices(argument)
        return flat(y, distribution.get_y_lengths())

    spread, each = distribution_data(distribution), counted(size, "element")
    return {
        "title": title,
        "detail": f"{shape_text(spread['shape'])}, {counted(total, 'call')} of {each} a thread",
        "partial": _steps_note(shown, total, "calls"),
        "noun": "call",
        "names": spread["names"],
        "shape": spread["shape"],
        "origin": [0] * len(spread["shape"]),
        "tensor": None,
        "corners": [],
        "distribution": spread,
        "thread": chosen_thread(distribution, thread),
        "steps": [list(map(register, sweeper.get_arguments(k))) for k in range(shown)],
        "gathered": None,
    }


def window_data(window: TileWindow, *, title: str | None = None, thread: int | None = None) -> Data:
    shape, view = list(window.window_lengths), window.tensor_view
    if not shape:
        raise ArgumentError("a window needs at least one dimension to be drawn")
    gathers = isinstance(window, TileScatterGather)
    # How far the window can be dragged over an edge. More would shrink the cells until their values go.
    margins = [0 if gathers else min(m // 2, max(2, m // 8)) for m in shape]
    tensor, notes = _tensor(view, [0] * len(shape) if gathers else list(window.origin), shape, margins)
    kind = "Gather" if gathers else "Linear window" if isinstance(window, TileWindowLinear) else "Window"
    data: Data = {
        "title": kind if title is None else title,
        "detail": f"{shape_text(shape)} on {shape_text(view.shape)}",
        "noun": "access",
        "names": dimension_names(len(shape)),
        "shape": shape,
        "origin": list(window.origin),
        "tensor": tensor,
        "corners": _corners(view, tensor, shape, margins) if notes and not gathers else [],
        "distribution": None,
        "thread": 0,
        "steps": [],
        "gathered": None,
    }
    if isinstance(window, TileWindowWithStaticDistribution):
        distribution, size = window.tile_distribution, window.scalars_per_vector
        total = window.get_num_of_access()
        shown, ys = _steps_shown(total, size), distribution.get_y_lengths()
        first = window.curve.get_index(np.arange(shown)[:, None])
        y = [start + np.arange(size) * (j == window.vector_dim_y) for j, start in enumerate(first)]
        registers = np.broadcast_to(flat(y, ys), (shown, size))
        thread = chosen_thread(distribution, thread)
        data |= {
            "distribution": distribution_data(distribution),
            "thread": thread,
            "steps": registers.tolist(),
        }
        data["detail"] += f", {counted(total, 'access')} of {counted(size, 'element')} a thread"
        notes.append(_steps_note(shown, total, "accesses"))
        if gathers:
            p = [int(k) for k in np.unravel_index(thread, distribution.get_p_lengths())]
            starts = [[access.offset] for access in window.get_accesses(p)[:shown]]
            offsets = np.full(prod(ys), -1)
            offsets[registers] = starts + np.arange(size)
            data["gathered"] = offsets.tolist()
            notes.append(f"A page table belongs to one thread, so only thread {thread} is shown.")
    elif thread is not None:
        raise ArgumentError("this window has no distribution, and so no thread to pick")
    return {**data, "partial": " ".join(filter(None, notes))}


def chosen_thread(distribution: TileDistribution, thread: int | None) -> int:
    """The given thread or else the current one, if the distribution has it, as a row-major index of P."""
    lengths = distribution.get_p_lengths()
    if thread is not None:
        return checked_integer("thread", thread, 0, prod(lengths) - 1)
    p = [0] * len(lengths) + list(get_global_thread_position())
    p = p[len(p) - len(lengths) :]
    return flat(p, lengths) if all(k < n for k, n in zip(p, lengths, strict=True)) else 0


def _steps_shown(total: int, size: int) -> int:
    if size > MOST_ELEMENTS:
        raise ArgumentError(f"a step of at most {MOST_ELEMENTS} elements can be drawn, but these have {size}")
    return min(total, MOST_STEPS, MOST_ELEMENTS // size)


def _steps_note(shown: int, total: int, noun: str) -> str:
    return f"Showing the first {shown:,} of {total:,} {noun}." if shown < total else ""


def _corners(view: TensorView, shown: Data, shape: list[int], margins: list[int]) -> list[Data]:
    """Of a tensor too large to send, the corners that `shown` lacks. Between them they have every edge."""
    last = [n - m for n, m in zip(view.shape, shape, strict=True)]
    starts = zip(shown["origin"], margins, strict=True)
    ends = zip(shown["origin"], shown["lengths"], view.shape, margins, strict=True)
    wanted = {
        "first corner": ([0] * len(shape), any(a > -margin for a, margin in starts)),
        "last corner": (last, any(a + m < n + margin for a, m, n, margin in ends)),
    }
    corners = []
    for name, (origin, is_lacking) in wanted.items():
        if is_lacking:
            tensor, notes = _tensor(view, origin, shape, margins, _MOST_IN_A_CORNER)
            corners.append({"name": name, "origin": origin, "tensor": tensor, "partial": " ".join(notes)})
    return corners


def _tensor(
    view: TensorView, origin: list[int], shape: list[int], margins: list[int], most: int = MOST_WITH_VALUES
) -> tuple[Data, list[str]]:
    """The part of a view over which its window can be moved: whole tiles, a margin, and the window itself."""
    bounds = list(view.shape)
    low = [min(-margin, a) for a, margin in zip(origin, margins, strict=True)]
    high = [
        max(n + max(-n % m, margin), a + m)
        for n, a, m, margin in zip(bounds, origin, shape, margins, strict=True)
    ]
    whole = [b - a for a, b in zip(low, high, strict=True)]
    part = fitted(whole, most)
    if any(n < min(2 * m, full) for n, m, full in zip(part, shape, whole, strict=True)):
        part = fitted(
            [min(full, max(n, 2 * m)) for n, m, full in zip(part, shape, whole, strict=True)],
            WIDEST**2,
            WIDEST,
        )
    corner = [
        max(a, min(at - max(0, n - m) // 2, b - n))
        for a, b, at, n, m in zip(low, high, origin, part, shape, strict=True)
    ]
    index = [axis + a for axis, a in zip(np.indices(part, sparse=True), corner, strict=True)]
    offsets, valid = view.offset_and_validity(index, check_top=False)
    valid, inside = np.broadcast_to(valid, part), view.offset_and_validity(index)[1]
    tensor = {
        "origin": corner,
        "lengths": part,
        "bounds": bounds,
        "offsets": encode(offsets, tuple(part)),
        "valid": encode(valid, tuple(part)),
        "values": value_texts(np.broadcast_to(view[tuple(index)], part))
        if prod(part) <= MOST_WITH_VALUES
        else None,
        "hasInvalid": not valid.all(),
        "hasStray": bool((valid != inside).any()),
    }
    return tensor, [part_text(corner, part, bounds)] if part != whole else []
