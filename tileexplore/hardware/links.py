"""The links between GPUs, by their makers' published figures. None of these was measured here.

A bandwidth is a peak, for one GPU in one direction: half of the 900 GB/s that NVIDIA gives for NVLink 4 and
of the 128 GB/s for PCIe 5 x16, and the 400 Gb/s of an NDR InfiniBand port. Data sheets give no latency, so
those are what NCCL's tuning table (src/graph/tuning.cc) allows for a hop of its low-latency ring.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import NamedTuple

from tileexplore.errors import ArgumentError


class Link(NamedTuple):
    name: str
    bandwidth: float  # bytes a second
    latency: float  # seconds, one way
    is_published: bool = True


@dataclass(frozen=True)
class Links:
    """Each GPU has a port on its node's switch and one on the network's. No switch is a bottleneck."""

    inside: Link
    between: Link
    node_size: int = 8
    is_one_bus: bool = False  # the network card is reached over the link inside the node, as with PCIe

    def joining(self, rank: int, other: int) -> Link:
        return self.inside if rank // self.node_size == other // self.node_size else self.between


_INFINIBAND = Link("InfiniBand NDR", 50e9, 2.7e-6)
PRESETS = {
    "nvlink": Links(Link("NVLink 4 with NVSwitch", 450e9, 0.6e-6), _INFINIBAND),
    "pcie": Links(Link("PCIe 5 x16", 64e9, 1.0e-6), _INFINIBAND, is_one_bus=True),
}
_FIGURES = {  # the link, its field, and the range that catches a wrong unit
    "bandwidth": ("inside", "bandwidth", 1e6, 1e18, "bytes a second"),
    "latency": ("inside", "latency", 0, 0.01, "seconds"),
    "network_bandwidth": ("between", "bandwidth", 1e6, 1e18, "bytes a second"),
    "network_latency": ("between", "latency", 0, 0.01, "seconds"),
}


def find_links(given: object) -> Links:
    """Of a preset's name, or of a dict of the figures that differ from NVLink's."""
    if isinstance(given, str) and given in PRESETS:
        return PRESETS[given]
    if not isinstance(given, Mapping) or not set(given) <= {*_FIGURES, "node_size"}:
        raise ArgumentError(
            f"links must be {' or '.join(map(repr, PRESETS))}, or a dict with any of "
            f"{', '.join(_FIGURES)} and node_size, got {given!r:.80}"
        )
    links = PRESETS["nvlink"]
    for name, value in given.items():
        if name == "node_size":
            if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
                raise ArgumentError(f"node_size must be a whole number from 1 up, got {value!r:.40}")
            links = replace(links, node_size=int(value))
            continue
        which, field, low, high, unit = _FIGURES[name]
        if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
            raise ArgumentError(f"{name} is in {unit}, from {low:g} to {high:g}, got {value!r:.40}")
        link = getattr(links, which)._replace(
            name="your figures", is_published=False, **{field: float(value)}
        )
        links = replace(links, **{which: link})
    return links
