"""Sums down the columns of a tile, whose rows lie in many warps."""

import numpy as np
import pytest

import tileexplore as te
from tests.passes.data import whole
from tests.passes.oracle import agreeing, named
from tests.passes.running import run_mostly_on_sm_90, thorough  # noqa: F401


def stored(X, Y, Z, *, M=64, N=256):
    x = te.load(X, (0, 0), (M, N)).astype(te.float32)
    te.store(Y[0], (0,), (te.sum(x, axis=0) * 2 + te.sum(x * x, axis=0)).astype(te.int32))
    te.atomic_add(Z[0], (1,), te.sum(x, axis=0))


def used_again(X, Y, Z, *, M=64, N=256):
    x = te.load(X, (0, 0), (M, N)).astype(te.float32)
    top = te.max(x + te.arange(M)[:, None] % 5, axis=0)
    te.store(Y[0], (0,), top)
    te.store(Z, (0, 0), x - top[None, :] + te.load(Y[0], (1,), (N,))[None, :])


def carried(X, Y, Z, *, M=64, N=256):
    total = te.zeros((N,), te.float32)
    for k in range(3):
        total = total + te.sum(te.load(X, (k, 0), (M, N)).astype(te.float32), axis=0)
        te.store(Y[k], (0,), total)


def running(X, Y, Z, *, M=64, N=256):
    te.store(Z, (0, 0), te.cumsum(te.load(X, (0, 0), (M, N)).astype(te.float32), 0))


def problem(m, n):
    return whole(m, n, dtype=te.bfloat16.dtype), *(whole(m, n, dtype=np.float32) for _ in range(2))


@pytest.mark.parametrize("function", [stored, used_again, carried, running])
@pytest.mark.parametrize(
    ("m", "n", "warps"), [(64, 256, 16), (48, 200, 6), thorough(128, 128, 8), thorough(9, 1000, 8)]
)
def test_columns_come_out_as_on_numpy(run, function, m, n, warps):
    agreeing(run, function, *problem(m - 1, n), M=m, N=n, warps=warps)


@pytest.mark.parametrize("function", [stored, carried, running])
def test_a_thread_reads_the_parts_of_only_one_column(function):
    compiled = te.kernel(function).compile(*problem(64, 128), N=128, warps=16, target="sm_90")
    reads = [op for op in named(compiled.module("tile"), "tile.load") if not op.operand("tensor").is_global]
    assert max(op.result.layout.size("reg") for op in reads) == 16
    assert "bank-conflict" not in {found.code for found in compiled.static_diagnostics()}


def test_warps_keep_off_a_scan_while_the_columns_have_room():
    compiled = te.kernel(running).compile(*problem(16, 1024), M=16, N=1024, warps=8, target="sm_90")
    assert compiled.resources.shared_bytes == 0


def test_a_sum_is_stored_from_where_it_was_shared_out():
    def column_sums(X, Y):
        te.atomic_add(Y, (0,), te.sum(te.load(X, (0, 0), (64, 256)).astype(te.float32), axis=0))

    compiled = te.kernel(column_sums).compile(
        te.spec((64, 256), te.bfloat16), te.spec(256, te.float32), target="sm_90"
    )
    assert len(named(compiled.module("tile"), "tile.barrier")) == 1
    (atomic,) = named(compiled.module("tile"), "tile.atomic")
    assert "share out" in compiled.lowering.reasons[atomic.operand("tile")]
    assert all(report.sectors == report.ideal for report in compiled.analysis.sectors)
