"""Random encodings, and a compiled module, against the installed Triton."""

import random

import pytest

from tests.fuzz.mutations import SCALE
from tests.layout.text.test_pasted import assert_has_bases
from tileexplore import layout as L
from tileexplore.layout.text.ttgir import Ttgir

triton = pytest.importorskip("triton")
gl = pytest.importorskip("triton.experimental.gluon.language")
tl = triton.language


def split(rng, total, rank):
    counts = [1] * rank
    for _ in range(total.bit_length() - 1):
        counts[rng.randrange(rank)] *= 2
    return counts


def blocked(rng, rank):
    counts = [split(rng, total, rank) for total in (rng.choice([1, 4, 8]), 32, rng.choice([1, 4, 8]))]
    return gl.BlockedLayout(*counts, rng.sample(range(rank), rank))


def mma(rng, rank):
    return gl.NVMMADistributedLayout([2, 0], split(rng, 8, rank), [1, 16, 8][-rank:])


def wgmma(rng, rank):
    return gl.NVMMADistributedLayout(
        [3, 0], rng.choice([[4, 1], [4, 2], [8, 1]]), [16, rng.choice([8, 64]), 16]
    )


def mfma(rng, rank):
    shape, tiles = (
        rng.choice([[16, 16, 16], [32, 32, 8]]),
        [1] * (rank - 2) + split(rng, rng.choice([1, 4]), 2),
    )
    bits = rng.choice([32, 64]) if shape[0] == 16 else 32
    return gl.amd.AMDMFMALayout(3, shape, rng.random() < 0.5, split(rng, 4, rank), bits, tiles)


def wmma(rng, rank):
    return gl.amd.AMDWMMALayout(
        rng.choice([1, 2]), rng.random() < 0.5, split(rng, 4, rank), [16, 16, 16], [1] * rank
    )


def operand(rng, rank):
    make = rng.choice([mma, mfma, wmma, blocked] + [wgmma] * (rank == 2))
    parent = make(rng, rank)
    width = 0 if make is blocked else 16 if make is wmma and parent.version == 1 else rng.choice([4, 8])
    return gl.DotOperandLayout(0 if make is wgmma else rng.randrange(2), parent, width)


def sliced(rng, rank):
    return gl.SliceLayout(rng.randrange(rank + 1), rng.choice([blocked, mma, mfma, operand])(rng, rank + 1))


def swizzled(rng, rank):
    return gl.SwizzledSharedLayout(*(2 ** rng.randrange(4) for _ in range(3)), rng.sample(range(rank), rank))


def nvmma(rng, rank):
    return gl.NVMMASharedLayout(
        rng.choice([0, 32, 64, 128]), rng.choice([16, 32]), rank, rank == 2 and rng.random() < 0.5
    )


RANKS = {blocked: [1, 2, 3], wgmma: [2], sliced: [1, 2], swizzled: [1, 2, 3]}


@pytest.mark.parametrize("make", [blocked, mma, wgmma, mfma, wmma, operand, sliced, swizzled, nvmma])
def test_random_encodings(make):
    from triton._C.libtriton import gluon_ir, ir

    if make in (swizzled, nvmma):
        pytest.importorskip("triton", "3.7", reason="older ones give no bases for shared memory")
    context = ir.context()
    ir.load_dialects(context)
    builder, rng = gluon_ir.GluonOpBuilder(context), random.Random(0)
    for _ in range(round(12 * SCALE)):
        rank = rng.choice(RANKS.get(make, [2, 3]))
        layout = make(rng, rank)
        sizes = [64, 128, 512] if make is nvmma else [2, 16, 64, 128]["WMMA" in repr(layout) :]
        shape = [rng.choice([1, 4]), rng.choice(sizes), rng.choice(sizes)][-rank:]
        linear = builder.to_linear_layout(layout._to_ir(builder), shape)
        if hasattr(linear, "offset_bases"):
            bases = {"offset": linear.offset_bases}
        else:
            bases = {"register": linear.reg_bases, "lane": linear.lane_bases, "warp": linear.warp_bases}
        for text in (repr(layout), repr(linear)):
            try:
                assert_has_bases(L.from_triton(text, shape), bases, shape)
            except AssertionError:
                pytest.fail(f"{text} over {shape} should have {bases}")


@triton.jit
def matmul(a, b, c, K, B: tl.constexpr):
    r = tl.arange(0, B)
    at, acc = r[:, None] * B + r[None, :], tl.zeros((B, B), tl.float32)
    for k in range(K):
        acc += tl.dot(tl.load(a + at + k * B * B, mask=r[:, None] < K), tl.load(b + at + k * B * B))
    total = tl.sum(acc, 1)
    tl.store(c + at, tl.where(acc > 0, acc, total[:, None]).to(tl.float16))


@pytest.mark.parametrize("capability", [pytest.param(80, marks=pytest.mark.thorough), 90])
def test_every_value_of_a_module_has_the_type_that_mlir_gives_it(capability, tmp_path, monkeypatch):
    from triton._C.libtriton import ir
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    signature = {"a": "*fp16", "b": "*fp16", "c": "*fp16", "K": "i32", "B": "constexpr"}
    aligned = {(k,): [["tt.divisibility", 16]] for k in range(3)}
    source = triton.compiler.ASTSource(matmul, signature, {"B": 64}, aligned)
    target = GPUTarget("cuda", capability, 32)
    text = triton.compile(source, target).asm["ttgir"]
    (tmp_path / "kernel.ttgir").write_text(text, encoding="utf-8")
    context, types = ir.context(), []
    ir.load_dialects(context)
    triton.compiler.compiler.make_backend(target).load_dialects(context)
    parsed = ir.parse_mlir_module(str(tmp_path / "kernel.ttgir"), context)
    parsed.walk(
        lambda op: types.extend(str(op.get_result(k).get_type()) for k in range(op.get_num_results()))
    )

    module = Ttgir(text)
    lines = text.split("\n")
    results = [v for v in module.values if lines[v.line - 1].split()[0].split(":")[0] == v.name.split("#")[0]]
    expected = [module.layout(each) for each in types if each.startswith(("tensor", "!ttg.memdesc"))]
    assert sorted(repr(module.layout(value.type)) for value in results) == sorted(map(repr, expected))
    assert len(module.values) > len(results) > 30  # the others are carried by the loop
