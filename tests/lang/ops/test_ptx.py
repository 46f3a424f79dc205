"""Inline PTX. On a GPU these compare the instructions with their twins."""

import numpy as np
import pytest

import tileexplore as te
from tests.lang.features import everywhere, refused
from tests.passes.running import run_mostly_on_sm_90  # noqa: F401


@te.kernel
def clamp(X, Y, top, *, BLOCK=96, low=-3):
    for i in te.grid(te.cdiv(len(X), BLOCK)):
        text = "max.f32 $0, $1, -3.0; min.f32 $0, $0, $2;"
        y = te.inline_ptx(text, te.load(X, i * BLOCK, BLOCK), top, twin=lambda x, top: np.clip(x, low, top))
        te.store(
            Y, i * BLOCK, y + te.inline_ptx("popc.b32 %0, %1;", i + 6, dtype=te.int32, twin=np.bitwise_count)
        )


def test_tiles_and_scalars(run):
    x = np.arange(-50, 50, dtype=np.float32)
    for (y,) in everywhere(run, clamp, x, 0 * x, 4.5):
        assert (y == np.clip(x, -3, 4.5) + 2 + (np.arange(100) >= 96)).all()


def test_the_twin_goes_to_a_sweeps_worker():
    x = np.arange(100, dtype=np.float32)
    results = te.sweep(
        clamp, x, 0 * x, 4.5, BLOCK=[96], reference=lambda x, top: x.clip(-3, top) + 2 + (x >= 96)
    )
    assert [point.status for point in results.wait().results.points] == ["ok"]


@pytest.mark.parametrize("count", [5, 512])
def test_packs_and_several_results(run, count):
    @te.kernel
    def kernel(H, Bytes, Doubled, Low, High):
        for _ in te.grid(1):
            h = te.load(H, 0, count)
            te.store(Doubled, 0, te.inline_ptx("add.f16x2 $0, $1, $1;", h, twin=lambda h: 2 * h, pack=2))
            text = """.reg .b32 top;
                and.b32 $0, $2, 0x0f0f0f0f;  // four at once
                shr.u32 top, $2, 4; and.b32 $1, top, 0x0f0f0f0f;"""

            def nibbles(b):
                return b & 15, b >> 4

            low, high = te.inline_ptx(
                text, te.load(Bytes, 0, count), dtype=(te.uint8, te.int8), twin=nibbles, pack=4
            )
            te.store(Low, 0, low)
            te.store(High, 0, high)

    h, b = np.arange(count, dtype=np.float16), (37 * np.arange(count)).astype(np.uint8)
    for doubled, low, high in everywhere(run, kernel, h, b, 0 * h, 0 * b, 0 * b):
        assert (doubled == 2 * h).all() and (low == b & 15).all() and (high == b >> 4).all()


def test_text_stays_text():
    text = 'mov.b32 $0, $1; // "); __trap(); asm(" \\ ??/ 100% %laneid'

    @te.kernel
    def kernel(X):
        for _ in te.grid(1):
            X[0] = te.inline_ptx(text, X[0], twin=np.copy)

    assert text.partition("//")[2] in kernel.compile(te.spec(1, te.int32)).binary.ptx


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'nonsense.f32 $0, $1;', n, twin=np.copy", "(?s)ptxas rejected.*nonsense"),
        ("'mov.b32 $0 $1;', n, twin=np.copy", "ptxas rejected"),
        ("'mov.b64 $0, $1;', n, twin=np.copy", "ptxas rejected"),
        ("'mov.b32 $0, $2;', n, twin=np.copy", r"names the register \$2"),
        ("'mov.b32 $1, 0;', n, twin=np.copy", r"never sets \$0"),
        ("'mov.b32 $0, $1; }', n, twin=np.copy", "do not pair up"),
        ("'mov.b32 $0, $1;', '=r,r', n, twin=np.copy", "no constraints"),
        ("'mov.b32 $0, $1;', n", "twin"),
        ("'mov.b32 $0, $1;', n, twin=lambda x: x + n", "a twin cannot read n"),
    ],
)
def test_errors_are_at_the_users_line(arguments, message):
    refused(f"x = te.inline_ptx({arguments})\n        Y[0, 0] = x", message)


@pytest.mark.parametrize("backend", ["reference", "sim"])
def test_a_twin_that_fails(backend):
    kernel = te.kernel(
        "def f(X): te.store(X, 0, te.inline_ptx('mov.b32 $0, $1;', te.zeros(4), twin=math.tanh))"
    )
    with pytest.raises(te.SimulationError, match="twin of this PTX failed"):
        kernel(np.zeros(4, np.float32), backend=backend)
