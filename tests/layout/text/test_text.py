import random

import numpy as np
import pytest

from tests.layout.examples import RMSNORM, offsets, on_each_dim, packed, random_distribution
from tileexplore import layout as L

tensor_layouts = pytest.importorskip("tensor_layouts")
CUTE = "Sw<3,3,3> o _0 o (_8,_64):(_64,_1)"
CK = """constexpr auto d = make_static_tile_distribution(ck_tile::tile_distribution_encoding<
    sequence<>,  // no replicas
    tuple<sequence<S::Repeat, 2, get_warp_size() / 8, 4>, ck_tile::sequence<N / (2 * 8 * 4), 2, 8, 5u - 1>>,
    tuple<sequence<1, 2>, sequence<1, 2>>, /* warp and lane */
    tuple<sequence<1, 1>, sequence<2, 2>>,
    sequence<1, 1, 2, 2>,
    sequence<0, 3, 0, 3>>{});"""
CONSTANTS = {"Repeat": 4, "N": 256, "get_warp_size": 64}
BLOCKED = (
    "#ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [1, 0]}>"
)
LINEAR = """#linear = #ttg.linear<{register = [[0, 1], [8, 0], [16, 0]],
    lane = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warp = [[0, 8], [0, 16]], block = []}>"""
PARSERS = [
    (CUTE, L.from_cute),
    ("Sw<3,4,3>_smem_ptr[16b](0x400) o ((_8,_2),_64):((_64,512),_1)", L.from_cute),
    ("((_4,_8),(_2,_2)):((_32,_1),(_16,_8))", lambda text: L.from_cute(text, (16, 8))),
    (CK, lambda text: L.from_ck(text, **CONSTANTS)),
    (BLOCKED, lambda text: L.from_triton(text, (32, 32))),
    (LINEAR, L.from_triton),
]


def random_mode(rng, depth):
    if depth and rng.random() < 0.5:
        return tuple(zip(*(random_mode(rng, depth - 1) for _ in range(rng.randint(1, 2))), strict=True))
    return rng.randint(1, 4), rng.randint(0, 40)


def test_cute_agrees_with_tensor_layouts():
    rng = random.Random(0)
    for _ in range(150):
        shape, stride = zip(*(random_mode(rng, 2) for _ in range(rng.randint(2, 3))), strict=True)
        oracle = tensor_layouts.Layout(shape, stride)
        if rng.random() < 0.5:
            bits = rng.randint(1, 3)
            swizzle = tensor_layouts.Swizzle(bits, rng.randint(0, 3), rng.choice([bits, bits + 1, -bits]))
            oracle = tensor_layouts.compose(swizzle, oracle)
        desc = L.from_cute(str(oracle))
        assert desc.get_lengths() == [tensor_layouts.size(mode) for mode in shape]
        for _ in range(10):
            index = [rng.randrange(length) for length in desc.get_lengths()]
            assert desc.calculate_offset(index) == oracle(*index) < desc.get_element_space_size()
        assert L.from_cute(L.to_cute(desc)) == desc


@pytest.mark.parametrize(
    "text",
    [
        "S<3,3,3> o 0 o (8,64):(64,1)",
        "Swizzle<3, 3, 3> ∘ (8, 64) : (64, 1)",
        "Sw<3,4,3> o smem_ptr[16b](unset) o (_8,_64):(_64,_1)",
        "Sw<3,4,3>_smem_ptr[16b](0x7f8800000400) o (_8,_64):(_64,_1):",
    ],
)
def test_cutes_spellings_print_back_as_one(text):
    assert L.to_cute(L.from_cute(text)) == CUTE


def test_cute_offsets_defaults_and_large_layouts():
    assert offsets(L.from_cute("Sw<1,0,1> o _2 o 4:1")).tolist() == [3, 2, 4, 5]
    assert offsets(L.from_cute("3 o (4):(-1)")).tolist() == [3, 2, 1, 0]
    assert L.to_cute(L.from_cute("(2,(3,4))")) == "(_2,(_3,_4)):(_1,(_2,_6))"
    assert L.to_cute(packed(2**20, 2**20)) == "(_1048576,_1048576):(_1048576,_1)"
    assert L.to_cute(on_each_dim(packed(8), L.SliceTransform(8, 2, 6))) == "Sw<0,0,0> o _2 o (_4):(_1)"
    with pytest.raises(L.LayoutError, match="dimension 0 has length 8"):
        L.to_cute(on_each_dim(packed(3), L.ModuloTransform(3, 8)))


def test_distributions_round_trip_through_cute_and_ck():
    rng = random.Random(0)
    for _ in range(50):
        dist = random_distribution(rng)
        assert L.from_ck(L.to_ck(dist)) == dist
        back = L.from_cute(L.to_cute(dist), dist.get_lengths(), warp_size=dist.get_p_lengths()[1])
        assert L.layout_from_distribution(back) == L.layout_from_distribution(dist)


