"""The layout pictures as matplotlib figures, for papers. They are drawn from the same data as the views."""

from __future__ import annotations

import io
import re
from math import ceil, prod
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from tileexplore.views.bundle import STATIC
from tileexplore.views.distribution import holders
from tileexplore.views.tables import decode
from tileexplore.views.view import Data
from tileexplore.views.words import part_text

_THEME = (STATIC / "mount.css").read_text(encoding="utf-8")
HUES = np.array([to_rgb(hue) for hue in re.findall(r"--te-c\d: (#\w+)", _THEME)])
EMPTY, PADDING, BEYOND = -1, -2, -3
GREYS = {EMPTY: to_rgb("#e7eaee"), PADDING: to_rgb("#5c6775"), BEYOND: to_rgb("#eedce8")}
MOST_LABELLED = 32  # cells along an axis


class NotebookFigure(Figure):
    """Displays itself without pyplot, which would keep it alive and show it twice."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


def distribution(data: Data) -> Figure:
    thread, register = holders(data)
    lanes = data["ps"][-1]["length"] if data["ps"] else 1
    threads, registers = prod(p["length"] for p in data["ps"]), prod(data["ys"])
    j = data["vector"]
    wide, below = (1, 1) if j is None else (data["ys"][j], prod(data["ys"][j + 1 :]))
    category, total = {
        "warp": (thread // lanes, threads // lanes),
        "lane": (thread % lanes, lanes),
        "register": (register, registers),
        "vector": (register // (below * wide) * below + register % below, registers // wide),
    }[data["color"]]
    if max(data["shape"][-2:]) > data["limit"]:
        data = {**data, "partial": part_text([0] * thread.ndim, list(thread.shape), data["shape"])}
    figure, (axes,) = _figure(data, [_plane(thread).shape])
    labels = _labels("T{}\nr{}", thread >= 0, thread, register)
    _cells(axes, np.where(thread < 0, EMPTY, category), total, labels, data["names"], groups=thread)
    meaning = data["color"]
    if picked := data["selected"]:
        others = _plane(thread != _lowest_twin(data, picked["thread"]))
        axes.imshow(np.dstack([np.ones((*others.shape, 3)), 0.8 * others]), interpolation="none")
        meaning += f" (all but thread {picked['thread']} is faded)"
    _legend(figure, meaning, total)
    return figure


def descriptor(data: Data) -> Figure:
    lengths, origin, lower = data["lengths"], data["origin"], data["lower"]
    valid = decode(data["valid"], lengths) > 0
    bottom = [decode(data["hidden"][str(k)], lengths) for k in data["bottom"]]
    index = np.indices(lengths)
    if data["color"] in data["names"]:
        k = data["names"].index(data["color"])
        category, total, first = index[k], lengths[k], origin[k]
    elif data["color"] == "bank":
        category, total, first = bottom[0] * data["elementBytes"] // 4 % 32, 32, 0
    else:
        total, first = prod(lower["lengths"]), 0
        category = np.ravel_multi_index(bottom, lower["lengths"], mode="clip") if bottom else 0 * valid

    # The lower space, from the row of the least place reached, and at most 256 along each axis.
    placed = valid.copy()
    for part, n in zip(bottom, lower["lengths"], strict=True):
        placed &= (part >= 0) & (part < n)
    at, shape = [part[placed] for part in bottom], lower["lengths"]
    if width := lower["width"]:
        at, shape = [at[0] // width, at[0] % width], [ceil(shape[0] / width), width]
    corner = [int(part.min()) if n > 256 and part.size else 0 for part, n in zip(at, shape, strict=True)]
    shape = [min(n - a, 256) for n, a in zip(shape, corner, strict=True)]
    at = [part - a for part, a in zip(at, corner, strict=True)]
    drawn = np.all([part < n for part, n in zip(at, shape, strict=True)] or [placed[placed]], axis=0)
    place = np.ravel_multi_index([part[drawn] for part in at], shape) if at else np.zeros(drawn.sum(), int)
    places, firsts, counts = np.unique(place, return_index=True, return_counts=True)
    resident, crowd = np.full(prod(shape), -1), np.zeros(prod(shape), int)
    resident[places], crowd[places] = np.flatnonzero(placed)[drawn][firsts], counts
    resident, crowd = resident.reshape(shape), crowd.reshape(shape)

    figure, (left, right) = _figure(data, [_plane(valid).shape, _plane(resident).shape])
    labels = _labels(",".join(["{}"] * len(bottom)), valid, *bottom)
    _cells(left, np.where(valid, category, PADDING), total, labels, data["names"], origin)
    element = [part.ravel()[resident] + a for part, a in zip(index, origin, strict=True)]
    more = np.where(crowd > 1, np.char.add("\n+", (crowd - 1).astype(str)), "")
    labels = _labels(",".join(["{}"] * len(element)) + "{}", resident >= 0, *element, more)
    names = [lower["names"][0], "plus"] if width else lower["names"]
    _cells(right, np.where(resident < 0, EMPTY, category.ravel()[resident]), total, labels, names, corner)
    if width:
        right.yaxis.set_major_formatter(lambda row, _: f"{round(row) * width}")
    for axes, caption in zip((left, right), data["captions"], strict=True):
        axes.set_title(caption, fontsize=9)
    extra = {
        "padding": (~valid).any() and GREYS[PADDING],
        "not reached": (resident < 0).any() and GREYS[EMPTY],
    }
    _legend(
        figure,
        data["color"] + (" (+n: more elements in the same place)" * bool(more.any())),
        total,
        first,
        extra,
    )
    return figure


def curve(data: Data) -> Figure:
    starts, scalars = np.array(data["starts"]), np.array(data["scalars"])
    order = np.full(np.minimum(starts.max(axis=0) + scalars, 256), EMPTY)
    for n, start in enumerate(starts):
        order[tuple(map(slice, start, start + scalars))] = n
    figure, (axes,) = _figure(data, [_plane(order).shape])
    _cells(axes, order, len(starts), _labels("{}", order >= 0, order), data["names"], groups=order)
    _trail(axes, order)
    _legend(figure, "access", len(starts))
    return figure


def accesses(data: Data) -> Figure:
    tensor, shape = data["tensor"], data["shape"]
    corner, lengths = (tensor["origin"], tensor["lengths"]) if tensor else ([0] * len(shape), shape)
    local = np.indices(lengths) + np.subtract(corner, data["origin"]).reshape(-1, *[1] * len(shape))
    inside = np.all([(x >= 0) & (x < n) for x, n in zip(local, shape, strict=True)], axis=0)
    category, total, step = np.where(inside, 0, EMPTY), 1, np.full(lengths, -1)
    if spread := data["distribution"]:
        total = spread["ps"][-1]["length"] if spread["ps"] else 1
        step_of = np.full(prod(spread["ys"]), -1)
        for n, registers in enumerate(data["steps"]):
            step_of[registers] = n
        if data["gathered"]:
            offsets = decode(tensor["offsets"], lengths)
            for position, offset in enumerate(data["gathered"]):
                step[offsets == offset] = step_of[position]
            category = np.where(step >= 0, data["thread"] % total, EMPTY)
        else:
            thread, register = holders(spread, local)
            category = np.where(thread >= 0, thread % total, EMPTY)
            step = np.where(thread == _lowest_twin(spread, data["thread"]), step_of[register], -1)
    invalid = decode(tensor["valid"], lengths) == 0 if tensor else np.zeros(lengths, bool)
    if tensor:
        index = np.indices(lengths).T + corner
        category[((index < 0) | (index >= tensor["bounds"])).any(axis=-1).T & (category == EMPTY)] = BEYOND
    # Draw the slice in which the window starts.
    cut = tuple(slice(a - b, None) for a, b in zip(data["origin"][:-2], corner, strict=False))
    corner = [*data["origin"][:-2], *corner[-2:]]
    category, step = np.where(invalid, PADDING, category)[cut], step[cut]
    figure, (axes,) = _figure(data, [_plane(category).shape])
    _cells(axes, category, total, _labels("{}", step >= 0, step), data["names"], corner)
    _trail(axes, step, corner)
    if tensor and len(shape) > 1 and not data["gathered"]:
        top, left = np.array(data["origin"][-2:]) - 0.5
        axes.add_patch(
            Rectangle((left, top), shape[-1], shape[-2], fill=False, color="#c25400", linewidth=2, zorder=3)
        )
    meaning = f"lane (the line follows thread {data['thread']})" if spread else "window"
    extra = {
        "invalid": invalid.any() and GREYS[PADDING],
        "outside": (category == BEYOND).any() and GREYS[BEYOND],
    }
    _legend(figure, meaning, total, extra=extra)
    return figure


def _lowest_twin(data: Data, thread: int) -> int:
    """The first of the threads that hold the same elements as this one."""
    copies = [f for f in data["factors"] if f["x"] is None and f["thread"]]
    return thread - sum(thread // f["thread"] % f["length"] * f["thread"] for f in copies)


def _plane(array: np.ndarray) -> np.ndarray:
    """The first slice of the last two dimensions."""
    return np.atleast_2d(array[(0,) * (array.ndim - 2)] if array.ndim > 2 else array)


def _figure(data: Data, shapes: list[tuple[int, ...]]) -> tuple[Figure, Any]:
    side = min(0.42, 12 / sum(cols for _, cols in shapes), 9 / max(rows for rows, _ in shapes))
    widths = [cols * side + 0.7 for _, cols in shapes]
    size = (max(6.0, sum(widths)), max(rows for rows, _ in shapes) * side + 1.5)
    figure = NotebookFigure(figsize=size, layout="constrained")
    lines = [data["title"], data["detail"], (data.get("partial") or "").split(" For another")[0]]
    figure.suptitle("\n".join(filter(None, lines)), fontsize=10, parse_math=False)
    return figure, figure.subplots(1, len(shapes), width_ratios=widths, squeeze=False)[0]


def _colors(category: np.ndarray, total: int) -> np.ndarray:
    """As `category` in static/colors.js."""
    run = ceil(total / 8)
    white = (0.5 * (category % run) / run)[..., None]
    colors = HUES[category // run % 8] * (1 - white) + white
    for special, grey in GREYS.items():
        colors[category == special] = grey
    return colors


def _labels(form: str, where: np.ndarray, *parts: np.ndarray) -> dict[tuple[int, int], str]:
    where, planes = _plane(where), [_plane(part) for part in parts]
    cells = np.argwhere(where).tolist() if max(where.shape) <= MOST_LABELLED else []
    return {(r, c): form.format(*(plane[r, c] for plane in planes)) for r, c in cells}


def _cells(
    axes: Any,
    category: np.ndarray,
    total: int,
    labels: dict[tuple[int, int], str],
    names: list[str],
    origin: list[int] | None = None,
    groups: np.ndarray | None = None,
) -> None:
    origin = origin or [0] * len(names)
    category = _plane(category)
    (rows, cols), (top, left) = category.shape, [0, 0, *origin][-2:]
    extent = (left - 0.5, left + cols - 0.5, top + rows - 0.5, top - 0.5)
    axes.imshow(_colors(category, total), extent=extent, interpolation="none")
    groups = np.arange(rows * cols).reshape(rows, cols) if groups is None else _plane(groups)
    if max(rows, cols) <= 64:
        lines = [[(c + 0.5, r - 0.5), (c + 0.5, r + 0.5)] for r, c in np.argwhere(np.diff(groups, axis=1))]
        lines += [[(c - 0.5, r + 0.5), (c + 0.5, r + 0.5)] for r, c in np.argwhere(np.diff(groups, axis=0))]
        axes.add_collection(
            LineCollection(np.reshape(lines, (-1, 2, 2)) + np.array([left, top]), colors="white", lw=0.8)
        )
    for (r, c), text in labels.items():
        axes.text(left + c, top + r, text, ha="center", va="center", fontsize=7 if cols <= 16 else 6)
    held = "".join(f", at {name} = {a}" for name, a in zip(names[:-2], origin, strict=False))
    axes.set(
        xlabel=(names[-1] if names else "") + held, ylabel=names[-2] if len(names) > 1 else "", anchor="N"
    )
    for axis, first, n in ((axes.xaxis, left, cols), (axes.yaxis, top, rows)):
        axis.set_ticks(range(first, first + n, 1 << ((max(rows, cols) - 1) // 16).bit_length()))
    axes.tick_params(length=0, labelsize=8)
    axes.spines[:].set_visible(False)


def _trail(axes: Any, order: np.ndarray, origin: list[int] | None = None) -> None:
    order, (top, left) = _plane(order), [0, 0, *(origin or [])][-2:]
    rows, cols = np.nonzero(order >= 0)
    _, step, size = np.unique(order[rows, cols], return_inverse=True, return_counts=True)
    x, y = np.bincount(step, cols) / size + left, np.floor(np.bincount(step, rows) / size) + top + 0.32
    axes.plot(x, y, color="#1b2129", linewidth=0.8, marker="o", markersize=2)


def _legend(figure: Figure, meaning: str, total: int, first: int = 0, extra: Data | None = None) -> None:
    run = ceil(total / 8)
    spans = [(low, min(total, low + run) - 1) for low in range(0, total, run)]
    entries = {f"{first + a}" + (f"–{first + b}" * (b > a)): HUES[a // run] for a, b in spans}
    entries |= {name: color for name, color in (extra or {}).items() if color}
    handles = [Patch(facecolor=color, edgecolor="#d3d9e0", label=label) for label, color in entries.items()]
    style = {"fontsize": 8, "title_fontsize": 8, "frameon": False, "handlelength": 1, "columnspacing": 1}
    figure.legend(handles=handles, title=meaning, loc="outside lower center", ncols=len(handles), **style)
