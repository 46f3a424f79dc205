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
from tileexplore.views.sheets import Sheet
from tileexplore.views.tables import decode
from tileexplore.views.view import Data
from tileexplore.views.words import part_text

_THEME = (STATIC / "mount.css").read_text(encoding="utf-8")
HUES = np.array([to_rgb(hue) for hue in re.findall(r"--te-c\d: (#\w+)", _THEME)])
EMPTY, PADDING, BEYOND = -1, -2, -3
GREYS = {EMPTY: to_rgb("#e7eaee"), PADDING: to_rgb("#5c6775"), BEYOND: to_rgb("#d4a8c5")}
INK = "#1b2129"
MOST_LABELLED = 32  # cells along an axis


class NotebookFigure(Figure):
    """Displays itself without pyplot, which would keep it alive and show it twice."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


def distribution(data: Data) -> Figure:
    sheet = Sheet(data["shape"], limit=data["limit"])
    thread, register = holders(data, sheet.index)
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
    if any(sheet.part[k] < data["shape"][k] for k in sheet.axes):
        data = {**data, "partial": part_text(sheet.corner, sheet.part, data["shape"])}
    figure, (axes,) = _figure(data, [sheet])
    meaning, named = data["color"], thread
    if picked := data["selected"]:
        is_mine = thread == _lowest_twin(data, picked["thread"])
        named = np.where(is_mine, picked["thread"], thread)
        meaning += f" (all but thread {picked['thread']} is faded)"
    labels = _labels(sheet, "T{}\nr{}", thread >= 0, named, register)
    if picked and (held := data.get("held")):
        labels |= _labels(sheet, "r{}\n{}", is_mine, register, np.array(held["values"])[register])
    _cells(axes, sheet, np.where(thread < 0, EMPTY, category), total, labels, data["names"], groups=thread)
    if picked:
        veil = np.dstack([np.ones((*sheet.shape, 3)), 0.8 * ~is_mine])
        axes.imshow(veil, extent=axes.images[0].get_extent(), interpolation="none")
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
    placed = np.array(valid)
    for part, n in zip(bottom, lower["lengths"], strict=True):
        placed &= (part >= 0) & (part < n)
    at, shape, width = bottom, lower["lengths"], lower["width"]
    if width:
        at, shape = [at[0] // width, at[0] % width], [ceil(shape[0] / width), width]

    # Each side shows the slice that holds the picked element, or else the first one that has a place.
    picked = data["selected"] and tuple(np.subtract(data["selected"]["element"], origin).astype(int))
    is_picked = picked is not None and all(0 <= i < n for i, n in zip(picked, lengths, strict=True))
    anchor = picked if is_picked and placed[picked] else np.unravel_index(placed.argmax(), lengths)
    upper = Sheet(lengths, picked if is_picked else None)
    memory = Sheet(shape, [part[anchor] for part in at], folds=not width)
    resident, crowd = _residents(memory, at, placed)

    sheets = [memory] if data.get("memoryOnly") else [upper, memory]
    figure, sides = _figure(data, sheets)
    values = data["values"] and np.reshape(data["values"], lengths)
    more = np.where(crowd > 1, np.char.add("\n+", (crowd - 1).astype(str)), "")
    shown = [values] if data["values"] else [part + a for part, a in zip(index, origin, strict=True)]
    labels = _labels(
        memory, _commas(shown) + "{}", resident >= 0, *(np.ravel(p)[resident] for p in shown), more
    )
    names = [lower["names"][0], "plus"] if width else lower["names"]
    colored = np.where(resident < 0, EMPTY, np.ravel(category)[resident])
    _cells(sides[-1], memory, colored, total, labels, names, row_scale=width or 1)
    if upper in sheets:
        shown = [values] if data["values"] else bottom
        labels = _labels(upper, _commas(shown), upper.of(valid) | bool(data["values"]), *map(upper.of, shown))
        _cells(
            sides[0],
            upper,
            upper.of(np.where(valid, category, PADDING)),
            total,
            labels,
            data["names"],
            origin,
        )
    meaning = data["color"] + " (+n: more elements in the same place)" * bool((crowd > 1).any())
    if is_picked:
        meaning += f"; element {tuple(data['selected']['element'])} is boxed"
        _box(sides[0], upper.cell(picked) if upper in sheets else None, INK)
        _box(sides[-1], memory.cell([part[picked] for part in at]) if placed[picked] else None, INK)
    for axes, caption in zip(sides, data["captions"][-len(sides) :], strict=True):
        axes.set_title(caption, fontsize=9)
    extra = {
        "padding": (~valid).any() and GREYS[PADDING],
        "not reached": (resident[memory.exists] < 0).any() and GREYS[EMPTY],
    }
    _legend(figure, meaning, total, first, extra)
    return figure


def _residents(memory: Sheet, at: list[np.ndarray], placed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each place that is drawn, the number of its first element or -1, and how many it has."""
    local = [part - a for part, a in zip(at, memory.corner, strict=True)]
    for part, n in zip(local, memory.part, strict=True):
        placed = placed & (part >= 0) & (part < n)
    numbers = np.flatnonzero(placed)
    place = (
        np.ravel_multi_index([np.ravel(part)[numbers] for part in local], memory.part) if at else 0 * numbers
    )
    places, firsts, counts = np.unique(place, return_index=True, return_counts=True)
    resident, crowd = np.full(memory.shape, -1), np.zeros(memory.shape, int)
    resident.flat[places], crowd.flat[places] = numbers[firsts], counts
    return resident, crowd


