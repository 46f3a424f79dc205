"""A random kernel, with its tensors and its schedule."""

from dataclasses import dataclass, field

import numpy as np

from support.fuzz import numpy_language


@dataclass
class Program:
    source: str
    tensors: list  # for each: shape, dtype, whether transposed, step, padding, offset
    options: dict
    seed: int
    aliases: dict = field(default_factory=dict)  # for an argument's position, the earlier one that it is
    resident_blocks: int | None = None  # so that a persistent block of a small grid takes several tiles

    def arguments(self):
        """Fresh and equal each time, with the strides and alignment that were drawn."""
        numbers, arrays = np.random.default_rng(self.seed), []
        for shape, dtype, transposed, step, padding, offset in self.tensors:
            rows, columns = shape[::-1] if transposed else shape
            width = columns * abs(step) + padding
            raw = np.empty((rows * width + offset) * np.dtype(dtype).itemsize + 64, np.uint8)
            flat = raw[-raw.ctypes.data % 64 :][: raw.size - 64].view(dtype)
            flat[:] = np.arange(-3, 4).astype(dtype)[numbers.integers(0, 7, flat.size)]
            array = flat[offset:].reshape(rows, width)[:, : columns * abs(step)][:, ::step]
            arrays.append(array.T if transposed else array)
        return [*(arrays[self.aliases.get(k, k)] for k in range(len(arrays))), self.seed % 5]

    def expected(self):
        """Every tensor, after NumPy has run the kernel."""
        scope, arguments = {"te": numpy_language}, self.arguments()
        exec(self.source, scope)
        scope["kernel"](*arguments)
        return arguments[:-1]

    def __str__(self):
        settings = (self.options, f"{self.aliases=}, {self.resident_blocks=}, n={self.seed % 5}")
        return "\n".join(map(str, (self.source, *settings, *self.tensors)))
