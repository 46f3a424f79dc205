"""The data behind the picture of a distribution, which static/distribution.js draws.

It holds the factors and not their product, so it is small whatever the tile's size.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from tileexplore.errors import ArgumentError
from tileexplore.linear.digits import LANE, REG, WARP, Layout
from tileexplore.views import formulas
from tileexplore.views.checks import checked_choice, checked_integer, checked_shape
from tileexplore.views.sheets import Sheet
from tileexplore.views.view import Data
from tileexplore.views.words import counted, dimension_names, shape_text

LONGEST = 256  # extent of the part drawn at once
COLORS = ["warp", "lane", "register", "vector"]
P_TONES = ["orange", "blue", "purple"]  # lane first


@dataclass(eq=False)
class Factor:
    """One digit. It adds `stride` to tile dimension `x`, or replicates if that is None."""

    x: int | None
    length: int
    stride: int


def distribution_data(
    source: Any,
    *,
    title: str = "Distribution",
    color: str | None = None,
    thread: int | None = None,
    shape: tuple[int, ...] | None = None,
) -> Data:
    """For a register `Layout`, an encoding or a distribution. `thread` starts out picked.

    A `Layout` does not record the tile's `shape`: give it if dimensions of length 1 come last.
    """
    factors, ps, ys, spans = _of_layout(source) if isinstance(source, Layout) else _of_encoding(source)
    lengths = checked_shape(source, shape, spans) or [1]
    owned = [factor for p in ps.values() for factor in p]
    threads, registers = prod(f.length for f in owned), prod(f.length for f in ys)
    lanes = prod(f.length for f in [*ps.values()][-1]) if ps else 1
    runs = [f for f in ys if f.x is not None and f.stride == 1 and f.length > 1]
    vector = max(runs, key=lambda f: f.x or 0, default=None)
    distinct = prod(f.length for f in factors if f.x is not None)
    default = "warp" if threads > lanes and max(lengths) > 64 else "lane"
    colors = COLORS if threads > lanes else COLORS[1:]
    spread = f" ({threads // lanes} warps of {lanes})" if threads > lanes else ""
    return {
        "title": title,
        "detail": f"{shape_text(lengths)} over {counted(threads, 'thread')}{spread}, "
        f"{counted(registers, 'element')} each",
        "shape": lengths,
        "names": dimension_names(len(lengths)),
        "limit": LONGEST,
        "factors": [{**vars(f), "thread": _weight(f, owned), "register": _weight(f, ys)} for f in factors],
        "ps": [{"name": name, "length": prod(f.length for f in p)} for name, p in ps.items()],
        "ys": [f.length for f in ys],
        "vector": ys.index(vector) if vector else None,
        "vectorNote": f"a vector is {vector.length} neighbours along x{vector.x}"
        if vector
        else "no thread holds neighbours, so each vector is one element",
        "holes": distinct < prod(lengths),
        "color": default if color is None else checked_choice("color", color, colors),
        "selected": None if thread is None else {"thread": checked_integer("thread", thread, 0, threads - 1)},
        "graph": _graph(factors, ps, ys, lengths),
        "formulas": [_formula(x, factors, ps, ys) for x in range(len(lengths))],
    }


def holders(data: Data, index: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The lowest thread and register that hold each element, or -1. By default, for the part first drawn."""
    if index is None:
        index = np.indices(Sheet(data["shape"], limit=LONGEST, folds=False).part)
    rest = index.copy()
    thread, register = np.zeros((2, *index.shape[1:]), np.int64)
    for f in sorted((f for f in data["factors"] if f["x"] is not None), key=lambda f: -f["stride"]):
        digit = np.clip(rest[f["x"]] // f["stride"], 0, f["length"] - 1)
        rest[f["x"]] -= digit * f["stride"]
        thread += digit * f["thread"]
        register += digit * f["register"]
    missed = rest.any(axis=0)
    return np.where(missed, -1, thread), np.where(missed, -1, register)


# Every factor; those of each P and of the Ys, slowest first; and the tile's lengths.
Parts = tuple[list[Factor], dict[str, list[Factor]], list[Factor], list[int]]


def _of_encoding(source: Any) -> Parts:
    encoding = getattr(source, "encoding", source)
    groups = [[Factor(None, n, 0) for n in encoding.rs_lengths]]
    for x, hs in enumerate(encoding.hs_lengthss):
        groups.append([Factor(x, n, prod(hs[k + 1 :])) for k, n in enumerate(hs)])

    def named(majors: Any, minors: Any) -> list[Factor]:
        return [groups[major][minor] for major, minor in zip(majors, minors, strict=True)]

    ps = list(map(named, encoding.ps_to_rhss_major, encoding.ps_to_rhss_minor))
    names = [WARP, LANE][2 - len(ps) :] if len(ps) <= 2 else [f"p{k}" for k in range(len(ps))]
    return (
        [factor for group in groups for factor in group],
        dict(zip(names, ps, strict=True)),
        named(encoding.ys_to_rhs_major, encoding.ys_to_rhs_minor),
        [prod(hs) for hs in encoding.hs_lengthss],
    )


def is_register_layout(layout: Layout) -> bool:
    """Whether it maps threads and registers to a tile, with no element reached by two different sums."""
    if any(d.source not in (WARP, LANE, REG) or isinstance(d.target, str) for d in layout.digits):
        return False
    reach: dict[Any, int] = {}
    for digit in sorted((d for d in layout.digits if d.target is not None), key=lambda d: d.stride):
        if digit.stride <= reach.get(digit.target, 0):
            return False
        reach[digit.target] = reach.get(digit.target, 0) + digit.stride * (digit.extent - 1)
    return True


def _of_layout(layout: Layout) -> Parts:
    if not is_register_layout(layout):
        raise ArgumentError(f"expected a layout from (warp, lane, reg) onto a tile, but got {layout}")
    of = {
        source: [
            Factor(d.target if isinstance(d.target, int) else None, d.extent, d.stride)
            for d in layout.of(source)[::-1]
        ]
        for source in (WARP, LANE, REG)
    }
    factors = sorted(
        (f for fs in of.values() for f in fs), key=lambda f: (-1 if f.x is None else f.x, -f.stride)
    )
    rank = 1 + max((f.x for f in factors if f.x is not None), default=-1)
    ps = {name: of[name] for name in (WARP, LANE) if of[name] or name == LANE}
    return factors, ps, of[REG], [layout.span(x) for x in range(rank)]


def _weight(factor: Factor, slowest_first: list[Factor]) -> int:
    """What one step of a factor adds to the number that these factors make up, or 0."""
    if factor not in slowest_first:
        return 0
    return prod(f.length for f in slowest_first[slowest_first.index(factor) + 1 :])


def _graph(factors: list[Factor], ps: dict[str, list[Factor]], ys: list[Factor], lengths: list[int]) -> Data:
    def node(key: str, column: int, label: str, length: int, tone: str = "muted", **more: Any) -> Data:
        size = {"detail": f"×{length}", "chars": len(str(length - 1))}
        return {"id": key, "column": column, "label": label, "tone": tone, **size, **more}

    nodes, edges = [], []
    tones: dict[Factor, str] = {}
    owners = [(f"p{k}", name, p, P_TONES[min(len(ps) - 1 - k, 2)]) for k, (name, p) in enumerate(ps.items())]
    owners += [(f"y{j}", f"y{j}", [factor], "green") for j, factor in enumerate(ys)]
    for key, label, owned, tone in owners:
        nodes.append(node(key, 0, label, prod(f.length for f in owned), tone))
        edges += [[key, f"f{factors.index(f)}", tone] for f in owned]
        tones |= dict.fromkeys(owned, tone)
    for k, f in enumerate(factors):
        minor = sum(other.x == f.x for other in factors[:k])
        label = f"R[{minor}]" if f.x is None else f"H{f.x}[{minor}]"
        meaning = "replicates" if f.x is None else f"each step adds {f.stride} to x{f.x}"
        gap = 10 if k and not minor else 0
        nodes.append(
            node(f"f{k}", 1, label, f.length, tones.get(f, "muted"), gap=gap, help=f"{label}: {meaning}")
        )
        edges += [] if f.x is None else [[f"f{k}", f"x{f.x}", "muted"]]
    nodes += [node(f"x{x}", 2, f"x{x}", length) for x, length in enumerate(lengths)]
    return {"headings": ["P and Y", "R and H", "X"], "nodes": nodes, "edges": edges}


def _formula(x: int, factors: list[Factor], ps: dict[str, list[Factor]], ys: list[Factor]) -> formulas.Node:
    owners = {**ps, **{f"y{j}": [factor] for j, factor in enumerate(ys)}}
    terms = []
    for f in (f for f in factors if f.x == x and f.length > 1):
        owner = next(name for name, owned in owners.items() if f in owned)
        term, weight = formulas.name(owner), _weight(f, owners[owner])
        if weight > 1:
            term = formulas.floor_divided(term, formulas.number(weight))
        if weight * f.length < prod(other.length for other in owners[owner]):
            term = formulas.fenced(formulas.joined("mod", [term, formulas.number(f.length)]))
        terms.append(formulas.joined("⋅", [formulas.number(f.stride), term]) if f.stride > 1 else term)
    return formulas.equation(f"x{x}", formulas.joined("+", terms or [formulas.number(0)]))
