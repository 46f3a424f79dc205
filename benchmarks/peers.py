"""Our matrix kernels beside the vendors', on one GPU. Each result is checked against float32 first.

python -m benchmarks.peers [gemm] [other] [fp8] [gelu] [attention] [window] [decouple]
"""

import math
import sys
from functools import partial
from statistics import geometric_mean

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import gelu, scaled_dot_product_attention

import tileexplore as te
from tests.kernels.attention_variants import windowed_attention
from tileexplore.bench.timing import time_interleaved

GEMM_SHAPES = [
    *[(n, n, n) for n in (1024, 2048, 4096, 8192)],
    (4096, 14336, 4096),
    (128, 8192, 8192),
    (4000, 4104, 4040),
]
OTHER_SHAPES = [
    (512, 512, 512),
    (1536, 1536, 1536),
    (3072, 3072, 3072),
    (5120, 5120, 1024),
    (8192, 768, 3072),
    (16, 4096, 4096),
    (256, 256, 16384),
]
ATTENTION_SHAPES = [(4, 16, 4096, 128), (1, 16, 16384, 128), (4, 32, 4096, 64)]


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda").to(dtype)


def race(label, flops, ours, output, expected, peers, tolerance=2**-7):
    """Prints one row of a table, and gives our speed as a multiple of the first peer's."""
    output.fill_(math.nan)
    ours()
    error = (output.float() - expected).abs().max() / expected.abs().max()
    assert error <= tolerance, f"{label}: off by {error:.2g} of the largest result"
    own, *others = (timing.median for timing in time_interleaved([ours, *peers.values()], 30))
    cells = [
        f"{name} {flops / time / 1e12:.0f} ({time / own:.3f}x)"
        for name, time in zip(peers, others, strict=True)
    ]
    print(f"{label:48}{own * 1e6:8.1f} us {flops / own / 1e12:5.0f} TFLOP/s   " + "   ".join(cells))
    return others[0] / own


def gemms(shapes):
    ratios = []
    for m, n, k in shapes:
        a, b, c = random(m, k), random(k, n), random(m, n)
        compiled = te.kernels.gemm.compile(a, b, c)
        label = f"{m} x {n} x {k}, tile {compiled.constants['BM']} x {compiled.constants['BN']}"
        chosen = {key: getattr(compiled.options, key) for key in ("cluster", "split")}
        label += "".join(f", {key} {count}" for key, count in chosen.items() if count)
        peers = {"cuBLAS": partial(torch.matmul, a, b, out=c)}
        ratios.append(race(label, 2 * m * n * k, partial(compiled, a, b, c), c, a.float() @ b.float(), peers))
        assert not compiled.resources.spill_bytes and not compiled.binary.notes
    print(f"geometric mean {geometric_mean(ratios):.3f}x, least {min(ratios):.3f}x")


def fp8(n=8192):
    a, b, c = random(n, n, dtype=torch.float8_e4m3fn), random(n, n, dtype=torch.float8_e4m3fn).T, random(n, n)
    one, expected = torch.ones((), device="cuda"), a.float() @ b.float()
    for precision in ("full", "fast"):
        peer = partial(
            torch._scaled_mm, a, b, one, one, out_dtype=c.dtype, use_fast_accum=precision == "fast"
        )
        ours = partial(te.kernels.gemm, a, b, c, precision=precision)
        race(f"e4m3 {n} cubed, {precision}", 2 * n**3, ours, c, expected, {"cuBLASLt": peer}, 2**-5)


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
        "torch, three ops": lambda: gelu(a @ b + bias),
        "addmm and gelu": lambda: gelu(torch.addmm(bias, a, b)),
    }
    expected = gelu(a.float() @ b.float() + bias)
    race(f"bias and GELU, {n} cubed", 2 * n**3, partial(linear_gelu, a, b, bias, c), c, expected, peers)


def sdpa(backend, *tensors, **keywords):
    with sdpa_kernel(backend):
        return scaled_dot_product_attention(*tensors, **keywords)


def in_float32(q, k, v, **keywords):
    return sdpa(SDPBackend.EFFICIENT_ATTENTION, q.float(), k.float(), v.float(), **keywords)


def attention():
    ratios = []
    for shape in ATTENTION_SHAPES:
        q, k, v, o = (random(*shape) for _ in range(4))
        for causal in (False, True):
            backends = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "FlashAttention-2": SDPBackend.FLASH_ATTENTION}
            peers = {
                name: partial(sdpa, backend, q, k, v, is_causal=causal) for name, backend in backends.items()
            }
            flops = (2 if causal else 4) * math.prod(shape) * shape[2]
            ours, expected = (
                partial(te.kernels.attention, q, k, v, o, causal=causal),
                in_float32(q, k, v, is_causal=causal),
            )
            ratios.append(race(f"{shape}, {'causal' if causal else 'full'}", flops, ours, o, expected, peers))
    print(f"geometric mean {geometric_mean(ratios):.3f}x cuDNN")


def window(shape=(2, 16, 8192, 128), size=1024, sinks=4):
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def sees(batch, head, query, key):
        return (key <= query) & ((key > query - size) | (key < sinks))

    q, k, v, o = (random(*shape) for _ in range(4))
    positions = torch.arange(shape[2], device="cuda")
    mask = sees(0, 0, positions[:, None], positions)
    blocks = create_block_mask(sees, None, None, shape[2], shape[2])
    peers = {"FlexAttention": partial(torch.compile(flex_attention), q, k, v, block_mask=blocks)}
    flops, ours = (
        4 * shape[0] * shape[1] * shape[3] * int(mask.sum()),
        partial(windowed_attention, q, k, v, o, size, sinks),
    )
    race(f"{shape}, window {size}, {sinks} sinks", flops, ours, o, in_float32(q, k, v, attn_mask=mask), peers)


@te.kernel
def to_float8(X, Y, *, BLOCK=2048):
    for i in te.grid(te.cdiv(X.shape[0], BLOCK)):
        te.store(Y, (i * BLOCK,), te.load(X, (i * BLOCK,), (BLOCK,)))


def decouple(n=2**27):
    x, y = random(n, dtype=torch.float32), random(n, dtype=torch.float8_e4m3fn)
    runs = {f"decouple={flag}": partial(to_float8, x, y, decouple=flag) for flag in (True, False)}
    for run in runs.values():
        y.view(torch.uint8).zero_()
        run()
        assert torch.equal(y.view(torch.uint8), x.to(y.dtype).view(torch.uint8))
    runs["torch"] = partial(y.copy_, x)
    for name, timing in zip(runs, time_interleaved(list(runs.values()), 30), strict=True):
        print(f"float32 to e4m3, {n} cells, {name:16}{5 * n / timing.median / 1e9:5.0f} GB/s")


PARTS = {
    "gemm": partial(gemms, GEMM_SHAPES),
    "other": partial(gemms, OTHER_SHAPES),
    "fp8": fp8,
    "gelu": epilogue,
    "attention": attention,
    "window": window,
    "decouple": decouple,
}

if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}: medians of 30, interleaved, cold L2")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
