"""Keeps only the 16-byte chunks that a thin view touches, so that its gaps cost no memory.

The kernel still computes the real addresses. Each access is translated on its way in.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tileexplore.sim.checked.clocks import Array

CHUNK = 16  # the widest access
_SMALL_SPAN = 2**20


def distinct(array: Array) -> Array:
    """The view without its broadcast repeats."""
    return array[(*(slice(None) if stride else slice(1) for stride in array.strides), ...)]


def is_thin(arrays: Sequence[Array], span: int) -> bool:
    return span > max(_SMALL_SPAN, 2 * CHUNK * sum(distinct(array).size for array in arrays))


class Packing:
    """Offsets count bytes from the real address `origin`."""

    def __init__(self, arrays: Sequence[Array], origin: int) -> None:
        self.origin = origin
        self.chunks = np.unique(np.concatenate([self._offsets(array).ravel() // CHUNK for array in arrays]))
        self.size = len(self.chunks) * CHUNK

    def _offsets(self, array: Array) -> Array:
        indices: Sequence[Array] = np.indices(distinct(array).shape, sparse=True)
        steps = zip(indices, array.strides, strict=True)
        return np.asarray(sum((index * stride for index, stride in steps), array.ctypes.data - self.origin))

    def packed(self, offsets: Array) -> Array:
        return self.chunks.searchsorted(offsets // CHUNK) * CHUNK + offsets % CHUNK

    def real(self, offset: int) -> int:
        return int(self.chunks[offset // CHUNK]) * CHUNK + offset % CHUNK

    def holds(self, offsets: Array) -> Array:
        return self.chunks.take(self.packed(offsets) // CHUNK, mode="clip") == offsets // CHUNK

    def places(self, array: Array) -> Array:
        """Where each distinct element lies, counted in elements."""
        return self.packed(self._offsets(array)) // array.itemsize
