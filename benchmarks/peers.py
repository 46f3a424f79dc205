"""Our matrix kernels beside the vendors', on one GPU, as the tables of docs/performance.md.

python -m benchmarks.peers [gemm other fresh variations attention backward serving window decouple]

Each result is checked against float32 first.
"""

import math
import sys
from functools import partial
from itertools import product
from random import Random
from statistics import geometric_mean
from typing import NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import gelu, scaled_dot_product_attention

import tileexplore as te
from support.attention import windowed_attention
from tileexplore.bench.timing import time_interleaved
from tileexplore.kernels import references


class Problem(NamedTuple):
    m: int
    n: int
    k: int
    transposed: bool = False  # B is stored as a linear layer's weights are
    dtype: torch.dtype = torch.bfloat16


def drawn(count, seed):
    """Extents from 256 to 8192, spread evenly in their logarithm, and multiples of 8, 64 or 128."""
    source = Random(seed)
    for number in range(count):
        step = source.choice([8, 64, 128])
        extents = (round(2 ** source.uniform(8, 13) / step) * step for _ in range(3))
        yield Problem(*extents, number % 2 == 1, torch.float16 if number % 3 == 2 else torch.bfloat16)


GEMM_SHAPES = [
    *[Problem(n, n, n) for n in (1024, 2048, 4096, 8192)],
    Problem(4096, 14336, 4096),
    Problem(128, 8192, 8192),
    Problem(4000, 4104, 4040),
]
OTHER_SHAPES = [
    *[Problem(n, n, n) for n in (512, 1536, 3072)],
    Problem(5120, 5120, 1024),
    Problem(8192, 768, 3072),
    Problem(16, 4096, 4096),
    Problem(256, 256, 16384),
]
# The chooser is fitted to none of these. The first six are layers of language models.
FRESH_SHAPES = [
    Problem(2048, 11008, 4096, True),
    Problem(3000, 4096, 11008, False, torch.float16),
    Problem(48, 14336, 4096, True),
    Problem(1000, 3072, 768, True, torch.float16),
    Problem(16384, 1280, 5120),
    Problem(384, 6144, 4096, True),
    *drawn(8, seed=2),
]
ATTENTION_SHAPES = [(4, 16, 4096, 128), (1, 16, 16384, 128), (4, 32, 4096, 64)]


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda").to(dtype)


def row(*entries):
    print(f"| {' | '.join(map(str, entries))} |")


def table(*headings):
    print()
    row(*headings)
    print("|---" * len(headings) + "|")


def race(flops, ours, output, expected, peers, tolerance=2**-7):
    """Our TFLOP/s, and then each peer's."""
    output.fill_(math.nan if output.is_floating_point() else -1)
    ours()
    error = (output.float() - expected).abs().max() / expected.abs().max()
    assert error <= tolerance, f"off by {error:.2g} of the largest result"
    return [flops / timing.median / 1e12 for timing in time_interleaved([ours, *peers], 30)]


def against(own, peer):
    return f"{peer:.0f}", f"{own / peer:.3f}"


def gemms(problems):
    table("M x N x K", "Tile", "TFLOP/s", "cuBLAS", "Ratio")
    ratios = []
    for m, n, k, transposed, dtype in problems:
        a, c = random(m, k, dtype=dtype), random(m, n, dtype=dtype)
        b = random(n, k, dtype=dtype).T if transposed else random(k, n, dtype=dtype)
        compiled = te.kernels.gemm.compile(a, b, c)
        label = f"{m} x {n} x {k}" + ", B transposed" * transposed + ", fp16" * (dtype is torch.float16)
        tile = f"{compiled.constants['BM']} x {compiled.constants['BN']}"
        tile += ", swap" * compiled.constants["swap"]
        chosen = {key: getattr(compiled.options, key) for key in ("cluster", "split")}
        tile += "".join(f", {key} {count}" for key, count in chosen.items() if count)
        tile += ", evict-first" * bool(compiled.options.evict_first)
        cublas = partial(torch.matmul, a, b, out=c)
        own, peer = race(2 * m * n * k, partial(compiled, a, b, c), c, a.float() @ b.float(), [cublas])
        assert not compiled.resources.spill_bytes and not compiled.binary.notes
        row(label, tile, f"{own:.0f}", *against(own, peer))
        ratios.append(own / peer)
    print(f"\nGeometric mean {geometric_mean(ratios):.3f}, least {min(ratios):.3f}")


