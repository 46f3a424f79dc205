"""Inputs, references and peers for `model_kernels`. Small sizes are ragged, and suit the simulator."""

from functools import cache, partial
from itertools import accumulate, pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from . import model_kernels as kernels
from .case import Case, Comparisons, attend, normal, sample

SCALE = 128**-0.5
BACKENDS = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION}


def sdpa(backend: str, *tensors: Tensor, **options: bool) -> Tensor:
    with sdpa_kernel(BACKENDS[backend]):
        return F.scaled_dot_product_attention(*tensors, **options)


def attention_backward(small: bool) -> Case:
    batch, heads, length = (1, 1, 150) if small else (4, 16, 4096)
    q, k, v, do = normal(4, batch * heads, length, 128)
    o, dq, dk, dv = q.new_empty(4, *q.shape)
    (lse, delta), wide_dq = torch.empty(2, batch * heads, length), torch.empty(q.shape)
    future = torch.full((length, length), -torch.inf).triu(1)
    for h in range(len(q)):
        scores = torch.addmm(future, q[h].float(), k[h].float().T, alpha=SCALE)
        lse[h], o[h] = scores.logsumexp(1), scores.softmax(1).bfloat16() @ v[h]

    def compare() -> Comparisons:
        for h in sample(len(q)):
            leaves = [x[h].float().requires_grad_() for x in (q, k, v)]
            attend(*leaves, SCALE, causal=True).backward(do[h].float())
            for name, gradient, leaf in zip("qkv", (dq, dk, dv), leaves, strict=True):
                yield f"d{name} of head {h}", gradient[h], leaf.grad

    @cache
    def forward(backend: str) -> tuple[Tensor, list[Tensor]]:
        leaves = [x.unflatten(0, (batch, heads)).detach().requires_grad_() for x in (q, k, v)]
        return sdpa(backend, *leaves, is_causal=True), leaves

    def backward(backend: str) -> object:
        return torch.autograd.grad(*forward(backend), do.unflatten(0, (batch, heads)), retain_graph=True)

    launches = [
        partial(kernels.row_dots, o, do, delta),
        partial(kernels.attention_backward, q, k, v, do, lse, delta, wide_dq, dk, dv, SCALE),
    ]
    peers = {backend: partial(backward, backend) for backend in BACKENDS}
    return Case(launches, [dq, dk, dv], compare, peers, sums=[wide_dq], finish=lambda: dq.copy_(wide_dq))


