"""Rows of any length and alignment, and vectors of atomics."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tileexplore as te
from tests.passes.data import assert_same, names_in, ops_of, whole


@te.kernel
def add_shifted(X, Y, Z, shift, *, BM=4, BN=512):
    for i, j in te.grid(te.cdiv(Z.shape[0], BM), te.cdiv(Z.shape[1], BN)):
        x = te.load(X, (i * BM, j * BN + shift), (BM, BN), fill=1).astype(te.float32)
        te.store(Z, (i * BM, j * BN), x + te.load(Y, (i * BM, j * BN), (BM, BN)))


@te.kernel
def accumulate(X, Total, *, BM=8, BN=128):
    for i in te.grid(te.cdiv(X.shape[0], BM)):
        te.atomic_add(Total, (0, 0), te.load(X, (i * BM, 0), (BM, BN)))


def instructions(compiled, name):
    return {op.attrs["instruction"] for op in ops_of(compiled) if op.name == name}


@pytest.mark.parametrize(
    ("dtype", "shift", "tile"), [(bfloat16, -3, (4, 512)), (np.int8, 5, (24, 96)), (np.float32, 1, (32, 32))]
)
def test_odd_rows_move_16_bytes_at_a_time_in_place(run, dtype, shift, tile):
    x, around = whole(7, 601, dtype=dtype), whole(9, 605, dtype=dtype)
    y, expected = around[1:-1, 3:-1], around.astype(np.float32)
    expected[1:-1, 3:-1] += np.pad(x.astype(np.float32), [(0, 0), (8, 8)], constant_values=1)[:, 8 + shift :][
        :, :601
    ]
    compiled = run(add_shifted, x, y, y, shift, BM=tile[0], BN=tile[1])
    assert_same(around, expected)
    assert instructions(compiled, "tile.load") | instructions(compiled, "tile.store") == {
        "ld.b128",
        "st.b128",
    }


def test_both_loads_start_before_either_is_awaited():
    x, y, z = (whole(7, 601) for _ in range(3))
    compiled = add_shifted.compile(x, y, z, 0)
    loads = [op.name for op in ops_of(compiled, "thread") if op.name.startswith("ld.")]
    assert loads == ["ld.unaligned"] * 2 + ["ld.realign"] * 2
    assert set(re.findall(r"LDG\.E\S*", compiled.inspect_ir("sass"))) == {"LDG.E.128"}
    assert "ld.unaligned" not in names_in(add_shifted.compile(x, y, z, 0, vector=1), "thread")


@pytest.mark.parametrize(
    ("dtype", "columns", "bits"),
    [
        (np.float32, 120, {"sm_80": 32, "sm_90": 128}),
        (np.float32, 122, {"sm_80": 32, "sm_90": 64}),
        (np.float16, 120, {"sm_80": 32, "sm_90": 128}),
        (np.float16, 121, {"sm_80": 16, "sm_90": 16}),
        (bfloat16, 124, {"sm_80": 16, "sm_90": 64}),
        (bfloat16, 122, {"sm_80": 16, "sm_90": 32}),
        (np.int32, 120, {"sm_80": 32, "sm_90": 32}),
    ],
)
def test_atomic_adds_are_as_wide_as_the_target_and_the_rows_allow(run, dtype, columns, bits):
    x, total = whole(24, columns, dtype=dtype), np.ones((8, columns), dtype)
    compiled = run(accumulate, x, total)
    assert_same(total, 1 + x.astype(np.float64).reshape(3, 8, -1).sum(axis=0))
    assert instructions(compiled, "tile.atomic") == {f"red.b{bits[run.target]}"}
    assert re.search(r"\b(RED|ATOM)", compiled.inspect_ir("sass"))


@pytest.mark.parametrize("number", [-(2**63), -(2**32) + 5, -1, 5, 255, 2**31, 2**32 + 5, 2**63 - 1])
def test_indices_compare_with_any_scalar_in_32_bits(run, number):
    @te.kernel
    def compare(Out, number):
        for i in te.grid(te.cdiv(Out.shape[1], 256)):
            index = i * 256 + te.arange(256)
            for row, found in enumerate((index == number, index < number, number <= index, index != number)):
                te.store(Out[row], (i * 256,), found)

    out, index = np.zeros((4, 512), bool), np.arange(512)
    compiled = run(compare, out, number)
    assert_same(out, np.stack([index == number, index < number, number <= index, index != number]))
    assert all(
        value.dtype is not te.int64 for op in ops_of(compiled) for value in op.results if value.is_tile
    )
