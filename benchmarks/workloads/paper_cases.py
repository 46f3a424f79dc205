"""Inputs, references and peers for `paper_kernels`. Small sizes are ragged, and suit the simulator."""

import importlib
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from . import paper_kernels as kernels
from .case import Case, Comparisons, Run, attend, copy_of, normal, sample


def in_triton(launch: partial) -> Callable[[], dict[str, Run]]:
    """The launch's twins in Triton, which is imported only when they are asked for."""
    name = launch.func.__name__
    return lambda: getattr(importlib.import_module(".paper_triton", __package__), name)(*launch.args)


def mla_decode(small: bool) -> Case:
    batch, heads, longest = (2, 20, 100) if small else (64, 128, 4096)
    q, cache = normal(batch, heads, 576), normal(batch, longest, 576)
    lengths = longest - torch.randint(60, (batch,), dtype=torch.int32)
    o, scale = q.new_empty(batch, heads, 512), 192**-0.5

    def compare() -> Comparisons:
        for b in sample(batch, 6):
            keys = cache[b, : int(lengths[b])]
            yield f"sequence {b}", o[b], attend(q[b], keys, keys[:, :512], scale)

    launch = partial(kernels.mla_decode, q, cache, lengths, o, scale)
    peers = {"eager": lambda: (q @ cache.mT * scale).softmax(-1) @ cache[..., :512]}
    return Case([launch], [o], compare, peers, in_triton(launch))


def conv2d(small: bool) -> Case:
    images, side, channels, filters = (2, 9, 72, 40) if small else (128, 28, 256, 256)
    x, w = normal(images, side, side, channels), normal(filters, 3, 3, channels, std=0.02)
    y = x.new_empty(images, side, side, filters)
    x_nchw, w_nchw = x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2)

    def compare() -> Comparisons:
        some = sample(images, 6)
        patches = F.unfold(x_nchw[some].float(), 3, padding=1)
        yield "y", y[some].flatten(1, 2), patches.mT @ w_nchw.float().flatten(1).T

    launch = partial(kernels.conv2d, x, w, y.view(-1, filters))
    return Case(
        [launch], [y], compare, {"cuDNN": lambda: F.conv2d(x_nchw, w_nchw, padding=1)}, in_triton(launch)
    )