def paged_decode(small: bool) -> Case:
    lengths, heads = ([90, 3], 2) if small else ([4096] * 64, 8)  # equal, as the peers take no lengths
    count = len(lengths) * -(-max(lengths) // 16)
    q, caches = normal(len(lengths), heads, 4, 128), normal(2, count, 16, heads, 128)
    pages, o = torch.randperm(count).view(len(lengths), -1), torch.empty_like(q)
    k, v = (paged[pages].flatten(1, 2).transpose(1, 2).contiguous() for paged in caches)

    def compare() -> Comparisons:
        for s in sample(len(lengths), 6):
            yield f"sequence {s}", o[s], attend(q[s], k[s, :, : lengths[s]], v[s, :, : lengths[s]], SCALE)

    peers = {}
    for backend in BACKENDS:
        peers[f"{backend}, unpaged"] = partial(sdpa, backend, q, k, v)
        peers[f"{backend} GQA, unpaged"] = partial(
            sdpa, backend, q.view(len(q), -1, 1, 128), k, v, enable_gqa=True
        )
    launch = partial(kernels.paged_decode, q, *caches, pages.int(), torch.tensor(lengths).int(), o, SCALE)
    return Case([launch], [o], compare, peers)


def moe_gemm(small: bool) -> Case:
    tokens, experts, k, n = (90, 3, 72, 136) if small else (8192, 8, 4096, 4096)
    x, w = normal(tokens, k), normal(experts, n, k, std=k**-0.5)
    chosen = torch.rand(tokens, experts).argsort(1)[:, :2].flatten()
    counts = chosen.bincount(minlength=experts)
    order, y = chosen.argsort(stable=True), x.new_empty(2 * tokens, n)
    groups = order.split(counts.tolist())
    routes = torch.cat([F.pad(group, (0, -len(group) % 128), value=-1) for group in groups])

    def compare() -> Comparisons:
        for expert, group in enumerate(groups):
            some = group[sample(len(group), 128)]
            yield f"expert {expert}", y[some], x[some // 2].float() @ w[expert].float().T

    rows, ends = x[order // 2], counts.cumsum(0).int()
    peers = {
        "grouped_mm, gathered": lambda: torch._grouped_mm(rows, w.mT, ends),
        "bmm, equal groups": lambda: rows.view(experts, -1, k) @ w.mT,
    }
    launch = partial(kernels.moe_gemm, x, w, routes.int(), chosen[routes[::128]].int(), y)
    return Case([launch], [y], compare, peers)


def fp8_blockwise(small: bool) -> Case:
    m, n, k = (70, 140, 272) if small else (4096, 4096, 7168)
    x, w = normal(m, k).to(torch.float8_e4m3fn), normal(n, k).to(torch.float8_e4m3fn)
    x_scales, w_scales = (0.5 + torch.rand(rows, -(-k // 128)) for rows in (m, -(-n // 128)))
    y = torch.empty(m, n, dtype=torch.bfloat16)

    def compare() -> Comparisons:
        rows, step = sample(m, 256), torch.arange(k) // 128
        weights = w.float() * w_scales[torch.arange(n) // 128][:, step]
        yield "y", y[rows], (x.float() * x_scales[:, step])[rows] @ weights.T

    by_column = x_scales.T.contiguous().T, w_scales.T  # as cuBLAS takes them
    peers = {"cuBLAS": lambda: torch._scaled_mm(x, w.T, *by_column, out_dtype=y.dtype)}
    return Case([partial(kernels.fp8_blockwise, x, w, x_scales, w_scales, y)], [y], compare, peers)


def swiglu(small: bool) -> Case:
    m, n, k = (70, 136, 72) if small else (4096, 14336, 4096)
    x, (gate, up) = normal(m, k), normal(2, k, n, std=k**-0.5)
    y = x.new_empty(m, n)

    def compare() -> Comparisons:
        rows = sample(m, 256)
        g, u = (x[rows].float() @ w.float() for w in (gate, up))
        yield "y", y[rows], F.silu(g) * u

    peers = {"cuBLAS, unfused": lambda: F.silu(x @ gate) * (x @ up)}
    return Case([partial(kernels.swiglu, x, gate, up, y)], [y], compare, peers)


def cross_entropy(small: bool) -> Case:
    rows, classes = (2, 5001) if small else (8192, 50257)
    given, targets = normal(rows, classes, std=3), torch.randint(classes, (rows,))
    logits, losses = given.clone(), torch.empty(rows)

    def compare() -> Comparisons:
        some = sample(rows, 128)
        z, hot = given[some].float(), F.one_hot(targets[some], classes)
        yield "the losses", losses[some], F.cross_entropy(z, targets[some], reduction="none")
        yield "the gradient", logits[some], z.softmax(1) - hot
        yield "the gradient of the other classes", logits[some] * (1 - hot), z.softmax(1) * (1 - hot)

    restore = partial(logits.copy_, given)
    launch = partial(kernels.cross_entropy, logits, targets, losses)
    return Case([launch], [losses], compare, {"copy": restore}, restore=restore)


def rmsnorm_backward(small: bool) -> Case:
    rows, width = (67, 200) if small else (32768, 4096)
    x, gain = normal(rows, width, std=2), normal(width, std=0.3) + 1
    dy = normal(rows, width).add_(x, alpha=0.3)  # were it independent of x, one term of dx would vanish
    inverse = (x.float().square_().mean(1) + 1e-6).rsqrt()
    dx, dgain, shares = torch.empty_like(x), torch.empty_like(gain), torch.empty(-(-rows // 64), width)

    def forward(x: Tensor, gain: Tensor) -> tuple[Tensor, list[Tensor]]:
        leaves = [x.detach().requires_grad_(), gain.detach().requires_grad_()]
        return F.rms_norm(leaves[0], [width], leaves[1], 1e-6), leaves

    def compare() -> Comparisons:
        some = sample(rows, 256)
        yield (
            "dx",
            dx[some],
            torch.autograd.grad(*forward(x[some].float(), gain.float()), dy[some].float())[0],
        )
        yield "the gain's gradient", dgain, inverse @ x.float().mul_(dy)

    launches = [
        partial(kernels.rmsnorm_backward, x, gain, inverse, dy, dx, shares, BN=256 if small else 4096),
        partial(kernels.add_rows, shares, dgain),
    ]
    peers = {"torch": partial(torch.autograd.grad, *forward(x, gain), dy, retain_graph=True)}
    return Case(launches, [dx, dgain], compare, peers)


def philox(counters: np.ndarray, seed: int) -> np.ndarray:
    """Philox4x32-10 in NumPy: a row of four words for each counter."""
    a, b, c, d = np.outer([1, 0, 0, 0], counters).astype(np.uint64)
    for n in range(10):
        (c_high, c_low), (a_high, a_low) = divmod(c * 0xCD9E8D57, 2**32), divmod(a * 0xD2511F53, 2**32)
        key_high, key_low = (seed // 2**32 + n * 0xBB67AE85) % 2**32, (seed + n * 0x9E3779B9) % 2**32
        a, b, c, d = c_high ^ b ^ key_low, c_low, a_high ^ d ^ key_high, a_low
    return np.column_stack([a, b, c, d])


def dropout_residual(small: bool) -> Case:
    size, rate, seed = 2500 if small else 2**26, 0.1, 0x0BAD_5EED_0000_0007
    x, skip, y = normal(3, size)

    def compare() -> Comparisons:
        counters = np.unique(np.linspace(0, size // 4 - 1, 10007).astype(np.int64))
        kept = torch.tensor((philox(counters, seed) >> 8) / 2**24 >= rate)
        ys, xs, skips = (tensor.view(-1, 4)[counters.tolist()].float() for tensor in (y, x, skip))
        yield "y", ys, skips + kept * xs / (1 - rate)

    launch = partial(kernels.dropout_residual, x, skip, y, rate, seed)
    return Case([launch], [y], compare, {"add": lambda: torch.add(x, skip, out=y)})


def varlen_attention(small: bool) -> Case:
    ragged = [2817, 96, 4096, 1411, 3302, 640, 2048, 3885, 233, 1790, 2561, 905, 3477, 1152, 2230, 2125]
    lengths, heads = ([5, 140], 1) if small else (ragged, 16)
    starts, longest = list(accumulate(lengths, initial=0)), max(lengths)
    q, k, v, o = normal(4, starts[-1], heads, 128)

    def compare() -> Comparisons:
        for begin, end in pairwise(starts):
            for h in sample(heads, 2):
                expected = attend(*(x[begin:end, h] for x in (q, k, v)), SCALE, causal=True)
                yield f"head {h} from token {begin}", o[begin:end, h], expected

    bounds = torch.tensor(starts).int()
    flash = partial(
        torch.ops.aten._flash_attention_forward, dropout_p=0.0, is_causal=True, return_debug_mask=False
    )
    peers = {"flash": partial(flash, q, k, v, bounds, bounds, longest, longest)}
    return Case([partial(kernels.varlen_attention, q, k, v, bounds, o, longest, SCALE)], [o], compare, peers)


def linear_attention(small: bool) -> Case:
    heads, length = (1, 140) if small else (128, 4096)
    q, k, v, o = normal(4, heads, length, 128)

    def compare() -> Comparisons:
        for h in sample(heads):
            yield f"head {h}", o[h], SCALE * (q[h].float() @ k[h].float().T).tril() @ v[h].float()

    def chunked() -> Tensor:
        qs, ks, vs = (x.unflatten(1, (-1, 64)) for x in (q, k, v))
        added = ks.mT @ vs
        return SCALE * ((qs @ ks.mT).tril() @ vs + qs @ (added.cumsum(1) - added))

    return Case([partial(kernels.linear_attention, q, k, v, o, SCALE)], [o], compare, {"eager": chunked})


CASES = [
    attention_backward,
    paged_decode,
    moe_gemm,
    fp8_blockwise,
    swiglu,
    cross_entropy,
    rmsnorm_backward,
    dropout_residual,
    varlen_attention,
    linear_attention,
]
