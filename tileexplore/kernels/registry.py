"""What `tileexplore report` and `tileexplore bench` know of each library kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tileexplore.errors import ArgumentError
from tileexplore.kernels.matmul import gemm
from tileexplore.runtime.kernel import Kernel
from tileexplore.runtime.spec import Spec, spec


@dataclass(frozen=True)
class Entry:
    """The kernel's parameters are annotated with named sides, and the last one is its output."""

    kernel: Kernel
    sides: tuple[str, ...]  # the names whose lengths make up a problem's shape
    shape: tuple[int, ...]  # a problem that fills a GPU
    reference: Callable[..., Any]  # the output, from float32 inputs of NumPy or torch
    baseline: Callable[..., Any]  # takes torch, then the kernel's arguments
    baseline_name: str
    flops: Callable[..., int]  # of a problem's shape

    def specs(self, shape: Sequence[int] | None = None, dtype: object = None) -> list[Spec]:
        """Arguments for `compile`. The dtype is by default that of the annotations."""
        shape = self.shape if shape is None else tuple(shape)
        if len(shape) != len(self.sides):
            raise ArgumentError(
                f"a shape of {self.kernel.source.name} is {' '.join(self.sides)}, got {shape}"
            )
        lengths = dict(zip(self.sides, shape, strict=True))
        return [
            spec([lengths.get(side, side) for side in example.shape], dtype or example.dtype)
            for example in self.kernel.example_arguments()
        ]

    def example(self, shape: Sequence[int], dtype: object = None, seed: int = 0) -> list[Any]:
        """NumPy arguments: random inputs, and an output full of NaN."""
        *inputs, output = self.specs(shape, dtype)
        random = np.random.default_rng(seed)
        arrays = [random.standard_normal(wanted.sides, np.float32).astype(wanted.dtype) for wanted in inputs]
        return [*arrays, np.full(output.sides, np.nan, output.dtype)]


LIBRARY = {
    "gemm": Entry(
        gemm,
        sides=("M", "N", "K"),
        shape=(4096, 4096, 4096),
        reference=lambda a, b: a @ b,
        baseline=lambda torch, a, b, c: torch.matmul(a, b, out=c),
        baseline_name="cuBLAS",
        flops=lambda m, n, k: 2 * m * n * k,
    ),
}


def find_entry(name: str) -> Entry:
    if name not in LIBRARY:
        raise ArgumentError(f"expected a library kernel ({', '.join(LIBRARY)}), got {name!r}")
    return LIBRARY[name]
