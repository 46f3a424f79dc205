"""Each mistake gets its own message, and underlines the code at fault."""

import inspect
import re

import numpy as np
import pytest

import tileexplore as te
from tests.lang.running import graph
from tileexplore import lang
from tileexplore.lang import hints

PRELUDE = "def kernel(A, n):\n    x = te.load(A, (0, 0), (4, 8))\n"

# A body with « » around what is underlined, and a part of the message.
MISTAKES = {
    "«te.dot(x, x)»": "dot needs equal inner sizes, but a is 4x8 and b is 4x8",
    "«x @ x.T.astype('float32')»": "a is float16 and b is float32",
    "«te.dot(x, x.T, te.zeros((4, 4), 'float16'))»": "4x4 float32 accumulator, got a 4x4 float16 tile",
    "«te.dot(A, x)»": "dot's a must be a tile, got the tensor A; read a tile from it with te.load",
    "«te.dot(x[None], x)»": "equal inner sizes",
    "y = 1 + («x + x.T»)": "tiles of shapes 4x8 and 8x4 do not broadcast",
    "«A + 1»": "got the tensor A; read a tile",
    "«A.sum»()": "read a tile from it with te.load",
    "«x + np.ones(8)»": "got an array; pass it to the kernel as an argument",
    "«te.load(np.ones(8), 0, 8)»": "an array from outside the kernel",
    "«x & 1»": "& needs integers, got float16",
    "«(x > 0) - (x > 1)»": "- needs numbers, got bool",
    "«te.arange(4) ** -1»": "cast it to a float",
    "«x.astype('int8') + 300»": "300 does not fit int8, which holds -128 to 127",
    "«x.astype('float17')»": "expected a dtype",
    "«x.view('int32')»": "one size, got float16 and int32",
    "«x.reshape(5, -1)»": "cannot reshape a 4x8 float16 tile, which has 32 elements, to (5, -1)",
    "«te.transpose(x, (0, 0))»": "each of the 2 axes once",
    "«te.broadcast_to(x, (8, 8))»": "cannot broadcast a 4x8 float16 tile to 8x8",
    "«x[4]»": "index 4 is outside axis 0 of a 4x8 float16 tile",
    "«x[1.5]»": "must be an integer, got 1.5",
    "«x[True]»": "must be an integer, got True",
    "«x[x > 0]»": "got a 4x8 bool tile; to mask elements, use te.where",
    "«x[n:]»": "index with start + te.arange(length)",
    "«x[:, 5:5]»": "the slice 5:5 leaves nothing of axis 1",
    "«x[te.arange(2), 0]»": "one axis at a time",
    "«te.shuffle(x, te.arange(8))»": "indices with the axes of a 4x8 float16 tile, got a 8 int64 tile",
    "«te.concatenate([x, x.T])»": "differ only along axis 0, got 4x8 and 8x4",
    "«te.concatenate(x, x)»": "needs a list or tuple of tiles",
    "«te.print(x, x)»": "one tile at a time, got 2",
    "«te.print(A)»": "cannot show the tensor A",
    "«te.softmax_online(x, x[:, 0])»": "top must be a number or have the shape (4, 1)",
    "«te.softmax_online(x, scale=1e999)»": "one finite number, got inf",
    "«x[0] = 1»": "cannot be changed in place",
    "«te.sum(x, 2)»": "axis must be a compile-time integer from -2 to 1, got 2",
    "«te.max(x, x)»": "use te.maximum",
    "«max(x)»": "reduce it with te.max",
    "«math.exp(x)»": "use te.exp on a tile",
    "«int(x)»": "needs a scalar",
    "«te.zeros((n, 4))»": "compile-time integers, got (a run-time int, 4); pass it as a keyword-only",
    "«te.zeros((8 / 2, 4))»": "compile-time integers, got (4.0, 4); divide with //",
    "«te.zeros((0, 4))»": "at least 1",
    "«te.zeros((2**15, 2**15))»": "1048576 elements at most",
    "«te.arange(n, n + 8)»": "got a run-time int; write start + te.arange(n)",
    "«te.arange(0, 1.5)»": "compile-time integers, got 1.5",
    "«te.arange(8, 0)»": "te.arange(8, 0, 1) is empty",
    "«te.arange(0, 8, 0)»": "is empty",
    "«te.arange(-1, 8, dtype='uint8')»": "from -1 to 7 does not fit uint8",
    "«te.stack([x, x.T])»": "equal shapes, got 4x8 and 8x4",
    "«te.stack([x, x], 3)»": "from -3 to 2, got 3",
    "«te.program_id»(0)": "no attribute program_id; loop over the tiles with for i, j in te.grid",
    "«te.flip»(x)": "as in x[:, ::-1]",
    "«x.to»(te.float32)": "no attribute to; cast with x.astype",
    "«x.exp»()": "no attribute exp; use te.exp",
    "«x.value»": "a 4x8 float16 tile has no attribute value",
    "«A.side»(0)": "the tensor A has no attribute side",
    "«A.stride»(0)": "take an origin in elements",
    "«A.reshape»(-1)": "to the array before the call",
    "«A.size(0)»": "write T.shape[axis]",
    "«A.dtype.element_ty»": "that of its elements",
    "«te.load(A, (0, 0), (4, 4), other=1)»": "'other'; write fill=",
    "«te.load(A, (0, 0), (4, 8), boundary_check=(0, 1))»": "a tensor's edges need no mask",
    "import itertools\nc = itertools.count()\nfor k in range(n): A[k, 0] = «next(c)»": "count with a",
    "«x.sum(dim=1)»": "write axis=",
    "«np.where(x > 0, x, 0)»": "numpy.where needs compile-time values; use te.where",
    "«np.sum(x)»": "numpy.sum needs compile-time values; use te.sum",
    "«round(n / 3, 2)»": "round(a run-time float, 2) needs compile-time values",
    "x > «0 & x» < 1": "& needs integers, got float16; & and | bind before comparisons",
    "«te.arange(4) > 0 & te.arange(4) < 3»": "so write (a > 0) & (b > 0)",
    "«te.load(A, (0, 0), 4)»": "the shape has 1; give an extent of 1 to each other axis, or index it first",
    "«te.store(A, x, (0, 0))»": "takes the origin before the tile",
    "«A[0:4] = x»": "write a tile with te.store",
    "«x[te.arange(4), te.arange(4)]»": "use te.shuffle(x, columns[:, None])",
    "«te.arange(300, 'int8')»": "does not fit int8",
    "«te.full(4, 0.5, 'int32')»": "cannot fill with 0.5",
    "«te.full(4, -1, 'uint8')»": "cannot fill with -1",
    "«te.cdiv(n, 2.0)»": "two integers",
    "«te.load(A, 0, (4, 4))»": "the tensor A has 2 axes, but the origin has 1",
    "«te.load(A[0], 0, (4, 4))»": "a part of the tensor A has 1 axis, but the shape has 2",
    "«te.load(A, (n / 2, 0), (4, 4))»": "must be an integer, got a run-time float",
    "«te.load(A, (0, 0))»": "te.load(tensor, origin, shape, fill, mask): missing a required argument",
    "«te.store(A, (0, 0), te.arange(4))»": "2 axes, but the tile has 1",
    "«te.store(x, (0, 0), x)»": "te.store needs a tensor, got a 4x8 float16 tile",
    "«A[0, 0, 0]»": "at most 2 indices, got 3",
    "«A[0:4] + 1»": "read a tile from it with te.load",
    "«A[te.arange(4)]»": "use te.gather",
    "«A[0] = 1»": "an index for each of its 2 axes",
    "«A[0, 0] = x»": "one element takes a scalar",
    "«te.gather(A, (x, 0))»": "integer indices",
    "«te.gather(A, (te.arange(4), 0), mask=1)»": "bool mask",
    "«te.scatter(A, (te.arange(4), 0), 1, combine='mul')»": "combine must be",
    "«te.shared(4, 'int8', swizzle='yes')»": "swizzle must be",
    "«te.shared(4, 'int8', pad=-1)»": "pad must be",
    "«te.shared(4, 'int8')[4]»": "index 4 is outside axis 0",
    "«te.copy_async(te.shared((4, 4), 'int8'), A, (0, 0))»": "equal dtypes, got int8 and float16",
    "«te.copy_async(A, A, (0, 0))»": "a shared tensor, then a tensor argument",
    "«te.copy_async(te.shared((4, 4), A.dtype)[:, 0], A[0], 0)»": "only the first axes",
    "«te.distribute(x, 3)»": "tile distribution, got 3",
    "«te.lod»(A)": "tileexplore has no attribute lod; did you mean load?",
    "acc = 1\ny = «accc»": "accc is not defined; did you mean acc?",
    "z = «y»\ny = 1": "y is used before it is set",
    "y = «1 // 0»": "ZeroDivisionError",
    "«n()»": "a run-time int cannot be called",
    "«a, b, c = A.shape»": "expected 3 values to unpack, got 2",
    "«(1, 2)[n]»": "a tuple needs a compile-time index",
    "«math.gcd(n, 4)»": "needs a compile-time value, got a run-time int",
    "if «x > 0»: pass": "a condition must be a scalar, got a 4x8 bool tile",
    "if n: y = 1\nz = «y»": "y is set on only one path of the run-time condition at line 3",
    "if n: x = x.T\nz = «x»": "8x4 float16 tile on one path of the run-time condition at line 3, but a 4x8",
    "y = «x if n else None»": "but None on the other",
    "for k in range(n): y = 1\nz = «y»": "y is set only inside the loop at line 3",
    "for k in range(n): x = «x» + te.zeros(8)": "before the loop at line 3, but a 4x8 float32 tile after",
    "s = 1\nfor k in range(n):\n    «te.zeros(s)»\n    s *= 2": "compile-time integers",
    "s = []\n«for k in range(n): s.append(x)»": "cannot change its size inside the loop at line 4",
    "for k in «range(n / 2)»: pass": "range must be an integer",
    "for k in «range(0, n, 0)»: pass": "cannot be 0",
    "«for k in x: pass»": "cannot unpack or iterate over a 4x8 float16 tile",
    "«[k for k in range(n)]»": "directly in a for statement",
    "«for k in [0] * 5000: pass»": "at most 4096 items",
    "«while True: A[0, 0] = 1»": "never ends",
    "«while (n := n - 1): pass»": "cannot assign",
    "for i in te.grid(n): y = i\nz = «y»": "y is set only inside the grid loop at line 3; store it",
    "s = 0\nfor i in te.grid(n): «s» += i": "s changes inside the grid loop at line 4, whose iterations",
    "for i in te.grid(n):\n    «for j in te.grid(n): pass»": "cannot be inside another",
    "«for i, j in te.grid(n): pass»": "names 2 indices, but the grid has 1",
    "for i in «te.grid(1, 1, 1, 1)»: pass": "1 to 3 extents, got 4",
    "for i in te.grid(n): «break»": "use continue",
    "for i in te.grid(n): «return»": "use continue",
    "«for i in te.grid(int(A[0, 0])): A[i, 0] = 1»": "a grid's extents must come from shapes",
    "while x.sum() > n: n += 1\n«for i in te.grid(n): A[i, 0] = 1»": "a grid's extents must come",
    "if «A[0, 0] > 0»:\n    for i in te.grid(n): A[i, 0] = 1": "around a grid loop must come from shapes",
    "«return x»": "a kernel returns nothing",
    "«assert len(x) == 5, f'{len(x):02} rows of {x.dtype}'»": "assertion failed: 04 rows of float16",
    "«assert A.ndim == 3»": "assertion failed: A.ndim == 3",
    "for i in te.grid(n): «assert i > 0»": "inside a grid loop, assert needs a compile-time condition",
    "«raise ValueError('too wide')»": "ValueError: too wide",
    "if n: «raise ValueError»": "even under a run-time condition",
    "«with n: pass»": "`with` is not supported",
    "«del x»": "`del` is not supported",
    "«global G»": "`global` is not supported",
    "«math.tau = 1»": "cannot assign to an attribute",
    "def f(a): return f(a)\n«f(x)»": "32 deep at most",
    "def f(a): return a\n«f(x, b=1)»": "f(a): got an unexpected keyword argument 'b'",
    "def f(a):\n    if n: return a\ny = «f(x)»": "the result of f is a 4x8 float16 tile on one path",
}