def curve(data: Data) -> Figure:
    starts, scalars = np.array(data["starts"]), np.array(data["scalars"])
    sheet = Sheet((starts.max(axis=0) + scalars).tolist())
    order = np.full(sheet.part, EMPTY)
    for n, start in enumerate(starts):
        order[tuple(map(slice, start, start + scalars))] = n
    order = np.where(sheet.exists, sheet.of(order), EMPTY)
    figure, (axes,) = _figure(data, [sheet])
    _cells(
        axes, sheet, order, len(starts), _labels(sheet, "{}", order >= 0, order), data["names"], groups=order
    )
    _trail(axes, order)
    _legend(figure, "access", len(starts))
    return figure


def accesses(data: Data) -> Figure:
    tensor, shape, origin = data["tensor"], data["shape"], np.array(data["origin"])
    corner, lengths = np.zeros_like(origin), shape
    if tensor:  # less the margin that the window can be dragged into
        corner = np.maximum(tensor["origin"], np.minimum(origin, 0))
        end = np.maximum(tensor["bounds"], origin + shape)
        lengths = (np.minimum(end, np.add(tensor["origin"], tensor["lengths"])) - corner).tolist()
    sheet = Sheet(lengths, origin - corner, limit=512, folds=len(shape) == 1)
    index = sheet.index + corner[:, None, None]
    local = index - origin[:, None, None]

    def read(table: Any) -> np.ndarray:
        return np.reshape(table, tensor["lengths"])[tuple(index - np.reshape(tensor["origin"], (-1, 1, 1)))]

    inside = ((local >= 0) & (local < np.reshape(shape, (-1, 1, 1)))).all(axis=0)
    category, total, step = np.where(inside, 0, EMPTY), 1, np.full(sheet.shape, -1)
    if spread := data["distribution"]:
        total = spread["ps"][-1]["length"] if spread["ps"] else 1
        step_of = np.full(prod(spread["ys"]), -1)
        for n, registers in enumerate(data["steps"]):
            step_of[registers] = n
        if data["gathered"]:
            offsets = read(decode(tensor["offsets"], tensor["lengths"]))
            for position, offset in enumerate(data["gathered"]):
                step[offsets == offset] = step_of[position]
            category = np.where(step >= 0, data["thread"] % total, EMPTY)
        else:
            thread, register = holders(spread, local)
            category = np.where(thread >= 0, thread % total, EMPTY)
            step = np.where(thread == _lowest_twin(spread, data["thread"]), step_of[register], -1)
    step[~sheet.exists] = -1
    labels = _labels(sheet, "{}", step >= 0, step)
    if tensor:
        category[((index < 0) | (index >= np.reshape(tensor["bounds"], (-1, 1, 1)))).any(axis=0)] = BEYOND
        category[read(decode(tensor["valid"], tensor["lengths"])) == 0] = PADDING
    if tensor and tensor["values"]:
        values = read(tensor["values"])
        labels = _labels(sheet, "{}", sheet.exists, values) | _labels(
            sheet, "{}\n#{}", step >= 0, values, step
        )
    figure, (axes,) = _figure(data, [sheet])
    _cells(axes, sheet, category, total, labels, data["names"], corner.tolist())
    _trail(axes, step)
    if tensor and not sheet.wrap and not data["gathered"] and inside.any():
        cells = np.argwhere(inside)
        _box(axes, tuple(cells[0]), "#c25400", *(cells[-1] - cells[0] + 1))
    meaning = f"lane (the line follows thread {data['thread']})" if spread else "window"
    extra = {
        "invalid": (category == PADDING).any() and GREYS[PADDING],
        "outside, yet it reads memory": (category == BEYOND).any() and GREYS[BEYOND],
    }
    _legend(figure, meaning, total, extra=extra)
    return figure


