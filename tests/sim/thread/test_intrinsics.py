"""Each instruction against the PTX manual's formulas, written out element by element."""

from itertools import product

import numpy as np
import pytest

from tests.sim import probes
from tests.sim.programs import TRUE, Kernel, small_integers
from tileexplore import dtypes as dt
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.elementwise import ELEMENTWISE, evaluate
from tileexplore.ir.ops import mesh, thread
from tileexplore.ir.types import ArrayType, HandleType, ScalarType
from tileexplore.sim.thread.intrinsics import MEANINGS
from tileexplore.sim.thread.intrinsics.registers import elementwise


def a_cell(lane, i):
    return lane // 4 + (8 if i in (2, 3, 6, 7) else 0), lane % 4 * 2 + i % 2 + (8 if i >= 4 else 0)


def b_cell(lane, i):
    return lane % 4 * 2 + i % 2 + (8 if i >= 2 else 0), lane // 4


def c_cell(lane, i):
    return lane // 4 + (8 if i >= 2 else 0), lane % 4 * 2 + i % 2


def matrix(registers, cell, shape):
    result = np.full(shape, np.nan)
    for lane, i in np.ndindex(registers.shape):
        result[cell(lane, i)] = registers[lane, i]
    return result


def swizzle_of(address, span):
    chunk_bits = {0: 0, 32: 1, 64: 3, 128: 7}[span]
    return address ^ ((address >> 7 & chunk_bits) << 4)


def test_every_thread_op_has_a_meaning():
    names = {info.name for info in (*thread.OPS, *mesh.THREAD_OPS) if not info.name.startswith("host.")}
    assert names - {"thread.func"} == set(MEANINGS)


@pytest.mark.parametrize("dtype", [dt.bool, dt.int8, dt.int32, dt.uint64, dt.float32, dt.bfloat16], ids=str)
def test_quick_arithmetic_is_the_reference_arithmetic(dtype):
    values = np.array([0, 1, -1, 7, -128, 127, 33, 2**31 - 1, -(2**31)]).astype(dtype.dtype)
    for name, info in ELEMENTWISE.items():
        if info.arity == 2 and dtype.kind in info.kinds.split():
            result, operand = dt.bool if info.gives_bool else dtype, Value(ScalarType(dtype))
            function = elementwise(Op(name, (operand, operand), (Value(ScalarType(result)),)))
            expected = evaluate(name, [values[:, None], values], result)
            with np.errstate(all="ignore"):
                one_by_one = np.array([[function(a, b) for b in values] for a in values])
                for got in (one_by_one, function(values[:, None], values)):
                    assert got.dtype == expected.dtype
                    np.testing.assert_allclose(got.astype(float), expected.astype(float), 1e-6, err_msg=name)