def mamba_chunk_scan(small: bool) -> Case:
    batch, length, heads = (1, 330, 2) if small else (4, 4096, 80)
    chunk, dim, state = 256, 64, 128
    x, b, c = normal(batch, length, heads, dim), normal(batch, length, state), normal(batch, length, state)
    dt, skip = torch.rand(batch, heads, length) * 0.1, torch.randn(heads)
    steps = -dt * (0.1 + torch.rand(heads, 1))
    decay = torch.cat([part.cumsum(-1) for part in steps.split(chunk, -1)], -1)
    states, y = normal(batch, -(-length // chunk), heads, dim, state, std=0.2), torch.empty_like(x)

    def compare() -> Comparisons:
        for i in sample(batch, 2):
            for n in sample(states.shape[1]):
                part = slice(n * chunk, (n + 1) * chunk)
                xs, cs, sums = x[i, part].float().transpose(0, 1), c[i, part].float(), decay[i, :, part, None]
                mixing = (cs @ b[i, part].float().T * (sums - sums.mT).exp() * dt[i, :, None, part]).tril()
                expected = mixing @ xs + cs @ states[i, n].float().mT * sums.exp() + skip[:, None, None] * xs
                yield f"chunk {n} of sequence {i}", y[i, part].transpose(0, 1), expected

    launch = partial(kernels.mamba_chunk_scan, x, b, c, dt, decay, states, skip, y)
    return Case([launch], [y], compare, {"copy": copy_of([x, b, c, dt, decay, states, y])}, in_triton(launch))


def threshold_attention(small: bool) -> Case:
    heads, queries, keys = (1, 100, 400) if small else (32, 8192, 8192)
    q, k, v = normal(heads, queries, 128), normal(heads, keys, 128), normal(heads, keys, 128)
    # Every other block of keys scores about 23 less, so it is skipped, and dense attention is the reference.
    q[..., 0], k[..., 0] = 16, -16 * (torch.arange(keys) // 128 % 2)
    o, scale = torch.empty_like(q), 128**-0.5

    def compare() -> Comparisons:
        rows = sample(queries, 256)
        for h in sample(heads):
            yield f"head {h}", o[h, rows], attend(q[h, rows], k[h], v[h], scale)

    def dense() -> object:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return F.scaled_dot_product_attention(q[None], k[None], v[None])

    launch = partial(kernels.threshold_attention, q, k, v, o, scale, 10.0)
    return Case([launch], [o], compare, {"cuDNN, dense": dense}, in_triton(launch))


def lora_sgmv(small: bool) -> Case:
    tokens, width, adapters = (140, 200, 2) if small else (16384, 4096, 16)
    x, base = normal(tokens, width), normal(tokens, width)
    a, b = normal(adapters, 16, width, std=width**-0.5), normal(adapters, width, 16, std=0.25)
    owners, y = torch.randint(adapters, (tokens,)), base.clone()
    ends = owners.bincount(minlength=adapters).cumsum(0).tolist()
    segments = [
        (adapter, start, min(start + 64, end))
        for adapter, (first, end) in enumerate(zip([0, *ends], ends, strict=False))
        for start in range(first, end, 64)
    ]

    def compare() -> Comparisons:
        for adapter in sample(adapters):
            own = owners == adapter
            yield (
                f"adapter {adapter}",
                y[own],
                base[own] + 2 * x[own].float() @ a[adapter].float().T @ b[adapter].float().T,
            )

    launch = partial(kernels.lora_sgmv, x, a, b, owners.argsort().int(), torch.tensor(segments).int(), y, 2.0)
    peers = {"add": lambda: y.add_(x)}
    return Case([launch], [], compare, peers, in_triton(launch), restore=lambda: y.copy_(base))


def linear_cross_entropy_backward(small: bool) -> Case:
    tokens, vocabulary, width = (100, 203, 72) if small else (2048, 50257, 768)
    x, w = normal(tokens, width), normal(vocabulary, width, std=3 * width**-0.5)
    labels = torch.randint(vocabulary, (tokens,))
    lse = (x.float() @ w.float().T).logsumexp(1)
    dx, dw = torch.empty(x.shape), torch.empty(w.shape)

    def compare() -> Comparisons:
        leaves = x.float().requires_grad_(), w.float().requires_grad_()
        loss = F.cross_entropy(leaves[0] @ leaves[1].T, labels, reduction="sum")
        yield from zip(("dx", "dw"), (dx, dw), torch.autograd.grad(loss, leaves), strict=True)

    aligned = F.pad(w, (0, 0, 0, -vocabulary % 64))

    def stored_logits() -> object:
        p = (x @ aligned.T).softmax(1)
        return p @ aligned, p.T @ x

    launch = partial(kernels.linear_cross_entropy_backward, x, w, labels.int(), lse, dx, dw)
    return Case(
        [launch], [], compare, {"cuBLAS, logits stored": stored_logits}, in_triton(launch), sums=[dx, dw]
    )


def rope_append(small: bool) -> Case:
    tokens, pages, longest = (5, 2, 50) if small else (16384, 2048, 8192)
    qkv, positions = normal(tokens, 48, 128), torch.randint(longest, (tokens,))
    angles = torch.arange(longest)[:, None] * 500000.0 ** (-torch.arange(64) / 64)
    slots = torch.randperm(pages * 16)[:tokens]
    slots[3::100] = -1
    q, caches = qkv.new_empty(tokens, 32, 128), qkv.new_empty(2, pages, 16, 8, 128)

    def compare() -> Comparisons:
        turn = torch.stack([angles.cos(), angles.sin()])[:, positions, None]
        first, second = qkv[:, :40].float().chunk(2, -1)
        turned = (
            torch.cat([first, second], -1)
            .mul_(turn[0].tile(2))
            .addcmul_(torch.cat([-second, first], -1), turn[1].tile(2))
        )
        yield "q", q, turned[:, :32]
        for label, cache, rows in zip("kv", caches, (turned[:, 32:], qkv[:, 40:].float()), strict=True):
            expected = torch.zeros(pages * 16, 8, 128)
            expected[slots[slots >= 0]] = rows[slots >= 0]
            yield f"the {label} cache", cache.flatten(0, 1), expected

    table = torch.cat([angles.cos(), angles.sin()], 1)
    launch = partial(kernels.rope_append, qkv, table, positions, slots, q, *caches)
    return Case(
        [launch], [q], compare, {"copy": copy_of([qkv, qkv])}, in_triton(launch), restore=caches.zero_
    )


def embedding_backward(small: bool) -> Case:
    count, vocabulary, width = (70, 23, 300) if small else (32768, 32000, 2880)
    dy, table = normal(count, width), torch.empty(vocabulary, width)
    tokens = (vocabulary ** torch.rand(count)).long() - 1  # Zipf's law; the commonest token is the padding

    def compare() -> Comparisons:
        expected = torch.zeros_like(table).index_add_(0, tokens, dy.float())
        expected[0] = 0
        yield "the table", table, expected

    launch = partial(kernels.embedding_backward, dy, tokens, table, 0)
    peers = {"torch": lambda: torch.ops.aten.embedding_dense_backward(dy, tokens, vocabulary, 0, False)}
    return Case([launch], [], compare, peers, in_triton(launch), sums=[table])


CASES = [
    mla_decode,
    conv2d,
    mamba_chunk_scan,
    threshold_attention,
    lora_sgmv,
    linear_cross_entropy_backward,
    rope_append,
    embedding_backward,
]