def _lowest_twin(data: Data, thread: int) -> int:
    """The first of the threads that hold the same elements as this one."""
    copies = [f for f in data["factors"] if f["x"] is None and f["thread"]]
    return thread - sum(thread // f["thread"] % f["length"] * f["thread"] for f in copies)


def _figure(data: Data, sheets: list[Sheet]) -> tuple[Figure, Any]:
    shapes = [sheet.shape for sheet in sheets]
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


def _commas(parts: list[Any]) -> str:
    return ",".join(["{}"] * len(parts))


def _labels(sheet: Sheet, form: str, where: np.ndarray, *parts: np.ndarray) -> dict[tuple[int, int], str]:
    cells = np.argwhere(where & sheet.exists).tolist() if max(sheet.shape) <= MOST_LABELLED else []
    return {(r, c): form.format(*(part[r, c] for part in parts)) for r, c in cells}


def _cells(
    axes: Any,
    sheet: Sheet,
    category: np.ndarray,
    total: int,
    labels: dict[tuple[int, int], str],
    names: list[str],
    origin: list[int] | None = None,
    groups: np.ndarray | None = None,
    row_scale: int = 1,
) -> None:
    """The axes' coordinates count cells. Their ticks give the indices, which start from `origin`."""
    rows, cols = sheet.shape
    colors = _colors(category, total)
    colors[~sheet.exists] = 1
    axes.imshow(colors, interpolation="none")
    groups = np.arange(rows * cols).reshape(rows, cols) if groups is None else groups
    if max(rows, cols) <= 64:
        lines = [[(c + 0.5, r - 0.5), (c + 0.5, r + 0.5)] for r, c in np.argwhere(np.diff(groups, axis=1))]
        lines += [[(c - 0.5, r + 0.5), (c + 0.5, r + 0.5)] for r, c in np.argwhere(np.diff(groups, axis=0))]
        axes.add_collection(LineCollection(np.reshape(lines, (-1, 2, 2)).tolist(), colors="white", lw=0.8))
    for (r, c), text in labels.items():
        ink = "white" if category[r, c] == PADDING else INK
        axes.text(c, r, text, ha="center", va="center", fontsize=7 if cols <= 16 else 6, color=ink)
    first = [a + b for a, b in zip(sheet.corner, origin or [0] * len(names), strict=True)]
    rulers = [("", 0), ("", 0), *((names[k], first[k]) for k in sheet.axes)][-2:]
    if sheet.wrap:
        rulers, row_scale = [rulers[1], ("plus", 0)], sheet.wrap
    else:
        rulers[0] = rulers[0][0], rulers[0][1] * row_scale
    held = "".join(f", at {name} = {first[k]}" for k, name in enumerate(names) if k not in sheet.axes)
    axes.set(ylabel=rulers[0][0], xlabel=rulers[1][0] + held, anchor="N")
    every = 1 << ((max(rows, cols) - 1) // 16).bit_length()
    for axis, n, (_, start), scale in zip(
        (axes.yaxis, axes.xaxis), sheet.shape, rulers, (row_scale, 1), strict=True
    ):
        axis.set_ticks(range(0, n, every), [str(start + k * scale) for k in range(0, n, every)])
    axes.tick_params(length=0, labelsize=8)
    axes.spines[:].set_visible(False)


def _box(axes: Any, cell: tuple[int, ...] | None, color: str, down: int = 1, across: int = 1) -> None:
    if cell:
        corner = cell[1] - 0.5, cell[0] - 0.5
        axes.add_patch(
            Rectangle(corner, across, down, fill=False, color=color, linewidth=2, zorder=3, clip_on=False)
        )


def _trail(axes: Any, order: np.ndarray) -> None:
    rows, cols = np.nonzero(order >= 0)
    _, step, size = np.unique(order[rows, cols], return_inverse=True, return_counts=True)
    x, y = np.bincount(step, cols) / size, np.floor(np.bincount(step, rows) / size) + 0.4
    axes.plot(x, y, color=INK, linewidth=0.8, marker="o", markersize=2)


def _legend(figure: Figure, meaning: str, total: int, first: int = 0, extra: Data | None = None) -> None:
    run = ceil(total / 8)
    spans = [(low, min(total, low + run) - 1) for low in range(0, total, run)]
    entries = {f"{first + a}" + (f"–{first + b}" * (b > a)): HUES[a // run] for a, b in spans}
    entries |= {name: color for name, color in (extra or {}).items() if color}
    handles = [Patch(facecolor=color, edgecolor="#d3d9e0", label=label) for label, color in entries.items()]
    style = {"fontsize": 8, "title_fontsize": 8, "frameon": False, "handlelength": 1, "columnspacing": 1}
    figure.legend(handles=handles, title=meaning, loc="outside lower center", ncols=len(handles), **style)
