"""Layouts as Triton and CuTe printed them, against those tools' own values."""

import json
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import tileexplore as te
from tests.fuzz.mutations import damaged_texts, survivors
from tests.layout.examples import offsets
from tests.layout.text.test_text import BLOCKED, CK, CONSTANTS, LINEAR
from tileexplore import layout as L
from tileexplore.layout.text.recognise import read_layout

DATA = Path(__file__).parents[2] / "data"
CASES = json.loads((DATA / "pasted_layouts.json").read_text("utf-8"))["cases"]
TEXTS = {case["name"]: case["text"] for case in CASES}
each_case = pytest.mark.parametrize("case", CASES, ids=TEXTS)


def span(bases, rank):
    """The XOR of the bases of each number's set bits."""
    return reduce(
        lambda found, basis: np.concatenate([found, found ^ basis]), bases, np.zeros((1, rank), int)
    )


def assert_has_bases(found, bases, shape):
    if "offset" in bases:
        at = found.calculate_offset(list(span(bases["offset"], len(shape)).T))
        np.testing.assert_array_equal(at, np.arange(2 ** len(bases["offset"])))
        return
    registers = [basis for basis in bases["register"] if any(basis)]
    expected = span(registers + bases["lane"] + bases["warp"], len(shape))
    np.testing.assert_array_equal(found.calculate_all_indices().reshape(-1, len(shape)), expected)
    assert found.get_p_lengths()[-1] == 2 ** len(bases["lane"])


@each_case
def test_each_reads_right(case):
    found = getattr(L, f"from_{case['tool']}")(case["text"], case["shape_argument"])
    assert found.get_lengths() == case["shape"]
    if "bases" in case:
        assert_has_bases(found, case["bases"], case["shape"])
    elif "offsets" in case:
        assert [[at, found.calculate_offset(at)] for at, _ in case["offsets"]] == case["offsets"]
    else:
        table = found.calculate_all_indices()
        assert table.shape == (case["threads"], case["values"], 2)
        assert [[t, v, table[t, v].tolist()] for t, v, _ in case["owners"]] == case["owners"]


@each_case
def test_show_recognises_each_even_as_windows_pastes_it(case):
    options = {"shape": case["shape_argument"]} if case["shape_argument"] else {}
    text = "\ufeff\r\n" + case["text"].replace("\n", "\r\n") + "\r\n"
    expected = getattr(L, f"from_{case['tool']}")(case["text"], case["shape_argument"])
    assert read_layout(text, **options).layout == expected
    data = te.show(case["text"], **options).data
    assert data["title"].lower().startswith(case["tool"])
    assert data["kind"] == ("descriptor" if isinstance(expected, L.TensorDescriptor) else "distribution")


@pytest.mark.parametrize(
    "case", (DATA / "cute_prints.txt").read_text("utf-8").split("== ")[1:], ids=lambda _: ""
)
def test_operands_permutations_and_coordinates_agree_with_cute(case):
    """cute_prints.cpp made the data."""
    options, _, rest = case.partition("\n")
    text, _, numbers = rest.partition("--\n")
    rows, (operand, *shape) = np.loadtxt(numbers.splitlines(), int), options.split()
    if shape:
        found = L.from_cute(text, list(map(int, shape)), operand=operand).calculate_all_indices()[*rows.T[:2]]
    else:
        found = np.transpose(L.from_cute(text).calculate_bottom_index(list(rows.T[:2])))
    np.testing.assert_array_equal(found, rows[:, 2:])


def test_show_takes_what_the_text_knows():
    assert te.show(TEXTS["triton-19"]).data["elementBytes"] == 4
    assert te.show(TEXTS["cute-10"]).data["elementBytes"] == 2
    assert te.show(TEXTS["cute-06"]).data["elementBytes"] is None  # global memory has no banks
    assert te.show(TEXTS["cute-14"], operand="A").data["shape"] == [32, 16]
    assert te.show(CK, constants=CONSTANTS).data["title"] == "Composable Kernel encoding"
    with pytest.raises(L.LayoutError, match="not a layout as Triton"):
        te.show("hello")
    with pytest.raises(L.LayoutError, match="Triton text, which takes no operand="):
        te.show(BLOCKED, operand="A")


def test_register_bases_that_xor_give_an_adaptor():
    text = LINEAR.replace("[8, 0]", "[8, 1]")
    assert L.from_triton(text).calculate_bottom_index([1, 4, 3]) == [9, 8]
    assert te.show(text).data["names"] == ["warp", "lane", "reg"]


