"""The twin in the simulator, whose clocks only count readings; and on the GPU."""

import numpy as np
import pytest

import tileexplore as te
from tileexplore.bench.tracing import twin as twins
from tileexplore.bench.tracing.spans import timeline
from tileexplore.bench.tracing.twin import Twin
from tileexplore.ir.host import launches
from tileexplore.ir.verifier import verify
from tileexplore.passes.instrument import instrument
from tileexplore.passes.threads.nvidia import tracing
from tileexplore.sim.simulator import simulate

_RANDOM = np.random.default_rng(0)


@te.kernel
def product(A, B, C, *, BM=128, BN=64, BK=64):
    for i, j in te.grid(te.cdiv(len(C), BM), te.cdiv(C.shape[1], BN)):
        acc = te.zeros((BM, BN), te.float32)
        for k in range(0, len(B), BK):
            acc = te.dot(te.load(A, (i * BM, k), (BM, BK)), te.load(B, (k, j * BN), (BK, BN)), acc)
        te.store(C, (i * BM, j * BN), acc)


@te.kernel
def doubled_then_summed(X, Sums):
    for i in te.grid(len(X)):
        te.store(X[i], (0,), 2 * te.load(X[i], (0,), (256,)))
    for _ in te.grid(1):
        total = te.zeros((256,), te.float32)
        for i in range(len(X)):
            total += te.load(X[i], (0,), (256,))
        te.store(Sums, (0,), total)


def matrices(m=256, n=128, k=320):
    return [_RANDOM.integers(-2, 3, shape).astype(np.float16) for shape in ((m, k), (k, n), (m, n))]


def simulated(compiled, arguments, blocks=None):
    twin = Twin(compiled, blocks)
    verify(instrument(compiled.module("tile"), blocks)[0], target=compiled.target)
    (launch,) = launches(compiled.module("thread"), compiled.example, lambda _: 132)
    size = launch.function.attrs["name"], launch.blocks
    words = np.zeros(twin.words(*size), np.uint32)
    simulate(twin.module, [*arguments, words], target=compiled.target)
    return twin.read(*size, words)[0]


@pytest.mark.parametrize(
    ("options", "roles"),
    [({"warps": 8}, 3), ({"warps": 8, "specialize": False}, 2), ({"target": "sm_80"}, 1)],
    ids=str,
)
def test_the_twin_computes_the_same_and_records_every_wait_and_dot(options, roles):
    a, b, c = matrices()
    compiled = product.compile(a, b, c, **{"target": "sm_90", "persistent": False} | options)
    launch = simulated(compiled, [a, b, c], [1, 3])
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    assert [(detail.block, len(detail.roles)) for detail in launch.details] == [(1, roles), (3, roles)]
    assert len(launch.starts) == 4 and all(np.less(launch.starts, launch.ends))
    spans = timeline(launch, launch.details[0], "simulator").spans
    waits = [span for span in spans if span.kind == "wait full" and not span.track.number]
    assert [(span.iteration, span.label) for span in waits] == [(k, "A, B") for k in range(5)]
    first = launch.details[0].roles[0]
    dots = [launch.labels[number] for number in first.labels if launch.labels[number].product]
    assert sum(label.tensor_cycles for label in dots) * launch.groups == pytest.approx(
        2 * 128 * 64 * 320 / (2048 if "target" in options else 4096)
    )
    assert all("te.dot" in label.lines[0][0].text for label in dots)


def test_a_role_that_outgrows_its_room_keeps_its_first_spans(monkeypatch):
    arguments = matrices(128, 64)
    compiled = product.compile(*arguments, target="sm_90")
    whole = simulated(compiled, arguments).details[0].roles[0]
    for module in (tracing, twins):
        monkeypatch.setattr(module, "MOST_RECORDS", 4)
    cut = simulated(compiled, arguments).details[0].roles[0]
    assert (whole.is_cut, cut.is_cut) == (False, True) and cut.labels == whole.labels[:9]


@pytest.mark.parametrize("blocks", [[], [-1], [1.0], range(10**9), 3, "0"])
def test_blocks_must_be_a_few_numbers(blocks):
    arguments = matrices()
    with pytest.raises(te.ArgumentError, match="blocks must list 1 to 8") as caught:
        product.compile(*arguments).trace(*arguments, blocks=blocks)
    assert caught.value.loc.file == __file__


@pytest.mark.gpu
def test_a_trace_leaves_what_one_call_would_and_covers_each_launch():
    x, sums = np.ones((300, 256), np.float32), np.zeros(256, np.float32)
    compiled = doubled_then_summed.compile(x, sums, fuse=False)
    trace = compiled.trace(x, sums)
    assert (x == 2).all() and (sums == 600).all()
    first, second = trace.launches
    assert (len(first.sms), len(second.sms)) == (300, 1) and max(first.ends) <= second.starts[0]
    assert len(second.details[0].roles[0].labels) >= 300 and 0 < trace.covered < 1.01
    with pytest.raises(te.ArgumentError, match="no block 300"):
        compiled.trace(x, sums, blocks=[300])


@pytest.mark.gpu
def test_a_traced_product_is_the_same_to_the_bit():
    a, b, c = matrices(1024, 1024, 1024)
    compiled = product.compile(a, b, c)
    trace = compiled.trace(a, b, c)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    assert {span.kind for span in trace.timelines()[0].spans} >= {"wait full", "issue", "mma"}
