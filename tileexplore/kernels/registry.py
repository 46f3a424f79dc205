"""The library's kernels by name, each with a problem that fills a GPU and torch's way to solve it."""

from __future__ import annotations

from math import prod
from typing import Any

from tileexplore import kernels
from tileexplore.errors import ArgumentError
from tileexplore.kernels import references
from tileexplore.kernels.entry import Entry as Entry

_ROWS = (("M", "N"), (32768, 4096))
_HEADS = (("B", "H", "M", "D"), (4, 16, 4096, 128))
_PAGE, _MOST_PARTS = 16, 32


def _rmsnorm(torch: Any, x: Any, w: Any) -> Any:
    return torch.nn.functional.rms_norm(x, w.shape, w, 1e-6)


def _cast_fp8(torch: Any, x: Any) -> Any:
    scales = x.abs().amax(1).float().clamp(min=1e-30) / 448
    return (x / scales[:, None]).clamp(-448, 448), scales


def _sorted_top(torch: Any, x: Any, k: int) -> Any:
    return [part[:, :k] for part in x.sort(dim=1, descending=True, stable=True)]


def _unpacked(torch: Any, packed: Any, scales: Any, length: int) -> Any:
    codes = torch.stack([packed & 15, packed >> 4], 2).flatten(1)[:, :length]
    return (codes.to(scales.dtype) - 8) * scales.repeat_interleave(128, 1)[:, :length]


def _packed_extents(*shape: int) -> dict[str, int]:
    return {"K/2": -(-shape[-1] // 2), "K/GROUP": -(-shape[-1] // 128)}


def _paged_extents(batch: int, heads: int, groups: int, keys: int, dim: int) -> dict[str, int]:
    pages = -(-keys // _PAGE)
    return {
        "PAGE": _PAGE,
        "N/PAGE": pages,
        "PAGES": batch * pages,
        "S": _MOST_PARTS,
        "E": dim,
        "E+2": dim + 2,
    }


def _conv2d(torch: Any, x: Any, f: Any) -> Any:
    padding = [(extent - 1) // 2 for extent in f.shape[:2]]
    y = torch.nn.functional.conv2d(x.permute(0, 3, 1, 2), f.permute(3, 2, 0, 1), padding=padding)
    return y.permute(0, 2, 3, 1)


def _flops(*shape: int) -> int:
    return 2 * prod(shape)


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
    Entry(
        kernels.gemm_batched,
        ("B", "M", "N", "K"),
        (32, 1024, 1024, 1024),
        lambda torch, a, b: a @ b,
        "cuBLAS",
        _flops,
    ),
    Entry(
        kernels.gemm_grouped,
        ("G", "M", "N", "K"),
        (8, 16384, 4096, 4096),
        lambda torch, a, b, starts: torch._grouped_mm(a, b, offs=starts[1:]),
        flops=lambda groups, m, n, k: _flops(m, n, k),
        derived=lambda groups, m, n, k: {"G+1": groups + 1},
        exact=references.grouped,
        prepare=references.routed_rows,
    ),
    Entry(
        kernels.gemm_split_k,
        ("M", "N", "K", "S"),
        (256, 256, 65536, 32),
        lambda torch, a, b: a @ b,
        "cuBLAS",
        lambda m, n, k, splits: _flops(m, n, k),
        scratch=1,
    ),
    Entry(kernels.gemv, ("M", "K"), (16384, 8192), lambda torch, a, x: a @ x, "cuBLAS"),
    Entry(
        kernels.gemv_int4,
        ("N", "K"),
        (28672, 8192),
        lambda torch, q, s, x: _unpacked(torch, q, s, len(x)) @ x,
        derived=_packed_extents,
    ),
    Entry(
        kernels.gemm_int4,
        ("M", "N", "K"),
        (4096, 4096, 4096),
        lambda torch, a, q, s: a @ _unpacked(torch, q, s, a.shape[1]).T,
        flops=_flops,
        derived=_packed_extents,
        operand_rounding=True,
    ),
    Entry(
        kernels.conv2d,
        ("N", "H", "W", "C", "K", "R", "S"),
        (32, 64, 64, 256, 256, 3, 3),
        _conv2d,
        "cuDNN",
        _flops,
        derived=lambda n, h, w, c, k, r, s: {"P": h - 1 + r % 2, "Q": w - 1 + s % 2},
    ),
    Entry(
        kernels.attention,
        *_HEADS,
        references.attention,
        flops=lambda b, h, m, d: 4 * b * h * m * m * d,
        derived=lambda b, h, m, d: {"G": h, "N": m, "E": d},
        operand_rounding=True,
    ),
    Entry(
        kernels.attention_backward,
        *_HEADS,
        references.backward,
        flops=lambda b, h, m, d: 10 * b * h * m * m * d,
        outputs=3,
        scratch=2,
        derived=lambda b, h, m, d: {"G": h, "N": m, "E": d},
        exact=references.gradients,
        prepare=references.after_forward,
        operand_rounding=True,
    ),
    Entry(
        kernels.attention_packed,
        ("B", "H", "M", "D"),
        (8, 16, 2000, 128),
        references.packed_as_batch,
        "torch, as a batch",
        lambda b, h, m, d: 4 * b * h * m * m * d,
        derived=lambda b, h, m, d: {"T": b * m, "B+1": b + 1, "G": h, "E": d},
        exact=references.packed,
        prepare=references.equal_sequences,
        operand_rounding=True,
    ),
    Entry(
        kernels.paged_decode,
        ("B", "H", "G", "N", "D"),
        (64, 32, 8, 4096, 128),
        references.paged,
        scratch=1,
        derived=_paged_extents,
        prepare=references.full_pages,
        operand_rounding=True,
    ),
    Entry(kernels.cumsum, *_ROWS, lambda torch, x: x.cumsum(1)),
    Entry(
        kernels.topk,
        ("M", "N", "K"),
        (32768, 4096, 8),
        lambda torch, x, k: tuple(x.topk(k)),
        outputs=2,
        output_extents={"k": 1},
        exact=_sorted_top,
    ),
]
LIBRARY = {entry.kernel.source.name: entry for entry in _ENTRIES}


def find_entry(name: str) -> Entry:
    if name not in LIBRARY:
        raise ArgumentError(f"expected a library kernel ({', '.join(LIBRARY)}), got {name!r}")
    return LIBRARY[name]