def test_stages_views_and_padding_in_shared_memory():
    aliases = TEXTS["triton-18"] + "\n"
    tile = offsets(L.from_triton(aliases, (16, 32)))
    staged = L.from_triton(aliases + "!ttg.memdesc<3x16x32xf16, #shared, #smem, mutable>")
    np.testing.assert_array_equal(offsets(staged), [tile, tile + 512, tile + 1024])
    view = L.from_triton(aliases + "!ttg.memdesc<16x8xf16, #shared, #smem, mutable, 16x32>")
    np.testing.assert_array_equal(offsets(view), tile[:, :8])
    padded = L.from_triton("#ttg.padded_shared<[2:+1, 4:+2] {order = [1, 0], shape = [2, 4]}>")
    assert offsets(padded).tolist() == [[0, 1, 3, 4], [8, 9, 11, 12]]
    old = "#triton_gpu.shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0], hasLeadingOffset = true}>"
    assert L.from_triton(old, (32, 128)) == L.from_triton(TEXTS["triton-21"])


@pytest.mark.parametrize(
    "text",
    [
        "sA: (4,3):(3,1)",
        "gmem_ptr[32b](0x7f00) o (_4,_3):(_3,_1):\n  0.00e+00  1.00e+00\n  3.00e+00 -4.00e+00",
        "raw_ptr(0x00007f00: f32, gmem, align<16>) o (4,3):(3,1) = \n  ( 0.000000, 1.000000 )",
        "tensor(raw_ptr(0x00007f00: f32, generic, align<4>) o (4,3):(3,1), data=\n  [[ 0.0, 1.0, ],",
        '!cute.memref<f32, gmem, align<16>, "(4,3):(3,1)">',
        "counting_iter(0) o (4,3):(3,1)",
    ],
)
def test_what_surrounds_a_cute_layout_is_skipped(text):
    assert L.to_cute(read_layout(text).layout) == "(_4,_3):(_3,_1)"


def test_a_swizzled_pointer_inside_its_period_keeps_its_place():
    whole = offsets(L.from_cute("Sw<3,4,3>_smem_ptr[16b](0x400) o (8,64):(64,1)"))
    np.testing.assert_array_equal(
        offsets(L.from_cute("Sw<3,4,3>_smem_ptr[16b](0x500) o (2,64):(64,1)")), whole[2:4]
    )


def test_dynamic_values_are_given_or_said_to_be_assumed():
    text = "tensor<ptr<f16, gmem> o (?,?{div=16}):(?{i64 div=16},1)>"
    assert L.to_cute(L.from_cute(text, dynamic=[3, 32, 48])) == "(_3,_32):(_48,_1)"
    assert te.show(text).data["title"].endswith("assumed: dynamic=[8, 16, 16]")
    with pytest.raises(L.LayoutError, match="multiple of 16, but got 20"):
        L.from_cute(text, dynamic=[3, 20, 48])


def test_basis_strides_map_to_coordinates():
    for start in ("ArithTuple(_0,64) o {}", "tensor<(0,64) o {}>"):
        text = start.format("((_4,_2),_8):((_1@1,_16@0),_1@0)")
        assert L.from_cute(text).calculate_bottom_index([7, 5]) == [21, 67]
        assert te.show(text).data["lower"]["names"] == ["x0", "x1"]
    assert L.from_cute("(2,3,4):(1@1@0,1@0@0,2@1)").calculate_bottom_index([1, 2, 3]) == [2, 1, 6]


@pytest.mark.parametrize("tool", ["triton", "cute"])
def test_damaged_text_is_read_or_refused(tool):
    samples = [case["text"] for case in CASES if case["tool"] == tool]
    samples += ["ArithTuple(_0,?) o (?,_8):(_1@1,_1@0)", "#ttg.padded_shared<[2:+1] {offset = [[1], [3]]}>"]
    for found in survivors(read_layout, damaged_texts(samples, 400), L.LayoutError):
        assert all(length > 0 for length in found.shape) and len(found.title) < 2000


@pytest.mark.parametrize(
    "piece", ["tensor<", "#a = #ttg.b<", "#a ", "%a, ", "/*", '"', "(", "1x", " ", "1:", "o "]
)
def test_long_damaged_text_is_refused(piece):
    """A search that took quadratic time would not end here."""
    for start in ("", "tensor<", "8:1 "):
        with pytest.raises(L.LayoutError):
            read_layout(start + piece * 100_000 + "?")
