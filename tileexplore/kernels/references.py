"""The attention kernels and the grouped GEMM in torch: inputs that fit together, results, and baselines."""

from __future__ import annotations

from itertools import pairwise, product
from math import inf, sqrt
from typing import Any


def _scores(q: Any, k: Any) -> Any:
    return q.float() @ k.float().mT / sqrt(max(q.shape[-1], 1))


def _each_head(q: Any) -> Any:
    """One at a time, since all their scores may not fit."""
    return product(*map(range, q.shape[:2]))


def attention(torch: Any, q: Any, k: Any, v: Any, **keywords: Any) -> Any:
    is_grouped = q.shape[-3] != k.shape[-3]
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, enable_gqa=is_grouped, **keywords)


def after_forward(torch: Any, q: Any, k: Any, v: Any, o: Any, sums: Any, do: Any) -> list[Any]:
    for head in _each_head(q):
        scores = _scores(q[head], k[head])
        o[head], sums[head] = scores.softmax(1) @ v[head].float(), scores.logsumexp(1)
    return [q, k, v, o, sums, do]


def gradients(torch: Any, q: Any, k: Any, v: Any, o: Any, sums: Any, do: Any) -> list[Any]:
    """By autograd, which needs neither O nor L."""
    results = [torch.empty_like(x) for x in (q, k, v)]
    for head in _each_head(q):
        leaves = [x[head].detach().float().requires_grad_() for x in (q, k, v)]
        with torch.enable_grad():
            out = _scores(*leaves[:2]).softmax(1) @ leaves[2]
        for result, gradient in zip(results, torch.autograd.grad(out, leaves, do[head].float()), strict=True):
            result[head] = gradient
    return results


def backward(torch: Any, q: Any, k: Any, v: Any, o: Any, sums: Any, do: Any) -> Any:
    """The op that autograd calls for cuDNN's attention. cuDNN has none for float32."""
    if q.dtype is torch.float32:
        return gradients(torch, q, k, v, o, sums, do)
    unused = q.new_empty((), dtype=torch.int64)  # dropout's seed and offset
    return torch.ops.aten._scaled_dot_product_cudnn_attention_backward(
        *(
            do,
            q,
            k,
            v,
            o,
            sums[..., None],
            unused,
            unused,
            None,
            None,
            None,
            q.shape[2],
            k.shape[2],
            0.0,
            False,
        )
    )


def equal_sequences(torch: Any, q: Any, k: Any, v: Any, starts: Any) -> list[Any]:
    return [q, k, v, torch.arange(len(starts)) * (len(q) // max(len(starts) - 1, 1))]


def packed_as_batch(torch: Any, q: Any, k: Any, v: Any, starts: Any) -> Any:
    """Right only if the sequences are of one length."""
    batches = (x.unflatten(0, (len(starts) - 1, -1)).transpose(1, 2) for x in (q, k, v))
    return attention(torch, *batches).transpose(1, 2).flatten(0, 1)


def packed(torch: Any, q: Any, k: Any, v: Any, starts: Any) -> Any:
    out = q.new_zeros((*q.shape[:2], v.shape[2]))
    for start, end in pairwise(starts.tolist()):
        out[start:end] = attention(torch, *(x[start:end].transpose(0, 1) for x in (q, k, v))).transpose(0, 1)
    return out


def full_pages(torch: Any, q: Any, k: Any, v: Any, table: Any, lengths: Any) -> list[Any]:
    shuffled = torch.randperm(len(k), generator=torch.Generator().manual_seed(0)).view(table.shape)
    return [q, k, v, shuffled, torch.full_like(lengths, table.shape[1] * k.shape[1])]


def paged(torch: Any, q: Any, k: Any, v: Any, table: Any, lengths: Any) -> Any:
    k, v = (cache[table.long()].flatten(1, 2).transpose(1, 2) for cache in (k, v))
    seen = torch.arange(k.shape[2], device=q.device) < lengths[:, None, None, None]
    bias = torch.where(seen, 0, -inf).to(q.dtype)
    return attention(torch, q.unflatten(1, (k.shape[1], -1)), k, v, attn_mask=bias).flatten(1, 2)


def routed_rows(torch: Any, a: Any, b: Any, starts: Any) -> list[Any]:
    """Each row goes to a random group, as a mixture of experts routes its tokens."""
    groups = torch.randint(max(len(b), 1), (len(a),), generator=torch.Generator().manual_seed(0))
    return [a, b, torch.searchsorted(groups.sort().values, torch.arange(len(starts)))]


def grouped(torch: Any, a: Any, b: Any, starts: Any) -> Any:
    runs = zip(pairwise(starts.tolist()), b, strict=True)
    return torch.cat([a[start:end] @ matrix for (start, end), matrix in runs])
