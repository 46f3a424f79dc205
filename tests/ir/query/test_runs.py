"""Runs may miss a run of neighbouring elements, but must never claim one that is not there."""

import random

import numpy as np
import pytest

import tileexplore as te
from tests.passes.running import thorough
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.query.runs import Runs

HEAD = "rows, columns = te.arange(4)[:, None], n * 16 + te.arange(32)[None, :]"
GATHER = "te.gather(X, (rows + ({}), {}), mask={})"
STEPS = [
    *(f"{{}} {sign} {{}}" for sign in ("+", "-", "//", "%", "&") * 3 + ("*", "|", "^")),
    "te.where(rows > 1, {}, {})",
    "te.minimum({}, {})",
    "te.where(columns < 8, {}, {})",
]
TERMS = ["16", "-16", "8", "-8", "48", "4", "-4", "6", "1", "7", "31", "-9", "n", "(n * 8)", "(rows * 8)"]


def rows_of(*gathers):
    """For each gather's row, column and mask."""
    stores = [f"te.store(Y, (0, 0), {GATHER.format(*each)})" for each in gathers]
    kernel = te.kernel("\n    ".join(["def kernel(X, Y, n):", HEAD, *stores]))
    module = kernel.compile(*np.zeros((2, 64, 64), np.float16), 1, target="sm_80").module("graph")
    runs = Runs([module], Ranges(module.region.ops))
    return [runs.rows(op) for op in module.walk() if op.name == "tile.gather"]


@pytest.mark.parametrize(
    "row, column, mask, width, limit",
    [
        ("0", "columns", "None", 8, "16 bytes at most"),
        ("columns // 48", "columns % 48", "columns < n * 8", 8, "16 bytes at most"),
        ("columns >> 3", "(columns & 63).astype(te.int8)", "rows < n", 8, "16 bytes at most"),
        ("0", "columns + 4", "None", 4, "multiple of 8"),
        ("0", "columns * 2", "None", 1, "count up by 1"),
        ("columns // 2", "columns", "None", 2, "another index"),
        ("columns // -16", "columns", "None", 1, "another index"),
        ("0", "columns", "columns <= 16", 1, "the mask"),
    ],
)
def test_the_width_and_its_reason(row, column, mask, width, limit):
    (found,) = rows_of((row, column, mask))
    assert found.width == width and limit in found.limit


def expression(numbers):
    text = "columns"
    for _ in range(numbers.choice([1, 1, 2])):
        operands = [text, numbers.choice(TERMS)][:: numbers.choice([1, 1, 1, -1])]
        text = f"({numbers.choice(STEPS).format(*operands)})"
        text += numbers.choice([""] * 8 + [".astype(te.int8).astype(te.int64)"])
    return numbers.choice([text] * 6 + [f"({text} >> 2)", f"({text}.T.T << 1)"])


@pytest.mark.parametrize("seed", [0, 1, *map(thorough, range(2, 20))])
def test_against_brute_force(seed):
    numbers, gathers = random.Random(seed), set()
    while len(gathers) < 120:
        text, sign = expression(numbers), numbers.choice(["<", "<=", ">", ">=", "=="])
        mask = f"{text} {sign} {numbers.choice(TERMS)}"
        gathers.add(numbers.choice([(text, "columns", "True"), ("0", text, "True"), ("0", "columns", mask)]))
    gathers = sorted(gathers)
    found = rows_of(*gathers)
    assert sum(rows.width > 1 for rows in found) > 5
    for n in (-9, -1, 0, 1, 3):
        exec(HEAD, scope := {"te": np, "n": n})
        for texts, (axis, width, _) in zip(gathers, found, strict=True):
            with np.errstate(divide="ignore"):
                row, column, mask, _ = np.broadcast_arrays(
                    *eval(", ".join([*texts, "rows + columns"]), scope)
                )
            row, column, mask = (each.reshape(-1, width) for each in (row, column, mask))
            assert axis == 1 or width == 1
            assert (column == column[:, :1] // width * width + np.arange(width)).all(), texts
            assert (row == row[:, :1]).all() and (mask == mask[:, :1]).all(), texts
