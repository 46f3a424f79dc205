"""The simulator knows only what an unaligned access means. Here g++ runs the CUDA that carries it out."""

import ctypes
import itertools
import re

import numpy as np
import pytest

import tileexplore as te
from tests.codegen.cuda.on_cpu import CpuModule
from tests.passes.running import thorough

ARENA = 2**16
FILL = 7


@te.kernel
def move(X, Y, row, column, to_row, to_column, *, SHAPE):
    te.store(Y, (to_row, to_column), te.load(X, (row, column), SHAPE, fill=FILL))


@te.kernel
def move_first(X, Y, row, column, to_row, to_column, *, SHAPE):
    te.store(Y, (0, 0), te.load(X, (0, 0), SHAPE, fill=FILL))


class Warps:
    """A kernel of one block on the CPU, with all its tensors in one arena."""

    def __init__(self, compiled, directory):
        module = compiled.lowering.at("thread")
        (self.function,) = (op for op in module.region.ops if op.name == "thread.func")
        values = ", ".join(f"arguments[{k}]" for k in range(len(self.function.region.params)))
        after = f"void one_thread() {{ {self.function.attrs['name']}_kernel({values}); }}\n"
        self.module = CpuModule(module, directory, '#include "warp.h"\n', after)

    def run(self, arena, **named):
        """How often each byte was read, and written."""

        def value(name):
            if isinstance(given := named.get(name), np.ndarray):
                return given.ctypes.data
            if found := re.fullmatch(r"(\w+)_(size|step)(\d)", name):
                tensor = named[found[1]]
                return (tensor.shape if found[2] == "size" else tensor.strides)[int(found[3])]
            return given

        values = np.array([value(param.name) for param in self.function.region.params], np.int64)
        reads, writes = np.zeros((2, ARENA), np.int32)
        numbers = (1, self.function.attrs["threads"] // 32, values, arena, ARENA, reads, writes)
        numbers = (n.ctypes.data if isinstance(n, np.ndarray) else n for n in numbers)
        assert self.module.library.launch(*map(ctypes.c_int64, numbers)) == 0
        return reads, writes


def new_arena(rng):
    memory = rng.integers(0, 256, ARENA + 16, np.uint8)
    return memory[-memory.ctypes.data % 16 :][:ARENA]


def view(arena, dtype, start, shape, pitch):
    size = np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, arena, start * size, (pitch * size, size))


def overlap(tensor, origin, shape):
    """Slices of the tensor, and of the window."""
    spans = [
        (min(max(start, 0), extent), max(min(start + length, extent), 0), start)
        for start, length, extent in zip(origin, shape, tensor.shape, strict=True)
    ]
    if any(low >= high for low, high, _ in spans):
        return (slice(0, 0),) * 2, (slice(0, 0),) * 2
    return tuple(slice(a, b) for a, b, _ in spans), tuple(slice(a - s, b - s) for a, b, s in spans)


def check(warps, rng, source, target, origin, to, shape):
    """`source` and `target` are the arguments of `view` after the arena."""
    arena = new_arena(rng)
    expected, wanted, written = arena.copy(), np.zeros(ARENA, np.uint8), np.zeros(ARENA, np.uint8)
    x, y = view(arena, *source), view(arena, *target)
    tile = np.full(shape, FILL, x.dtype)
    inside, part = overlap(x, origin, shape)
    tile[part], view(wanted, *source)[inside] = x[inside], np.iinfo(x.dtype).max
    inside, part = overlap(y, to, shape)
    view(expected, *target)[inside], view(written, *target)[inside] = tile[part], np.iinfo(y.dtype).max
    places = dict(zip(("row", "column", "to_row", "to_column"), (*origin, *to), strict=True))
    reads, writes = warps.run(arena, X=x, Y=y, **places)
    np.testing.assert_array_equal(arena, expected)
    np.testing.assert_array_equal(writes, written != 0)
    assert not reads.reshape(-1, 16)[~wanted.reshape(-1, 16).any(axis=1)].any()


@pytest.mark.usefixtures("no_undefined_behaviour")
@pytest.mark.parametrize(
    ("source", "target", "shape", "options"),
    [
        ("u2", "u2", (1, 1024), {"warps": 2}),
        ("u1", "u4", (6, 112), {"warps": 1}),  # padded both ways, and a thread holds four chunks of Y
        ("u2", "u2", (1, 1536), {"warps": 2}),  # a warp's three vectors make one run
        thorough("u1", "u1", (2, 1024), {"warps": 2}),
        thorough("u4", "u4", (4, 256), {"warps": 2}),
        thorough("u4", "u2", (16, 32), {"warps": 1}),
        thorough("u2", "u2", (64, 8), {"warps": 1}),  # a lane is a run of its own
        thorough("u2", "u2", (3, 100), {"warps": 2}),  # chunks of 8 bytes
        thorough("u2", "u1", (2, 768), {"warps": 1, "vector": 8}),
    ],
)
def test_any_window_of_any_rows(tmp_path, source, target, shape, options):
    rng, (rows, columns) = np.random.default_rng(0), shape
    examples = (view(new_arena(rng), dtype, 1, (3, 5), 7) for dtype in (source, target))
    compiled = move.compile(*examples, 0, 0, 0, 0, SHAPE=shape, **options)
    assert {"ld.unaligned", "st.unaligned"} <= {op.name for op in compiled.lowering.at("thread").walk()}
    warps, middle = Warps(compiled, tmp_path), ARENA // 2 // np.dtype(target).itemsize

    def place(dtype, start, is_whole):
        extent = (
            columns + 3 if is_whole else int(rng.choice([1, 5, columns // 2, columns]) + rng.integers(17))
        )
        column = (
            1 if is_whole else int(rng.choice([0, 0, rng.integers(-20, 20), rng.integers(-columns, columns)]))
        )
        return (dtype, start, (rows + 1, extent), extent + int(rng.integers(3))), (
            int(rng.choice([0, 0, -1, 2])),
            column,
        )

    for shift, trial in itertools.product(range(16), range(12)):
        x, origin = place(source, 16 + shift, trial < 3)
        y, to = place(target, middle + (shift + trial) % 16, trial % 4 == 0)
        check(warps, rng, x, y, origin, to, shape)
    for far in (2**31, -(2**31), 2**32, 2**60, -(2**60)):
        check(warps, rng, x, y, (0, far), to, shape)
        check(warps, rng, x, y, origin, (0, far), shape)


@pytest.mark.usefixtures("no_undefined_behaviour")
@pytest.mark.parametrize(("pitch", "step"), [(600, 8), thorough(602, 2)])
def test_rows_that_are_known_to_start_better_than_they_end(tmp_path, pitch, step):
    rng, shape = np.random.default_rng(0), (2, 512)
    examples = (view(new_arena(rng), "u2", 0, (2, 5), pitch) for _ in "XY")
    warps = Warps(move_first.compile(*examples, 0, 0, 0, 0, SHAPE=shape, warps=2), tmp_path)
    for extent in (*range(1, 20), *range(250, 265), *range(500, 520)):
        x, y = (
            ("u2", start + step * extent, (2, extent + more), pitch) for start, more in ((0, 0), (16000, 3))
        )
        check(warps, rng, x, y, (0, 0), (0, 0), shape)
