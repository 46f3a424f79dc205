"""Which rank holds each part of a tensor, and which ranks write and read each part of a symmetric one.

Both are maps: a tensor cut into `counts` cells of `steps` elements along each axis, in row-major order.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from math import prod

import numpy as np

from tileexplore.analysis.mesh.trace import Trace
from tileexplore.distributed.sharding import coordinates
from tileexplore.lang.meshes import MeshAxes, Sharding
from tileexplore.runtime.arguments.meshes import count_ranks, whole_shape
from tileexplore.views.view import Data
from tileexplore.views.words import counted, shape_text

_MOST_ROWS, _MOST_COLUMNS, _MOST_IN_A_VECTOR = 64, 32, 64


def tensor_data(
    name: str, shape: Sequence[int], dtype: object, axes: MeshAxes, sharding: Sharding | None, symmetric: bool
) -> Data:
    """`shape` is one rank's."""
    data: Data = {"name": name, "type": f"{shape_text(shape)} {dtype}", "maps": []}
    if sharding is None:
        return data | {"place": "symmetric" if symmetric else "each rank's own", "parts": None}
    counts = [1 if cut is None else axes[cut][1] for cut in sharding]
    holders: list[list[int]] = [[] for _ in range(prod(counts))]
    for rank in range(count_ranks(axes)):
        place, part = coordinates(rank, axes), 0
        for cut, count in zip(sharding, counts, strict=True):
            part = part * count + (0 if cut is None else place[cut])
        holders[part].append(rank)
    words = [f"axis {axis} cut along {axes[cut][0]}" for axis, cut in enumerate(sharding) if cut is not None]
    if len(holders[0]) > 1 or not words:
        words.append(f"{counted(len(holders[0]), 'replica')}")
    whole = list(whole_shape(shape, axes, sharding))
    parts = {"shape": whole, "counts": counts, "steps": list(shape), "holders": holders}
    return data | {"place": ", ".join(["symmetric"] * symmetric + words), "parts": parts}


def access_maps(trace: Trace, tensor: int) -> list[Data]:
    maps = []
    for verb, is_read in (("written", False), ("read", True)):
        sites = [s for s in trace.sites if s.tensor == tensor and s.is_read == is_read]
        boxes = [trace.boxes(site) for site in sites if trace.windows.get(site.number)]
        if boxes:
            maps.append({"verb": verb, **_access_map(np.vstack(boxes), trace.shapes[tensor], trace.ranks)})
    return maps


def _access_map(boxes: np.ndarray, shape: Sequence[int], ranks: int) -> Data:
    """For each rank's copy, `runs` of (group, how many cells). A group is the ranks that touch a cell."""
    starts, stops = np.hsplit(boxes[:, 2:], 2)
    edges = np.vstack([starts, np.where(stops == shape, 0, stops)])
    exact = [int(step) or extent for step, extent in zip(np.gcd.reduce(edges), shape, strict=True)]
    steps = np.array(exact)
    while (counts := -(-np.array(shape) // steps))[-1] > (_MOST_COLUMNS if shape[1:] else _MOST_IN_A_VECTOR):
        steps[-1] *= 2
    while prod((counts := -(-np.array(shape) // steps))[:-1]) > _MOST_ROWS:
        steps[max(axis for axis in range(len(shape) - 1) if counts[axis] > 1)] *= 2
    cells = np.hstack([boxes[:, :2], starts // steps, -(-stops // steps)])
    touched = np.zeros((ranks, ranks, *counts), bool)
    is_single = (cells[:, 2 + len(shape) :] - cells[:, 2 : 2 + len(shape)] == 1).all(axis=1)
    touched[tuple(cells[is_single, : 2 + len(shape)].T)] = True
    for holder, asker, *corners in set(map(tuple, cells[~is_single].tolist())):
        touched[holder, asker, *map(slice, corners[: len(shape)], corners[len(shape) :])] = True
    groups: dict[bytes, int] = {}
    runs = []
    for copy in touched.reshape(ranks, ranks, -1):
        numbers = (groups.setdefault(askers.tobytes(), len(groups)) for askers in copy.T.copy())
        runs.append([n for group, run in groupby(numbers) for n in (group, len(list(run)))])
    return {
        "shape": list(shape),
        "counts": counts.tolist(),
        "steps": steps.tolist(),
        "coarse": steps.tolist() != exact,
        "groups": [np.flatnonzero(np.frombuffer(askers, bool)).tolist() for askers in groups],
        "runs": runs,
    }