@pytest.mark.parametrize(("body", "message"), MISTAKES.items(), ids=range(len(MISTAKES)))
def test_mistake(body, message):
    marked = PRELUDE + "".join(f"    {line}\n" for line in body.split("\n"))
    with pytest.raises(te.CompileError) as caught:
        graph(marked.replace("«", "").replace("»", ""), np.zeros((4, 8), np.float16), 1)
    loc = caught.value.loc
    assert message in caught.value.message
    underlined = (
        f"{loc.text[: loc.column]}«{loc.text[loc.column : loc.end_column]}»{loc.text[loc.end_column :]}"
    )
    assert underlined == marked.split("\n")[loc.line - 1]


def test_an_error_in_a_helper_shows_each_call():
    source = "def square(x):\n    return x @ x\n\ndef kernel():\n    y = square(te.zeros((2, 3)))\n"
    with pytest.raises(te.CompileError) as caught:
        graph(source)
    assert str(caught.value).split("\n") == [
        "dot needs equal inner sizes, but a is 2x3 and b is 2x3",
        '  File "<string>", line 2, in square',
        "    return x @ x",
        "           ^^^^^",
        '  File "<string>", line 5, in kernel',
        "    y = square(te.zeros((2, 3)))",
        "        ^^^^^^^^^^^^^^^^^^^^^^^^",
    ]


