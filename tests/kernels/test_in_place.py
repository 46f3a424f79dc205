"""Every overlap of an output with another argument gives the right result, or is refused."""

from itertools import permutations

import numpy as np
import pytest

import tileexplore as te
from tests.kernels.exact import PROBLEMS, check, example
from tileexplore.kernels.registry import LIBRARY

IN_PLACE = {
    "add": ["Z=X", "Z=Y"],
    **{name: ["Y=X"] for name in ("softmax", "rmsnorm", "layernorm", "cumsum")},
    "add_rmsnorm": ["S=X", "S=R", "Y=X", "Y=R"],
    "gemm_split_k": ["C=A", "C=B", "C=P"],
    **{name: ["O=Q"] for name in ("attention", "attention_packed", "paged_decode")},
    "attention_backward": ["dQ=P"],
}


def names_of(name):
    return list(LIBRARY[name].kernel.source.signature.parameters)


def overlapping(name, pair, shift=0):
    """Arguments of which the pair's first starts `shift` elements into its second."""
    arguments = example(name, te.float32)
    i, j = map(names_of(name).index, pair.split("="))
    first, second = arguments[i], arguments[j]
    memory = np.zeros(first.nbytes + second.nbytes + 64, np.uint8)
    arguments[i] = np.ndarray(first.shape, first.dtype, memory, shift * first.itemsize)
    arguments[j] = np.ndarray(second.shape, second.dtype, memory)
    arguments[j][...] = second
    return arguments


@pytest.mark.parametrize(("name", "pair"), [(name, pair) for name in IN_PLACE for pair in IN_PLACE[name]])
@pytest.mark.parametrize("backend", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_in_place(backend, name, pair):
    check(name, overlapping(name, pair), backend)


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_other_overlap_is_refused_at_the_call(name):
    arguments, names = example(name, te.float32), names_of(name)
    for i, j in permutations(range(len(arguments)), 2):
        pair = f"{names[i]}={names[j]}"
        if i < max(j, len(LIBRARY[name].inputs(arguments))):
            continue
        for shift in (0, 1):
            given = overlapping(name, pair, shift)
            if pair in IN_PLACE.get(name, ()) and (shift == 0 or pair in ("C=A", "C=B")):
                check(name, given)
                continue
            before = [each.tobytes() for each in given]
            with pytest.raises(te.ArgumentError, match=f"{names[i]} overlaps|overlaps {names[i]}") as caught:
                LIBRARY[name].kernel(*given, backend="reference", **PROBLEMS[name].constants)
            assert caught.value.loc.file == __file__ and before == [each.tobytes() for each in given]


def test_columns_of_one_matrix_do_not_overlap(backend):
    a, b, c = np.split(np.random.default_rng(0).standard_normal((40, 120), np.float32), 3, axis=1)
    check("gemm", [a, b, c], backend)


@pytest.mark.gpu
def test_a_repeated_call_is_still_checked():
    torch = pytest.importorskip("torch")
    a, b, c = torch.ones((3, 256, 256), device="cuda", dtype=torch.float16)
    for _ in range(2):
        te.kernels.gemm(a, b, c)
        with pytest.raises(te.ArgumentError, match="C overlaps A"):
            te.kernels.gemm(a, b, a)
    assert (a == 1).all() and (c == 256).all()
