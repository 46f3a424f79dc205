"""The library's kernels by name, each with a problem that fills a GPU and torch's way to solve it."""

from __future__ import annotations

from typing import Any

from tileexplore import kernels
from tileexplore.errors import ArgumentError
from tileexplore.kernels.entry import Entry

__all__ = ["LIBRARY", "Entry", "find_entry"]

_ROWS = (("M", "N"), (32768, 4096))


def _rmsnorm(torch: Any, x: Any, w: Any) -> Any:
    return torch.nn.functional.rms_norm(x, w.shape, w, 1e-6)


def _cast_fp8(torch: Any, x: Any) -> Any:
    scales = x.abs().amax(1).float().clamp(min=1e-30) / 448
    return (x / scales[:, None]).clamp(-448, 448), scales


_ENTRIES = [
    Entry(kernels.add, *_ROWS, lambda torch, x, y: x + y),
    Entry(kernels.transpose, *_ROWS, lambda torch, x: x.T.contiguous()),
    Entry(kernels.softmax, *_ROWS, lambda torch, x: torch.softmax(x, 1)),
    Entry(kernels.rmsnorm, *_ROWS, _rmsnorm),
    Entry(kernels.layernorm, *_ROWS, lambda torch, x, w, b: torch.nn.functional.layer_norm(x, w.shape, w, b)),
    Entry(kernels.cast_fp8, *_ROWS, _cast_fp8, outputs=2),
    Entry(kernels.add_rmsnorm, *_ROWS, lambda torch, x, r, w: (s := x + r, _rmsnorm(torch, s, w)), outputs=2),
    Entry(
        kernels.gemm,
        ("M", "N", "K"),
        (4096, 4096, 4096),
        lambda torch, a, b: a @ b,
        "cuBLAS",
        flops=lambda m, n, k: 2 * m * n * k,
    ),
]
LIBRARY = {entry.kernel.source.name: entry for entry in _ENTRIES}


def find_entry(name: str) -> Entry:
    if name not in LIBRARY:
        raise ArgumentError(f"expected a library kernel ({', '.join(LIBRARY)}), got {name!r}")
    return LIBRARY[name]
