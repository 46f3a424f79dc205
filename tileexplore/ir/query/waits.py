"""Who is to blame in a deadlock. The simulator and the mesh model share it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping


def root_causes(waits: Mapping[int, Iterable[int]]) -> set[int]:
    """Of ranks that wait for others, those that would be stuck even if all the rest went on.

    Each lies in a ring with no way out, or waits for nobody that is itself waiting.
    """
    reach = {
        rank: sum(1 << other for other in set(awaited) & waits.keys()) for rank, awaited in waits.items()
    }
    for middle in reach:
        for rank in reach:
            reach[rank] |= reach[middle] if reach[rank] >> middle & 1 else 0
    return {r for r in reach if all(reach[other] >> r & 1 for other in reach if reach[r] >> other & 1)}
