"""The overlap test against a listing of the elements that each iteration touches."""

import itertools
import random

import numpy as np
import pytest

import tileexplore as te

TEXT = """
def pair(T, Y):
    for i, j in te.grid(3, 3):
        te.store(T, ({}, {}), te.ones(({}, {}), te.int32))
    for i, j in te.grid(3, 3):
        te.store(Y, (i * 4, j * 4), te.load(T, ({}, {}), ({}, {})))
"""
TURNS = list(itertools.product(range(3), repeat=2))


def cells(window, i, j):
    rows, columns = (eval(origin, {"i": i, "j": j}) for origin in window[:2])
    return set(itertools.product(range(rows, rows + window[2]), range(columns, columns + window[3])))


def listed_depth(write, read):
    """None if the windows never meet; else how many leading indices are equal whenever they do."""
    meetings = [(a, b) for a in TURNS for b in TURNS if cells(write, *a) & cells(read, *b)]
    return max(d for d in range(3) if all(a[:d] == b[:d] for a, b in meetings)) if meetings else None


def proved_depth(write, read):
    arrays = np.zeros((2, 40, 40), np.int32)
    (window,) = te.kernel(TEXT.format(*write, *read)).compile(*arrays).lowering.fusion.windows
    return window.edges[0].max_shared if window.edges else None


@pytest.mark.parametrize("count", [80, pytest.param(300, marks=pytest.mark.thorough)])
def test_no_proof_claims_more_than_is_so(count):
    rng, seen = random.Random(0), set()
    forms = [
        "4 * i",
        "4 * j",
        "-4 * i",
        "i",
        "2 * j",
        "12 * i + 4 * j",
        "4 * i + 12 * j",
        "0",
        "i // 2 * 4",
        "i * j",
    ]
    for _ in range(count):
        origins = rng.choices(forms, k=2)
        write, read = (
            [
                f"{origin if rng.random() < 0.9 else rng.choice(forms)} + {rng.choice([0, 0, 0, 1, 2, -4])}"
                for origin in origins
            ]
            + rng.choices([1, 2, 4], k=2)
            for _ in range(2)
        )
        listed, proved = listed_depth(write, read), proved_depth(write, read)
        assert listed is None or (proved is not None and proved <= listed), (write, read)
        seen.add(proved)
    assert seen == {None, 0, 1, 2}


def test_the_usual_tilings_are_proved_exactly():
    for write, read, depth in [
        (("4 * i", "4 * j", 4, 4), ("i * 4 + 1", "j * 4 + 2", 2, 2), 2),  # a part of the tile
        (("4 * i", "4 * j", 4, 4), ("4 * i", "4 * j + 1", 4, 4), 1),  # a halo on the second axis
        (("4 * i", "4 * j", 4, 4), ("4 * j", "4 * i", 4, 4), 0),  # a transpose
        (("0", "(3 * j + i) * 4", 1, 4), ("0", "4 * i + 12 * j", 1, 4), 2),  # flattened
        (("8 - 4 * i", "4 * j", 4, 4), ("(2 - i) * 4", "4 * j", 4, 4), 2),  # backwards
        (("4 * i", "4 * j", 2, 4), ("4 * i + 2", "4 * j", 2, 4), None),  # interleaved
    ]:
        assert proved_depth(write, read) == listed_depth(write, read) == depth
