"""The layout algebra inside kernels: pinned distributions, own descriptors, and views as tensors."""

import numpy as np
import pytest

import tileexplore as te
from tests.passes.data import assert_same, ops_of, poisoned, product, whole
from tileexplore import layout as tl
from tileexplore.layout.convert import descriptor_from_layout, distribution_from_layout
from tileexplore.linear.digits import LANE, OFFSET, REG, WARP


def distribution(*fields):
    return tl.make_static_tile_distribution(tl.TileDistributionEncoding(*fields))


# 32x64 over two warps, with each lane on a row of its own.
ROW_A_LANE = distribution([], [[32], [2, 32]], [[2], [1]], [[0], [0]], [2], [1])


@te.kernel
def pinned(X, Y, *, D):
    for _ in te.grid(1):
        x = te.distribute(te.load(X, (0, 0), (32, 64)), D)
        te.store(Y, (0, 0), x - te.sum(x, axis=1, keepdims=True))


@pytest.mark.parametrize("warps", [None, 4])
def test_a_pinned_tile_is_loaded_in_the_users_distribution(run, warps):
    x, y = whole(32, 64, dtype=np.float32), poisoned(32, 64)
    compiled = run(pinned, x, y, D=ROW_A_LANE, warps=warps)
    assert_same(y, x - x.sum(1, keepdims=True))
    load = next(op for op in ops_of(compiled) if op.name == "tile.load")
    assert load.result.layout.apply({WARP: 1, LANE: 5, REG: 3}, 0) == 5
    assert load.result.layout.apply({WARP: 1, LANE: 5, REG: 3}, 1) == 35


def test_a_pin_needs_its_warps():
    with pytest.raises(te.CompileError, match="needs a multiple of 2 warps, got 3"):
        pinned(whole(32, 64), poisoned(32, 64), D=ROW_A_LANE, warps=3, backend="sim")


def test_two_pins_meet_through_a_conversion(run):
    raked = tl.make_2d_static_tile_distribution(tl.TileDistributionPattern.THREAD_RAKED, 32, 64, 4, 64)

    @te.kernel
    def both(X, Y):
        for _ in te.grid(1):
            x = te.load(X, (0, 0), (32, 64))
            te.store(Y, (0, 0), te.distribute(x, ROW_A_LANE) * te.distribute(x + 1, raked))

    x, y = whole(32, 64), poisoned(32, 64)
    run(both, x, y)
    assert_same(y, x * (x + 1))


@pytest.mark.parametrize(
    "text",
    ["(_32,_64):(_1,_33)", "Sw<3,3,3> o _0 o (_32,_64):(_64,_1)", "((_8,_4),(_8,_8)):((_8,_512),(_1,_64))"],
)
def test_a_shared_tile_with_the_users_descriptor(run, text):
    descriptor = tl.from_cute(text)

    @te.kernel
    def gram(X, Y):
        for _ in te.grid(1):
            S = te.shared((32, 64), X.dtype, layout=descriptor)
            te.copy_async(S, X, (0, 0))
            te.wait()
            te.store(Y, (0, 0), te.load(S, (0, 0), (32, 64)) @ te.load(S, (0, 0), (32, 64)).T)

    x, y = whole(32, 64), poisoned(32, 32)
    compiled = run(gram, x, y)
    assert_same(y, product(x, x.T))
    buffer = next(op.result for op in ops_of(compiled) if op.attrs.get("user"))
    assert buffer.layout.apply({0: 13, 1: 42}, OFFSET) == descriptor.calculate_offset([13, 42])


def im2col(image, rows, columns, stride, pad):
    """A view of an NHWC image in which each row is one output pixel's patch."""
    n, h, w, c = image.shape
    out_h, out_w = (h + 2 * pad - rows) // stride + 1, (w + 2 * pad - columns) // stride + 1
    same, singles = tl.PassThroughTransform, [[0], [1], [2], [3]]
    view = tl.make_naive_tensor_view_packed(image.reshape(-1), [n, h, w, c])
    padding = [same(n), tl.PadTransform(h, pad, pad), tl.PadTransform(w, pad, pad), same(c)]
    view = tl.transform_tensor_view(view, padding, singles, singles)
    sliding = [
        tl.EmbedTransform([rows, out_h], [1, stride]),
        tl.EmbedTransform([columns, out_w], [1, stride]),
    ]
    view = tl.transform_tensor_view(view, [same(n), *sliding, same(c)], singles, [[0], [1, 2], [3, 4], [5]])
    merges = [tl.MergeTransform([n, out_h, out_w]), tl.MergeTransform([rows, columns, c])]
    return tl.transform_tensor_view(view, merges, [[0, 2, 4], [1, 3, 5]], [[0], [1]])


@pytest.mark.parametrize(("stride", "pad"), [(1, 1), (2, 0)])
def test_a_convolution_is_the_gemm_on_an_im2col_view(run, stride, pad):
    torch = pytest.importorskip("torch")
    image, weights = whole(2, 9, 11, 8), whole(3, 3, 8, 24)
    as_torch = (
        torch.tensor(image).float().permute(0, 3, 1, 2),
        torch.tensor(weights).float().permute(3, 2, 0, 1),
    )
    expected = torch.conv2d(*as_torch, stride=stride, padding=pad).permute(0, 2, 3, 1).reshape(-1, 24).numpy()
    out = poisoned(*expected.shape)
    run(te.kernels.gemm, im2col(image, 3, 3, stride, pad), weights.reshape(72, 24), out, BM=64, BN=32, BK=32)
    assert_same(out, expected)


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_every_inferred_layout_converts_to_the_algebra(target):
    compiled = te.kernels.gemm.compile(
        whole(64, 64), whole(64, 64), poisoned(64, 64), BM=64, BN=48, target=target
    )
    types = {value.type for op in ops_of(compiled) for value in op.results if value.space}
    assert {type.space for type in types} == {"reg", "shared"}
    for type in types:
        last = [side - 1 for side in type.shape]
        if type.space == "shared":
            descriptor = descriptor_from_layout(type.layout, type.shape)
            assert descriptor.calculate_offset(last) == type.layout.apply(dict(enumerate(last)), OFFSET)
        else:
            cell = [type.layout.apply({WARP: 3, LANE: 21}, axis) for axis in range(type.rank)]
            assert distribution_from_layout(type.layout, type.rank).calculate_index([3, 21]) == cell