def test_an_error_in_a_helper_on_constants_shows_its_line():
    source = "def f(n):\n    for k in range(n):\n        n //= k\n\ndef kernel():\n    f(2)\n"
    with pytest.raises(te.CompileError, match="ZeroDivisionError") as caught:
        graph(source)
    assert [(at.function, at.line) for at in caught.value.loc.chain()] == [("f", 3), ("kernel", 6)]


def test_a_run_time_value_takes_no_format():
    with pytest.raises(te.CompileError, match="a format needs a compile-time value, got a run-time float"):
        graph("def kernel(s):\n    te.print(f'{s:.2f}')", 0.5)


def test_hints_name_only_what_exists_and_are_for_what_does_not():
    advice = " ".join([*hints._FUNCTIONS.values(), *hints._OF_TENSORS.values(), *hints._KEYWORDS.values()])
    assert set(re.findall(r"\bte\.(\w+)", advice)) <= set(dir(te))
    assert not set(hints._FUNCTIONS) & set(lang.__all__)


def test_a_list_from_outside_is_not_assigned_to():
    with pytest.raises(te.CompileError, match="cannot change a list from outside"):
        graph("G = [[0]]\ndef kernel(n):\n    for k in range(n):\n        G[0][0] += 1", 1)


def test_constants_are_checked():
    source = "def kernel(*, BM):\n    pass"
    with pytest.raises(te.ArgumentError, match="needs a value for the constant BM"):
        graph(source)
    with pytest.raises(te.ArgumentError, match="no constant BN; it has BM"):
        graph(source, BN=1)
    with pytest.raises(te.ArgumentError, match="takes 0 arguments"):
        graph(source, 1, BM=1)


@pytest.mark.parametrize("name", sorted(set(lang.__all__) - {"cdiv"}))
def test_language_functions_are_documented_and_refuse_to_run_outside_a_kernel(name):
    function = getattr(te, name)
    assert function.__doc__ and "kwargs" not in inspect.signature(function).parameters
    with pytest.raises(te.CompileError, match=f"te.{name} works only inside a kernel"):
        function()