def variation(label, n, ours, output, expected, peers, tolerance=2**-7):
    own, *others = race(2 * n**3, ours, output, expected, peers.values(), tolerance)
    for number, (name, peer) in enumerate(zip(peers, others, strict=True)):
        row(*(("", "") if number else (label, f"{own:.0f}")), name, *against(own, peer))


def fp8(n=8192):
    a, b, c = random(n, n, dtype=torch.float8_e4m3fn), random(n, n, dtype=torch.float8_e4m3fn).T, random(n, n)
    one, expected = torch.ones((), device="cuda"), a.float() @ b.float()
    for precision, label, name in [
        ("full", f"e4m3, {n} cubed, summed in float32", "cuBLASLt"),
        ("fast", 'the same, with `precision="fast"`', "cuBLASLt, fast accumulation"),
    ]:
        peer = partial(
            torch._scaled_mm, a, b, one, one, out_dtype=c.dtype, use_fast_accum=precision == "fast"
        )
        ours = partial(te.kernels.gemm, a, b, c, precision=precision)
        variation(label, n, ours, c, expected, {name: peer}, 2**-5)


def int8(n=8192):
    a, b = (torch.randint(-128, 128, (n, n), device="cuda", dtype=torch.int8) for _ in range(2))
    b, c = b.T, torch.empty((n, n), device="cuda", dtype=torch.int32)
    peers = {"`torch._int_mm`": partial(torch._int_mm, a, b, out=c)}
    ours = partial(te.kernels.gemm, a, b, c)
    variation(f"int8 to int32, {n} cubed", n, ours, c, a.float() @ b.float(), peers, 2**-18)


def in_tf32(a, b, c):
    torch.set_float32_matmul_precision("high")
    torch.matmul(a, b, out=c)
    torch.set_float32_matmul_precision("highest")


def tf32(n=4096):
    a, stored, c = (random(n, n, dtype=torch.float32) for _ in range(3))
    for label, b in [(f"tf32, {n} cubed", stored.T), ("the same, with B row-major", stored)]:
        ours = partial(te.kernels.gemm, a, b, c, precision="tf32")
        variation(label, n, ours, c, a @ b, {"cuBLAS": partial(in_tf32, a, b, c)}, 2**-8)


@te.kernel
def linear_gelu(A, B, Bias, C, *, BM=128, BN=256, BK=64):
    for i, j in te.grid(te.cdiv(C.shape[0], BM), te.cdiv(C.shape[1], BN)):
        acc = te.zeros((BM, BN), te.float32)
        for k in range(0, A.shape[1], BK):
            acc = te.dot(te.load(A, (i * BM, k), (BM, BK)), te.load(B, (k, j * BN), (BK, BN)), acc)
        x = acc + te.load(Bias, (j * BN,), (BN,))
        te.store(C, (i * BM, j * BN), 0.5 * x * (1 + te.erf(x * 0.5**0.5)))


def epilogue(n=4096):
    a, b, bias, c = random(n, n), random(n, n) / n**0.5, random(n), random(n, n)
    peers = {
        "torch: matmul, add, gelu": lambda: gelu(a @ b + bias),
        "torch: addmm, gelu": lambda: gelu(torch.addmm(bias, a, b)),
    }
    ours, expected = partial(linear_gelu, a, b, bias, c), gelu(a.float() @ b.float() + bias)
    variation(f"a user's bias and exact GELU, {n} cubed", n, ours, c, expected, peers)


def variations():
    table("Variation", "TFLOP/s", "Peer", "Its TFLOP/s", "Ratio")
    for measure in (fp8, int8, tf32, epilogue):
        measure()


def sdpa(backend, *tensors, **keywords):
    with sdpa_kernel(backend):
        return scaled_dot_product_attention(*tensors, **keywords)


def in_float32(q, k, v, **keywords):
    return sdpa(SDPBackend.EFFICIENT_ATTENTION, q.float(), k.float(), v.float(), **keywords)