def test_ck_reads_source_with_constants():
    assert L.from_ck(CK, **CONSTANTS) == L.from_ck(CK, N=256, get_warp_size=64, **{"S::Repeat": 4}) == RMSNORM
    with pytest.raises(L.LayoutError, match=r"pass Repeat=\.\.\., N=\.\.\.$"):
        L.from_ck(CK, get_warp_size=64)
    with pytest.raises(L.LayoutError, match="Repeat could be S::Repeat or T::Repeat"):
        L.from_ck(CK.replace("N /", "T::Repeat /"), **CONSTANTS)


def test_triton_blocked_and_linear_agree():
    # Triton's own tests treat these two attributes as the same layout of a 32x32 tensor.
    assert L.from_triton(BLOCKED, shape=(32, 32)) == L.from_triton(LINEAR)
    assert L.from_triton(BLOCKED).get_lengths() == [8, 32]


@pytest.mark.parametrize("shape", [(64, 16), (16, 8), (4, 2)])
def test_triton_blocked_repeats_over_large_tensors_and_wraps_round_small_ones(shape):
    text = """#triton_gpu.blocked<{sizePerThread=[2,2], threadsPerWarp=[8,4], warpsPerCTA=[2,1], order=[0,1],
        CTAsPerCGA=[1,1], CTAOrder=[1,0]}>"""
    table = L.from_triton(text, shape).calculate_all_indices()
    repeats = max(shape[1] // 8, 1), max(shape[0] // 32, 1)
    warp, lane1, lane0, repeat1, repeat0, own1, own0 = np.indices((2, 4, 8, *repeats, 2, 2))
    x = np.stack([32 * repeat0 + 16 * warp + 2 * lane0 + own0, 8 * repeat1 + 2 * lane1 + own1], -1) % shape
    np.testing.assert_array_equal(table, x.reshape(64, -1, 2))


@pytest.mark.parametrize(("text", "parse"), PARSERS)
def test_spacing_comments_and_line_ends_make_no_difference(text, parse):
    messy = "\ufeff // pasted\r" + text.replace("\n", "\r\n").replace(",", " /* , */\t,\u00a0\\\r\n") + "\n\n"
    assert parse(messy) == parse(text)


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (L.from_cute, "(4,8):(1,(2,3))", r"mode 1 has shape _8 but stride \(_2,_3\)"),
        (L.from_cute, "(4,0):(1,4)", "mode 1"),
        (L.from_cute, "(4,8):\n(1,?)", r"line 2, column 4: '\?' is known only at run time"),
        (L.from_cute, "Sw<3,3> o 8:1", "3 numbers"),
        (L.from_cute, "Sw<1,999999999999,1> o 8:1", "62 bits"),
        (L.from_cute, "(" * 5000, "nest too deeply"),
        (L.from_cute, "9" * 5000, "too large"),
        (L.from_cute, "(4294967296,4294967296)", "too large"),
        (L.from_cute, "(" + "1," * 100 + ")", "too long"),
        (L.from_cute, "(" + " " * 20_001 + "1)", "limit is 20000"),
        (L.from_cute, "8:1 /* open", "never closed"),
        (L.from_cute, None, "must be a str"),
        (lambda text: L.from_cute(text, (8, 8)), "(8,4):(1,8)", "dimension 1 of the tile has length 8"),
        (L.from_ck, "print(1)", "found 0"),
        (L.from_ck, "tile_distribution_encoding<sequence<1 / 0>", "division by zero"),
        (L.from_ck, "tile_distribution_encoding<sequence<" + "-" * 5000, "nest too deeply"),
        (L.from_triton, BLOCKED.replace("[1, 2]", "[1, 3]"), r"sizePerThread\[1\] must be a power of two"),
        (L.from_triton, BLOCKED.replace("order", "CTAOrder"), "needs the field order"),
        (L.from_triton, LINEAR.replace("[8, 0]", "[4, 0]"), "length 32, but the layout's bases miss index 8"),
        (L.from_triton, LINEAR.replace("block = []", "block = [[32, 0]]"), "several blocks"),
        (L.from_triton, "#ttng.tensor_memory_encoding<blockM = 128>", "tensor_memory_encoding .* not known"),
        (L.from_triton, BLOCKED.replace("order", "twist = 1, order"), "no field 'twist'"),
        (L.from_triton, "tensor<8x8xf32, #mma>", "column 17: the alias '#mma' is not defined"),
        (L.from_triton, "tensor<8x8xf32>", "has no layout"),
        (L.from_triton, "#a = #ttg.slice<{dim = 0, parent = #a}>", "defined by itself"),
        (L.from_triton, f"#a = {BLOCKED}\n#b = {BLOCKED}", "defines 2 layouts"),
        (L.from_triton, f"#a = {BLOCKED}\ntensor<8x8xf32, #a>\ntensor<8x4xf32, #a>", "has 2 types"),
        (lambda text: L.from_triton(text, (4, 4)), f"tensor<8x8xf32, {BLOCKED}>", "has the shape"),
        (L.from_cute, "(4,8):(_1@0,2)", "needs a basis"),
        (L.from_cute, "TiledCopy\n  Tiler_MN: (_4,_4)", "no line for TiledLayout_TV"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_text_says_what_and_where(parse, text, message):
    with pytest.raises(L.LayoutError, match=message):
        parse(text)