@pytest.mark.parametrize("dtype", [dt.float16, dt.bfloat16], ids=str)
def test_mma_sync(dtype):
    k = probes.mma(dtype)
    k.run()
    a, b, c, out = k.arrays.values()
    for i, j in product(range(2), repeat=2):
        left = matrix(a[:, 8 * i : 8 * i + 8], a_cell, (16, 16))
        right = matrix(b[:, 4 * j : 4 * j + 4], b_cell, (16, 8))
        before, after = (matrix(x[:, 8 * i + 4 * j :][:, :4], c_cell, (16, 8)) for x in (c, out))
        np.testing.assert_array_equal(after, before + left @ right)


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("build", [probes.ldmatrix, probes.stmatrix])
def test_matrix_moves(build, count, transpose):
    k = build(count, transpose)
    k.run()
    x, out = (array.view(np.int16) for array in k.arrays.values())
    shared, registers = (x, out) if build is probes.ldmatrix else (out, x)
    assert np.count_nonzero(out) == 128 * count
    for lane, address, index, e in np.ndindex(32, 2, count, 2):
        row, column = (lane // 4, lane % 4 * 2 + e)[:: -1 if transpose else 1]
        pointed = ((8 * index + row) * 5 + 3) % 32 + 32 * address
        assert registers[lane, (address * count + index) * 2 + e] == shared[pointed, column]


@pytest.mark.parametrize(("corner", "offset"), [((2, 8), 0), ((9, 64), 0), ((-3, -8), 0), ((2, 8), 384)])
@pytest.mark.parametrize("swizzle", probes.SWIZZLES)
def test_tma_load(swizzle, corner, offset):
    k, width = probes.tma_load(swizzle, corner, offset), (swizzle or 48) // 2
    k.run()
    box = np.pad(k.arrays["x"], 64)[64 + corner[0] :, 64 + corner[1] :][:16, :width]
    expected = np.zeros(1536, np.int16)
    expected[swizzle_of(offset + 2 * np.arange(box.size), swizzle) // 2] = box.ravel()
    np.testing.assert_array_equal(k.arrays["out"], expected)


@pytest.mark.parametrize("corner", [(2, 8), (9, 72)])
@pytest.mark.parametrize("swizzle", probes.SWIZZLES)
def test_tma_store(swizzle, corner):
    k, width = probes.tma_store(swizzle, corner), (swizzle or 48) // 2
    k.run()
    expected = np.zeros((40, 160), np.int16)
    box = k.arrays["x"][swizzle_of(2 * np.arange(16 * width), swizzle) // 2].reshape(16, width)
    expected[corner[0] :, corner[1] :][:16, :width] = box
    np.testing.assert_array_equal(k.arrays["out"], expected[:20, :80])


def test_tma_in_three_dimensions():
    x, out = small_integers((3, 5, 8), np.float32)[:, :, :7], np.full((3, 5, 8), 9, np.float32)
    k = Kernel(buffers=[("tile", 512), ("full", 8)], x=x, out=out)
    full = k.mbarrier("full")
    with k.elected():
        k.do("mbarrier.arrive", full, bytes=256)
        k.do("cp.bulk.load", k.at("tile"), k.tensor_map("x", (2, 4, 8)), full, 0, 2, 1)
        k.do("mbarrier.wait", full, 0)
        k.do("cp.bulk.store", k.at("tile"), k.tensor_map("out", (2, 4, 8)), 0, 0, 0)
        k.do("cp.bulk.commit")
        k.do("cp.bulk.wait", pending=0)
    k.run()
    expected = np.full_like(out, 9)
    expected[:2, :4] = np.pad(x[1:, 2:], [(0, 0), (0, 1), (0, 1)])
    np.testing.assert_array_equal(out, expected)


def canonical(shared, start, rows, swizzle, transposed):
    """A (rows, 16) operand, by the manual's table of canonical layouts as (shape):(stride) in elements."""
    t, leading, stride = 8, probes.LEADING // 2, probes.STRIDE // 2
    w = max(swizzle, 16) // 16
    if transposed:
        shapes = (t, w, rows // t // w), (8, 2)
        strides = ((1, t, leading), (w * t, stride)) if swizzle else ((1, t, stride), (t, leading))
    else:
        shapes, strides = ((8, rows // 8), (t, 2)), ((w * t, stride), (1, t if swizzle else leading))
    down, across = (
        np.array(steps) @ np.unravel_index(np.arange(np.prod(shape)), shape, order="F")
        for shape, steps in zip(shapes, strides, strict=True)
    )
    return shared[swizzle_of(start + 2 * (down[:, None] + across), swizzle) // 2].astype(float)


def warpgroup_matrix(registers, cell, columns):
    return np.concatenate([matrix(warp, cell, (16, columns)) for warp in np.split(registers, 4)])


def d_cell(lane, i):
    row, column = c_cell(lane, i % 4)
    return row, column + i // 4 * 8


@pytest.mark.parametrize("name", [name for name in probes.PROBES if name.startswith("wgmma")])
def test_wgmma(name):
    build = probes.PROBES[name]
    (swizzle, transposes, *in_registers), start, k = build.args, build.keywords.get("start", 0), build()
    k.run()
    x, a, out = k.arrays.values()
    left = (
        warpgroup_matrix(a, a_cell, 16)
        if in_registers
        else canonical(x, 1024 + start, 64, swizzle, transposes[0])
    )
    expected = left @ canonical(x, start, 128, swizzle, transposes[1]).T
    np.testing.assert_array_equal(warpgroup_matrix(out, d_cell, 128), expected)


def test_wgmma_accumulates_from_an_offset_round_a_loop():
    k = Kernel(
        threads=128, x=np.ones(1024, np.float16), out=np.zeros((128, 8), np.float32), buffers=[("tile", 2048)]
    )
    k.stage("x")

    def step(_, acc):
        (acc,) = k.pinned("wgmma.fence", acc)
        acc = k.wgmma(k.descriptor(0, 128, 256, 0), k.descriptor(0, 128, 256, 0), acc, 8, offset=4)
        k.do("wgmma.commit")
        return k.pinned("wgmma.wait", acc, pending=1)

    k.store_rows("out", *k.pinned("wgmma.wait", *k.repeat((0, 3, 1), [k.zeros(8)], step), pending=0))
    k.run()
    assert (k.arrays["out"] == [0] * 4 + [48] * 4).all()


@pytest.mark.parametrize("size", [4, 8, 16])
def test_cp_async_fills_with_zeros(size):
    x = np.arange(1, 1 + 32 * size).astype(np.uint8).reshape(32, size) | 1
    k = Kernel(x=x, out=np.zeros_like(x))
    k.do(
        "cp.async", k.at("tile", k.tid * size), k.at("x", k.tid * size), TRUE, k.tid % (size + 1), bytes=size
    )
    k.do("cp.async.commit")
    k.do("cp.async.wait", pending=0)
    k.store_rows("out", k.load("tile", k.tid * size, size, dt.uint8))
    k.run()
    np.testing.assert_array_equal(
        k.arrays["out"], x * (np.arange(size) < np.arange(32)[:, None] % (size + 1))
    )


@pytest.mark.parametrize("lockstep", [True, False])
def test_register_arrays_and_shuffles(lockstep):
    x = small_integers((64, 8), np.int32)
    outs = {name: np.zeros_like(x) for name in ("view", "scan", "mixed", "xor", "index")}
    k = Kernel(threads=64, x=x, **outs)
    row = k.load_rows("x")
    type, half = row.value.type, ArrayType(4, dt.int32)
    k.store_rows("view", k.new("thread.view", type, row, shape=(4, 2), strides=(1, 4), offset=0))
    k.store_rows("scan", k.new("thread.scan", type, row, combine="add", run=4))
    last = k.new("thread.view", ScalarType(dt.int32), row, shape=(), strides=(), offset=7)
    parts = k.new("thread.reduce", half, row, combine="max"), last, k.iota(2, 5), k.warp
    k.store_rows("mixed", k.new("thread.concat", type, *parts))
    k.store_rows("xor", k.new("shfl.sync", type, row, 5, mode="xor"))
    k.store_rows("index", k.new("shfl.sync", type, row, k.tid % 3, mode="index"))
    k.run(lockstep=lockstep)
    t = np.arange(64)
    np.testing.assert_array_equal(outs["view"], x[:, [0, 4, 1, 5, 2, 6, 3, 7]])
    np.testing.assert_array_equal(outs["scan"], x.reshape(64, 2, 4).cumsum(2).reshape(64, 8))
    np.testing.assert_array_equal(
        outs["mixed"], np.c_[x.reshape(64, 4, 2).max(2), x[:, 7], 0 * t, 0 * t + 5, t // 32]
    )
    np.testing.assert_array_equal(outs["xor"], x[t ^ 5])
    np.testing.assert_array_equal(outs["index"], x[t // 32 * 32 + t % 3])


def test_counters_count_only_in_active_lanes():
    k = Kernel(threads=64, blocks=2, out=np.zeros(128, np.uint32))
    counter, count = k.new("counter.new", HandleType("counter")), ScalarType(dt.uint32)
    k.new("counter.next", count, counter)
    with k.elected():
        k.new("counter.next", count, counter)
    k.store("out", k.block * 64 + k.tid, k.new("counter.next", count, counter))
    k.run(lockstep=False)
    np.testing.assert_array_equal(k.arrays["out"], 1 + (np.arange(128) % 32 == 0))


@pytest.mark.parametrize("dtype", [np.int32, np.float32, dt.bfloat16.dtype], ids=str)
@pytest.mark.parametrize(("how", "reduce"), [("add", np.sum), ("min", np.min), ("max", np.max)])
def test_atomics(how, reduce, dtype):
    x = small_integers((48, 4), dtype)
    k = Kernel(threads=64, blocks=3, x=x, out=np.zeros(4, dtype))
    first, size = k.tid < 4, x.itemsize
    k.store("tile", k.tid * size, Constant(0, dt.as_dtype(x.dtype)), mask=first)
    k.sync()
    k.do("red.shared", k.at("tile", k.tid % 4 * size), TRUE, k.load("x", k.block * 64 + k.tid), combine=how)
    k.sync()
    total = k.load("tile", k.tid * size, dtype=dt.as_dtype(x.dtype), mask=first)
    k.do("red.global", k.at("out", k.tid), first, total, combine=how)
    k.run()
    np.testing.assert_array_equal(k.arrays["out"].astype(int), reduce(x.astype(int), axis=0, initial=0))