def attention():
    table(
        "Batch, heads, length, dim", "Mask", "TFLOP/s", "cuDNN", "Ratio", "torch's FlashAttention-2", "Ratio"
    )
    ratios = []
    for shape in ATTENTION_SHAPES:
        q, k, v, o = (random(*shape) for _ in range(4))
        for causal in (False, True):
            backends = (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION)
            peers = [partial(sdpa, backend, q, k, v, is_causal=causal) for backend in backends]
            flops = (2 if causal else 4) * math.prod(shape) * shape[2]
            ours = partial(te.kernels.attention, q, k, v, o, causal=causal)
            own, cudnn, flash = race(flops, ours, o, in_float32(q, k, v, is_causal=causal), peers)
            mask = "causal" if causal else "full"
            row(str(shape)[1:-1], mask, f"{own:.0f}", *against(own, cudnn), *against(own, flash))
            ratios.append(own / cudnn)
    print(f"\nGeometric mean {geometric_mean(ratios):.3f} of cuDNN")


def assert_near(actual, expected):
    error = (actual.float() - expected).abs().max() / expected.abs().max()
    assert error <= 2**-6, f"off by {error:.2g} of the largest result"


def backward():
    """All three passes, beside all that autograd runs for cuDNN."""
    table("Batch, heads, length, dim", "Mask", "TFLOP/s", "cuDNN", "Ratio")
    for shape, causal in product(ATTENTION_SHAPES, (False, True)):
        q, k, v, o, do, *gradients = (random(*shape) for _ in range(8))
        sums, *scratch = (
            random(*each, dtype=torch.float32) for each in (shape[:3], (*shape[:2], 3, shape[2]), shape)
        )
        te.kernels.attention(q, k, v, o, sums, causal=causal)
        ours = partial(
            te.kernels.attention_backward, q, k, v, o, sums, do, *scratch, *gradients, causal=causal
        )
        ours()
        leaves = [x.detach().requires_grad_() for x in (q, k, v)]
        expected = torch.autograd.grad(in_float32(*leaves, is_causal=causal), leaves, do.float())
        for gradient, wanted in zip(gradients, expected, strict=True):
            assert_near(gradient, wanted)
        out = sdpa(SDPBackend.CUDNN_ATTENTION, *leaves, is_causal=causal)
        cudnn = partial(torch.autograd.grad, out, leaves, do, retain_graph=True)
        flops = (5 if causal else 10) * math.prod(shape) * shape[2]
        own, peer = (flops / timing.median / 1e12 for timing in time_interleaved([ours, cudnn], 30))
        row(str(shape)[1:-1], "causal" if causal else "full", f"{own:.0f}", *against(own, peer))


def timed_row(label, kernel, arguments, expected, name, peer, **keywords):
    kernel(*arguments, **keywords)
    assert_near(arguments[-1], expected)
    own, theirs = (
        t.median * 1e6 for t in time_interleaved([partial(kernel, *arguments, **keywords), peer], 30)
    )
    row(f"`{kernel.__name__}`", label, f"{own:.0f}", name, f"{theirs:.0f}", f"{theirs / own:.2f}")


