"""The hardware's rules, other than those on ordering."""

import numpy as np
import pytest

from tests.sim.programs import TRUE, Kernel, line_of
from tileexplore import dtypes as dt
from tileexplore.ir.host import TensorMap
from tileexplore.ir.types import BOOL, I32, ArrayType
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.thread.intrinsics.tma import tensor_map_problem


def fault_of(k, kind, phrase="", **options):
    with pytest.raises(Fault) as caught:
        k.run(**options)
    assert caught.value.kind == kind and phrase in str(caught.value), str(caught.value)
    return caught.value


def ldmatrix(k, address):
    return k.new("ldmatrix", ArrayType(4, dt.int32), address, count=4, transpose=False)


def tma_load(k, offset=0, corner=0):
    full = k.mbarrier("full")
    with k.elected():
        k.do("mbarrier.arrive", full, bytes=128)
        k.do("cp.bulk.load", k.at("tile", offset), k.tensor_map("x", (32,)), full, corner)


@pytest.mark.parametrize(
    ("build", "kind", "phrase"),
    [
        (lambda k: k.load("x", k.tid + 33), "bounds", "byte 256 of `x`"),
        (lambda k: k.load("x", k.tid - 1), "bounds", "byte -4 of `x`"),
        (lambda k: k.store("tile", 2048, 1), "bounds", "byte 2048 of shared memory"),
        (lambda k: k.store("tile", -4, 1), "bounds", "byte -4 of shared memory"),
        (lambda k: k.load("x", k.tid, 2), "alignment", "x[1]"),
        (lambda k: k.store("tile", k.tid * 24, k.iota(4)), "alignment", "byte 24 of `tile`"),
        (lambda k: k.load("x", 0, 8), "alignment", "not 32"),
        (lambda k: ldmatrix(k, k.at("tile", k.tid * 8)), "alignment", "multiple of 16"),
        (
            lambda k: k.do("cp.async", k.at("tile"), k.at("x", 1), TRUE, 8, bytes=8),
            "alignment",
            "4 bytes off",
        ),
        (lambda k: k.do("cp.async", k.at("tile"), k.at("x"), TRUE, 9, bytes=8), "bounds", "not 9"),
        (lambda k: tma_load(k, offset=64), "alignment", "multiple of 128"),
        (lambda k: tma_load(k, corner=1), "alignment", "not 1 x 4"),
        (lambda k: tma_load(k, offset=1152), "bounds", "shared memory"),
        (tma_load, "unfinished", "TMA load"),
        (lambda k: k.do("cp.bulk.store", k.at("tile"), k.tensor_map("x", (4,)), -4), "bounds", "negative"),
        (lambda k: k.tensor_map("x", (3,)), "tensor-map", "got 12"),
        (lambda k: k.do("mbarrier.init", k.at("tile", 4), count=1), "alignment", "multiple of 8"),
        (lambda k: k.do("mbarrier.arrive", k.mbarrier("full", 31)), "mbarrier", "32 arrivals"),
        (lambda k: k.do("mbarrier.wait", k.mbarrier("full"), 2), "mbarrier", "parity"),
        (lambda k: (k.mbarrier("full"), k.store("full", 0, 1)), "race", "hold an mbarrier"),
        (lambda k: k.do("bar.sync", id=16, threads=32), "launch", "id 16"),
        (lambda k: k.do("wgmma.commit"), "divergence", "whole warpgroup"),
    ],
)
def test_rules(build, kind, phrase):
    buffer = np.zeros(80, np.int32)
    x = buffer[-buffer.ctypes.data % 16 // 4 :][:64]
    build(k := Kernel(buffers=[("tile", 1024), ("full", 8)], x=x))
    fault_of(k, kind, phrase)


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"address": 8}, "address"),
        ({"sizes": (0, 4)}, "sizes"),
        ({"strides": (24,)}, "strides"),
        ({"strides": (-128,)}, "strides"),
        ({"strides": (2**40,)}, "strides"),
        ({"box": (64, 257)}, "box extents"),
        ({"box": (128, 8)}, "swizzle"),
        ({"swizzle": 16}, "swizzle"),
        ({"sizes": (64,) * 6}, "axes"),
    ],
)
def test_the_drivers_limits_on_tensor_maps(change, phrase):
    good = TensorMap(4096, dt.float16, (64, 4), (128,), (64, 256), 128)
    assert tensor_map_problem(good) is None
    assert phrase in tensor_map_problem(good._replace(**change))


