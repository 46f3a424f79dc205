"""The printer and the parser undo each other, and bad text gets an error at its place."""

import numpy as np
import pytest

import tileexplore as te
from tests.lang.running import graph
from tileexplore import dtypes
from tileexplore.ir.core import Constant, Op
from tileexplore.ir.parser import parse
from tileexplore.ir.printer import to_text
from tileexplore.ir.types import Facts
from tileexplore.ir.verifier import verify
from tileexplore.linear.digits import Digit, Layout, Swizzle
from tileexplore.sim.reference import interpret

TEXT = """\
#shared0 = layout<x0=(8:64@offset), x1=(64:1@offset), swizzle=(3, 3, 3)>
#reg0 = layout<reg=(2:1@x1, 2:8@x0), lane=(4:2@x1, 8:1@x0), warp=(4:_)>
tile.module {target="sm_90"} {
  tile.func @größe {privileges=["read", "none"]} (
      %A: tile.tensor<?x?, bf16, space=global, contiguous=1, align=16, forward=true>,
      %n: tile.scalar<i64>,
  ) {
    %S = tile.shared.alloc {swizzle="xor", user=true} : tile.tensor<8x64, bf16, space=shared, #shared0>
    %x = tile.load %A, %n, -4, -inf:bf16 {axes=[0, 1]} : tile.tensor<16x8, bf16, space=reg, #reg0>
    %0 = tile.arange : tile.tensor<8, u8, space=reg>
    %a, %b = scf.for 0, %n, 1, true, 1e-07:f32 : tile.scalar<bool>, tile.scalar<f32> (%k: tile.scalar<i64>, \
%c: tile.scalar<bool>, %d: tile.scalar<f32>) {
      scf.if %c {
        tile.barrier
      } {
      }
      scf.yield false, nan:f32
    }
  }
}
"""


def test_text_survives_a_round_trip_and_means_what_it_says():
    module = parse(TEXT)
    verify(module)
    assert to_text(module) == TEXT
    alloc, load, *_ = module.region.ops[0].region.ops
    digits = [Digit(0, 8, "offset", 64), Digit(1, 64, "offset", 1)]
    assert alloc.result.layout == Layout(digits, Swizzle(3, 3, 3))
    assert load.args[0].tensor.facts == Facts(contiguous=1, align=16, forward=True)
    assert load.args[2:] == (Constant(-4, dtypes.int64), Constant(-np.inf, dtypes.bfloat16))
    assert (load.attrs, load.result.name, load.loc.line) == ({"axes": (0, 1)}, "x", 9)


def test_comments_blank_lines_and_crlf_are_skipped():
    assert to_text(parse("\n// a note\n" + TEXT.replace("\n", " // a note\r\n\r\n"))) == TEXT


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -3,
        2**64 - 1,
        1e30,
        -0.0,
        'a "b" // \\ \n é',
        dtypes.bool,
        (),
        ((1, "x"), (None,)),
        Layout([]),
    ],
)
def test_attributes_round_trip(value):
    assert repr(parse(to_text(Op("any.op", attrs={"key": value}))).attrs["key"]) == repr(value)


@pytest.mark.parametrize(
    "type", ["thread.array<8, e4m3>", "tile.handle<tensor_map>", "tile.tensor<(), f32, space=global>"]
)
def test_types_round_trip(type):
    assert to_text(parse(f"%0 = any.op : {type}")) == f"%0 = any.op : {type}\n"


def test_a_parsed_kernel_still_runs():
    def kernel(X, Y):
        for i in te.grid(X.shape[0]):
            x = te.load(X[i], 0, 4)
            while te.sum(x) > 1:
                x = x / 2 if i else x - 1
            te.store(Y[i], 0, x)

    x, y = np.full((2, 4), 2.0), np.ones((2, 4))
    text = to_text(graph(kernel, x, y).module)
    assert to_text(parse(text)) == text
    interpret(parse(text), [x, y])
    assert y.tolist() == [[0] * 4, [0.25] * 4]


@pytest.mark.parametrize(
    ("text", "message", "column"),
    [
        ("", "expected an op, got the end of the text", 0),
        ("a.b %x", "expected a value that is defined here, got %x", 4),
        ("%x = a.b", "expected 1 result types, got 0", 5),
        ("%x = a.b : tile.scalar<f33>", "expected a dtype", 23),
        ("%x, %x = a.b : tile.scalar<i8>, tile.scalar<i8>", "expected a new name", 4),
        ("a.b 300:u8", "fits uint8", 4),
        ("a.b {k=#reg0}", "a layout that is defined above", 7),
        ("a.b {", "expected an op, got the end", 5),
        ("a.b\na.b", "expected the end of the text", 0),
        ("a.b {\n" * 500, "nested regions", 0),
    ],
    ids=range(10),
)
def test_bad_text(text, message, column):
    with pytest.raises(te.CompileError, match=message) as caught:
        parse(text)
    assert caught.value.loc.column == column
