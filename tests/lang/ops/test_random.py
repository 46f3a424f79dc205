"""Philox against published vectors, and the numbers made of it against NumPy's arithmetic."""

import numpy as np
import pytest

import tileexplore as te
from tests.lang.features import everywhere, ops_of, refused
from tests.lang.running import run as on_reference
from tests.passes.running import run_mostly_on_sm_90  # noqa: F401

# From kat_vectors in D. E. Shaw Research's Random123, for philox4x32-10: a counter, a key and the result.
VECTORS = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]
WORDS = np.array([[int(word, 16) for word in row.split()] for row in VECTORS], np.uint32)


def test_published_vectors(run):
    @te.kernel
    def kernel(Given, Out):
        for _ in te.grid(1):
            *counter, low, high = (te.load(Given[:, k], 0, 3) for k in range(6))
            for k, word in enumerate(te.philox(high.astype(te.uint64) << 32 | low, counter)):
                te.store(Out[:, k], 0, word)
            Out[3, 0], Out[3, 1] = te.randint(0, 0), te.philox(2**64 - 1, [-1] * 4)[1]

    for (out,) in everywhere(run, kernel, WORDS, np.zeros((4, 4), np.uint32)):
        assert (out[:3] == WORDS[:, 6:]).all() and list(out[3, :2]) == [WORDS[0, 6], WORDS[1, 7]]


def draw(Bits, Uniform, Normal, seed, first, *, N=256):
    for i in te.grid(Bits.shape[1] // N):
        offsets = first + i * N + te.arange(N)
        for T, one, four in [
            (Bits, te.randint, te.randint4x),
            (Uniform, te.rand, te.rand4x),
            (Normal, te.randn, te.randn4x),
        ]:
            for row, numbers in enumerate([*four(seed, offsets), one(seed, offsets)]):
                te.store(T[row], i * N, numbers)


def outputs(count):
    return np.zeros((5, count), np.uint32), *np.zeros((2, 5, count), np.float32)


def test_every_backend_gives_the_same_bits(run):
    first, second = everywhere(run, te.kernel(draw), *outputs(512), -5, 2**32 - 100)
    assert all(
        a.tobytes() == b.tobytes() and (a[0] == a[4]).all() for a, b in zip(first, second, strict=True)
    )


def test_uniform_and_normal_numbers():
    bits, uniform, normal = outputs(2**16)
    on_reference(draw, bits, uniform, normal, 7, 0, N=2**16)
    assert (uniform >= 0).all() and (uniform < 1).all()
    np.testing.assert_allclose(uniform, np.abs(bits.view(np.int32) + 0.5) / 2**31, atol=2e-7)
    u = uniform[:4].astype(np.float64)
    points = np.sqrt(-2 * np.log(np.maximum(u[::2], 1e-7))) * np.exp(2j * np.pi * u[1::2])
    np.testing.assert_allclose(normal[:4], np.stack([points.real, points.imag], 1).reshape(4, -1), atol=2e-6)
    assert abs(normal.mean()) < 0.01 and np.abs(np.cov(normal[:4]) - np.eye(4)).max() < 0.02


def test_both_halves_of_a_seed_and_an_offset_count():
    def first(seed, offset):
        return on_reference(draw, *outputs(256), seed, offset)[0, 0]

    assert len({first(*pair) for pair in [(0, 0), (2**32, 0), (0, 2**32), (1, 0), (0, 1)]}) == 5


def test_four_numbers_a_counter_stay_in_their_threads(run):
    @te.kernel
    def dropout(X, Y, seed):
        for i in te.grid(2):
            noise = te.stack(te.rand4x(seed, i * 256 + te.arange(256)), -1).reshape(1024)
            te.store(Y, i * 1024, te.where(noise < 0.25, 0, te.load(X, i * 1024, 1024)))

    for (y,) in everywhere(run, dropout, *np.ones((2, 2048), np.float16), 3):
        assert 0.72 < y.mean() < 0.78
    assert ops_of(dropout.latest).isdisjoint(["tile.shared.alloc", "warp.shuffle"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("te.rand(0.5, te.arange(4))", "the seed must be an integer"),
        ("te.rand(n, (4, 4))", "a tile of offsets"),
        ("te.randn(n, te.zeros(4))", "the offsets must be"),
        ("te.rand(n, n, n_rounds=7)", "write rounds="),
    ],
)
def test_errors(line, message):
    refused(line, message)
