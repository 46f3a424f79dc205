"""What the time model is fitted to and judged on: kernels, arguments, and settings near the defaults."""

import itertools
import random
from functools import partial

import torch

from benchmarks.timing.kernels import CALLS
from benchmarks.workloads.harness import CASES
from tileexplore.kernels.registry import LIBRARY

_ROWS = [(4096, 1024), (2000, 8192), (300, 20000)]
# Beside each library kernel's usual shape.
SHAPES = {
    **dict.fromkeys(("add", "softmax", "layernorm"), _ROWS),
    **dict.fromkeys(("transpose", "rmsnorm", "cast_fp8", "add_rmsnorm", "cumsum"), _ROWS[:2]),
    "topk": [(4096, 1024, 16)],
    "gemm": [(1024, 1024, 1024), (1280, 1792, 8192), (4000, 4104, 4040), (256, 256, 16384)],
    "gemm_batched": [(256, 256, 256, 128)],
    "gemm_split_k": [(512, 512, 16384, 8)],
    "gemv": [(4096, 4096)],
    "gemv_int4": [(4096, 4096)],
    "gemm_int4": [(16, 14336, 4096)],
    "conv2d": [(8, 32, 32, 128, 256, 3, 3)],
    "attention": [(4, 32, 1024, 64), (1, 8, 2048, 256)],
    "attention_backward": [(2, 16, 1024, 64)],
    "paged_decode": [(4, 32, 8, 8192, 128)],
}
_TILES = {"BM": [64, 128], "BN": [64, 128, 256], "stages": [2, 3, 4]}
_KEYS = {"BM": [64, 128], "BN": [32, 64, 128], "stages": [2, 3]}
# As a user would sweep them: a kernel, a shape, a dtype, fixed settings, and a space.
SWEEPS = [
    *(
        ("gemm", shape, None, {}, _TILES)
        for shape in [(2048, 2048, 2048), (128, 8192, 8192), (6144, 1536, 512)]
    ),
    ("gemm", (768, 3072, 3072), "float16", {}, _TILES),
    ("gemm", (2048, 2048, 2048), "float32", {}, {"BM": [32, 64, 128], "BN": [64, 128], "warps": [4, 8]}),
    (
        "gemm",
        (2048, 2048, 2048),
        "float32",
        {"precision": "tf32", "BK": 32},
        {"BM": [64, 128], "BN": [64, 128]},
    ),
    ("gemm", (4096, 4096, 4096), None, {"target": "sm_80"}, {**_TILES, "BN": [64, 128], "BK": [32]}),
    ("gemm_batched", (64, 512, 512, 512), None, {}, _TILES),
    ("attention", (2, 16, 2048, 128), None, {}, _KEYS),
    ("attention", (4, 16, 4096, 128), None, {"causal": True}, _KEYS),
    ("attention", (2, 16, 2048, 64), None, {"target": "sm_80"}, _KEYS),
    ("softmax", (8192, 4096), None, {}, {"warps": [1, 2, 4, 8, 16], "vector": [2, 8]}),
    ("transpose", (4096, 4096), "float32", {}, {"BM": [16, 32, 64], "BN": [16, 64], "warps": [2, 8]}),
    ("add", (8192, 8192), None, {}, {"BM": [1, 4, 16], "BN": [128, 512], "warps": [1, 4]}),
    ("gemv", (8192, 8192), None, {}, {"BM": [1, 4, 16], "BK": [512, 2048], "warps": [2, 8]}),
]
_ANY = [{"warps": 2}, {"warps": 8}, {"warps": 16}, {"vector": 1}, {"vector": 2}, {"swizzle": "none"}]
_WITH_DOTS = [
    *({"stages": count} for count in (1, 2, 3)),
    *({name: False} for name in ("specialize", "overlap", "pingpong", "persistent")),
    *({"warps": 4}, {"cluster": 2}, {"split": 2}, {"order": "row"}, {"target": "sm_80"}),
]


def nearby(compiled, seed):
    """One change each, in a seeded order: an option, or a tile's extent halved or doubled."""
    sizes = {
        name: value for name, value in compiled.constants.items() if name[0] == "B" and type(value) is int
    }
    changes = [{name: new} for name, value in sizes.items() for new in (value // 2, 2 * value) if new]
    has_dots = any(op.name == "tile.dot" for op in compiled.graph.module.walk())
    changes += [*_WITH_DOTS, *_ANY[1:2], *_ANY[4:]] if has_dots else _ANY
    random.Random(seed).shuffle(changes)
    return changes


def _library(name, shape, dtype=None, fixed=None):
    entry = LIBRARY[name]
    tensors = [
        (torch.randn if spec.dtype.is_float else partial(torch.randint, 256))(spec.shape).to(
            getattr(torch, spec.dtype.name)
        )
        for spec in entry.specs(shape, dtype)
    ]
    with torch.device("cpu"):  # a page table is shuffled by a generator there
        return [partial(entry.kernel, *entry.prepared(tensors), **fixed or {})]


def _narrow_gemm(dtype, result, **fixed):
    a, b = (torch.randn(4096, 4096).mul(3).to(dtype) for _ in "ab")
    return [partial(LIBRARY["gemm"].kernel, a, b.T, torch.empty(4096, 4096, dtype=result), **fixed)]


def problems():
    """By name: what builds the calls on the GPU, and either a sweep's settings or how many changes to try."""
    found = {name: (lambda name=name: CASES[name](small=False).launches, 10) for name in CASES}
    found |= {name: (lambda build=build: [build()], 4) for name, build in CALLS.items()}
    for name, shape, dtype, fixed, space in SWEEPS:
        settings = [dict(zip(space, values, strict=True)) for values in itertools.product(*space.values())]
        found[f"sweep of {name} {shape} {dtype} {fixed}"] = (
            partial(_library, name, shape, dtype, fixed),
            settings,
        )
    for name, entry in LIBRARY.items():
        for shape in [entry.shape, *SHAPES.get(name, ())]:
            found[f"{name} {shape}"] = partial(_library, name, shape), 10 if shape is entry.shape else 3
    found["gemm e4m3"] = partial(_narrow_gemm, torch.float8_e4m3fn, torch.bfloat16), 3
    found["gemm e4m3 fast"] = partial(_narrow_gemm, torch.float8_e4m3fn, torch.bfloat16, precision="fast"), 1
    found["gemm int8"] = partial(_narrow_gemm, torch.int8, torch.int32), 3
    found["gemm float64"] = partial(_library, "gemm", (1024, 1024, 1024), "float64"), 2
    return found