def serving():
    """The kernels that take other widths, or indices."""
    table("Kernel", "Problem", "µs", "Peer", "Its µs", "Ratio")
    cudnn, kernels = partial(sdpa, SDPBackend.CUDNN_ATTENTION), te.kernels
    for shape, dim, width, causal, name, peer in [
        ((4, 16, 4096), 192, 128, True, "cuDNN", cudnn),
        ((2, 8, 4096), 512, 512, False, "torch's default", scaled_dot_product_attention),
    ]:
        q, k, v, o = (random(*shape, each) for each in (dim, dim, width, width))
        label = "causal, " * causal + " x ".join(map(str, shape)) + f", dims {dim} and {width}"
        expected, peer = in_float32(q, k, v, is_causal=causal), partial(peer, q, k, v, is_causal=causal)
        timed_row(label, kernels.attention, (q, k, v, o), expected, name, peer, causal=causal)

    q, k, v, o = (random(8 * 2000, 16, 128) for _ in range(4))
    batch, starts = [x.view(8, -1, 16, 128).transpose(1, 2) for x in (q, k, v)], 2000 * torch.arange(9).cuda()
    expected = in_float32(*batch, is_causal=True).transpose(1, 2).flatten(0, 1)
    peer = "cuDNN, as a batch", partial(cudnn, *batch, is_causal=True)
    label = "causal, 8 x 2000 tokens, 16 heads of 128"
    timed_row(label, kernels.attention_packed, (q, k, v, starts, o), expected, *peer, causal=True)

    for count, keys in [(64, 4096), (2, 32768)]:
        q, o, parts = random(count, 32, 128), random(count, 32, 128), random(count, 32, 32, 130).float()
        caches = [random(count * keys // 16, 16, 8, 128) for _ in range(2)]
        pages = torch.randperm(count * keys // 16).view(count, -1).cuda()
        k, v = (cache[pages].flatten(1, 2).transpose(1, 2).contiguous() for cache in caches)
        expected = in_float32(q.view(count, 8, 4, 128), k, v).flatten(1, 2)
        arguments = q, *caches, pages.int(), torch.full((count,), keys).int().cuda(), parts, o
        peer = "cuDNN, on a contiguous cache", partial(cudnn, q[:, :, None], k, v, enable_gqa=True)
        label = f"{count} x {keys} keys in pages of 16, 32 heads on 8, dim 128"
        timed_row(label, kernels.paged_decode, arguments, expected, *peer)

    for groups, m, n, k in [(8, 16384, 4096, 4096), (64, 16384, 1536, 2048)]:
        a, b, c = random(m, k), random(groups, n, k).mT, random(m, n)
        starts = references.routed_rows(torch, a, b, range(groups + 1))[2].int().cuda()
        expected = references.grouped(torch, a.float(), b.float(), starts)
        peer = "`torch._grouped_mm`", partial(torch._grouped_mm, a, b, offs=starts[1:].clone())
        label = f"{groups} uneven groups, {m} x {n} x {k}, B transposed"
        timed_row(label, kernels.gemm_grouped, (a, b, starts, c), expected, *peer)


def window(shape=(2, 16, 8192, 128), size=1024, sinks=4):
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def sees(batch, head, query, key):
        return (key <= query) & ((key > query - size) | (key < sinks))

    q, k, v, o = (random(*shape) for _ in range(4))
    positions = torch.arange(shape[2], device="cuda")
    mask = sees(0, 0, positions[:, None], positions)
    blocks = create_block_mask(sees, None, None, shape[2], shape[2])
    flex = partial(torch.compile(flex_attention), q, k, v, block_mask=blocks)
    flops = 4 * shape[0] * shape[1] * shape[3] * int(mask.sum())
    ours = partial(windowed_attention, q, k, v, o, size, sinks)
    own, peer = race(flops, ours, o, in_float32(q, k, v, attn_mask=mask), [flex])
    table("Batch, heads, length, dim", "Window, sinks", "TFLOP/s", "Compiled FlexAttention", "Ratio")
    row(str(shape)[1:-1], f"{size}, {sinks}", f"{own:.0f}", *against(own, peer))


@te.kernel
def to_float8(X, Y, *, BLOCK=2048):
    for i in te.grid(te.cdiv(X.shape[0], BLOCK)):
        te.store(Y, (i * BLOCK,), te.load(X, (i * BLOCK,), (BLOCK,)))


def decouple(n=2**27):
    x, y = random(n, dtype=torch.float32), random(n, dtype=torch.float8_e4m3fn)
    runs = {f"`decouple={flag}`": partial(to_float8, x, y, decouple=flag) for flag in (True, False)}
    for run in runs.values():
        y.view(torch.uint8).zero_()
        run()
        assert torch.equal(y.view(torch.uint8), x.to(y.dtype).view(torch.uint8))
    runs["torch"] = partial(y.copy_, x)
    table(*runs)
    row(*(f"{5 * n / timing.median / 1e9:.0f} GB/s" for timing in time_interleaved(list(runs.values()), 30)))


PARTS = {
    "gemm": partial(gemms, GEMM_SHAPES),
    "other": partial(gemms, OTHER_SHAPES),
    "fresh": partial(gemms, FRESH_SHAPES),
    "variations": variations,
    "attention": attention,
    "backward": backward,
    "serving": serving,
    "window": window,
    "decouple": decouple,
}

if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}: medians of 30, interleaved, cold L2")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
