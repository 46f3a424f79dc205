"""The kernels of benchmarks/workloads, with the shapes at which they are timed and no data."""

from functools import cache

import tileexplore as te
from benchmarks.workloads import model_kernels, paper_kernels


def half(*shape):
    return te.spec(shape, te.bfloat16)


def single(*shape):
    return te.spec(shape, te.float32)


def ints(*shape):
    return te.spec(shape, te.int32)


def longs(*shape):
    return te.spec(shape, te.int64)


def e4m3(*shape):
    return te.spec(shape, te.float8_e4m3fn)


_HEADS, _ROWS = half(64, 4096, 128), single(64, 4096)
_PAGES, _QUERIES = half(16384, 16, 8, 128), half(64, 8, 4, 128)
ARGUMENTS = {
    "attention_backward": (*[_HEADS] * 4, _ROWS, _ROWS, single(64, 4096, 128), _HEADS, _HEADS, 0.1),
    "paged_decode": (_QUERIES, _PAGES, _PAGES, ints(64, 256), ints(64), _QUERIES, 0.1),
    "moe_gemm": (half(8192, 4096), half(8, 4096, 4096), ints(16896), ints(132), half(16384, 4096)),
    "fp8_blockwise": (e4m3(4096, 7168), e4m3(4096, 7168), single(4096, 56), single(32, 56), half(4096, 4096)),
    "swiglu": (half(4096, 4096), *[half(4096, 14336)] * 3),
    "cross_entropy": (half(8192, 50257), longs(8192), single(8192)),
    "rmsnorm_backward": (
        half(32768, 4096), half(4096), single(32768), half(32768, 4096), half(32768, 4096), single(512, 4096)
    ),
    "dropout_residual": (*[half(2**26)] * 3, 0.1, 7),
    "varlen_attention": (*[half(32768, 16, 128)] * 3, ints(17), half(32768, 16, 128), 4096, 0.1),
    "linear_attention": (*[half(128, 4096, 128)] * 4, 0.1),
    "mla_decode": (half(64, 128, 576), half(64, 4096, 576), ints(64), half(64, 128, 512), 0.1),
    "conv2d": (half(128, 28, 28, 256), half(256, 3, 3, 256), half(100352, 256)),
    "mamba_chunk_scan": (
        half(4, 4096, 80, 64), *[half(4, 4096, 128)] * 2, *[single(4, 80, 4096)] * 2,
        half(4, 16, 80, 64, 128), single(80), half(4, 4096, 80, 64),
    ),
    "threshold_attention": (*[half(32, 8192, 128)] * 4, 0.1, 10.0),
    "lora_sgmv": (
        half(16384, 4096), half(16, 16, 4096), half(16, 4096, 16), ints(16384), ints(264, 3),
        half(16384, 4096), 2.0,
    ),
    "linear_cross_entropy_backward": (
        half(2048, 768), half(50257, 768), ints(2048), single(2048), single(2048, 768), single(50257, 768)
    ),
    "rope_append": (
        half(16384, 48, 128), single(8192, 128), longs(16384), longs(16384), half(16384, 32, 128),
        *[half(2048, 16, 8, 128)] * 2,
    ),
    "embedding_backward": (half(32768, 2880), longs(32768), single(32000, 2880), 0),
}  # fmt: skip


@cache
def compiled(name, target="sm_90", **settings):
    kernel = getattr(model_kernels, name, None) or getattr(paper_kernels, name)
    return kernel.compile(*ARGUMENTS[name], target=target, **settings)