@pytest.mark.parametrize("lockstep", [True, False])
def test_an_uninitialized_read_is_found_to_the_byte_in_every_block(lockstep):
    k = Kernel(threads=64, blocks=2)
    k.store("tile", k.tid, k.to(1, dt.uint8), mask=(k.tid + k.block) < 64)
    k.sync()
    k.load("tile", k.tid % 4 * 16, 4)
    line = line_of("k.load")
    fault = fault_of(k, "uninitialized", "byte 63 of `tile`", lockstep=lockstep)
    assert (fault.parties[0].block, fault.parties[0].thread % 4, fault.loc.line) == (1, 3, line)


@pytest.mark.parametrize(
    "build",
    [
        lambda k: k.sync(),
        lambda k: k.do("bar.warp.sync"),
        lambda k: k.new("thread.elect", BOOL),
        lambda k: k.new("shfl.sync", I32, k.tid, 1, mode="xor"),
        lambda k: ldmatrix(k, k.at("tile")),
    ],
)
def test_whole_warp_ops_under_divergence(build):
    k = Kernel(threads=64)
    with k.only(k.tid > 39):
        build(k)
    assert fault_of(k, "divergence", "only lanes 8-31").parties[0].thread == 40


def test_a_tma_store_overruns_a_row_that_ends_inside_a_chunk():
    k = Kernel(x=np.zeros(256, np.int32), out=np.zeros((8, 8), np.int32)[:, :7])
    k.stage("x")
    with k.elected():
        k.do("cp.bulk.store", k.at("tile"), k.tensor_map("out", (8, 8)), 0, 0)
    assert fault_of(k, "bounds", "whole chunks").buffer == "out"


def test_a_barrier_that_some_warps_skip():
    k = Kernel(threads=128)
    with k.only(k.warp < 3):
        k.sync()
    line = line_of("k.sync")
    fault = fault_of(k, "divergence", "divergent barrier")
    assert fault.loc.line == line
    assert all(phrase in str(fault) for phrase in ("96 of its 128", "warps 1-2", "finished: warp 3"))


@pytest.mark.parametrize(
    ("producer", "consumer", "warps", "kind"),
    [
        (40, 232, 4, None),
        (24, 240, 4, None),
        (40, 240, 4, "deadlock"),
        (44, 232, 4, "registers"),
        (24, 176, 3, "divergence"),
    ],
)
def test_setmaxnreg_totals(producer, consumer, warps, kind):
    k = Kernel(threads=384)
    with k.only(k.warp < warps):
        k.do("setmaxnreg", count=producer, grow=False)
    with k.only(k.warp >= 4):
        k.do("setmaxnreg", count=consumer, grow=True)
    fault_of(k, kind) if kind else k.run()


@pytest.mark.parametrize("lockstep", [True, False])
def test_the_first_nan_that_is_made(lockstep):
    x = np.ones(128, np.float32)
    x[[3, 101]] = -1
    k = Kernel(threads=64, blocks=2, x=x)
    t = k.block * 64 + k.tid
    value = k.load("x", t, mask=k.tid < 60, fill=np.nan) * 4
    with k.only(t > 3):
        k.store("x", t, k.apply("math.sqrt", value, called="root") + 1)
    line = line_of("math.sqrt")
    fault = fault_of(k, "nan", "math.sqrt of -4.0", find_nan=True, lockstep=lockstep)
    assert (fault.value, fault.loc.line, fault.parties[0].block, fault.parties[0].thread) == (
        "root",
        line,
        1,
        37,
    )
    k.run()
    assert np.isnan(x[101])


def test_the_first_nan_that_is_loaded():
    x = np.ones(32, np.float32)
    x[9] = np.nan
    k = Kernel(x=x)
    k.load("x", k.tid, called="a")
    assert fault_of(k, "nan", "in `a`, is loaded", find_nan=True).parties[0].thread == 9
    tma_load(k := Kernel(buffers=[("tile", 1024), ("full", 8)], x=x))
    fault_of(k, "nan", "loaded by TMA", find_nan=True)
