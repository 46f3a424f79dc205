"""The tile language in plain NumPy, sharing no code with the compiler. A kernel runs on it as Python."""

import itertools

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2  # noqa: F401
from numpy import (  # noqa: F401
    abs,
    arange,
    argmax,
    concatenate,
    float16,
    float32,
    float64,
    full,
    int8,
    int16,
    int32,
    int64,
    maximum,
    minimum,
    uint8,
    where,
    zeros,
)


def grid(*extents):
    return itertools.product(*map(range, extents)) if len(extents) > 1 else range(*extents)


def cdiv(a, b):
    return -(-a // b)


def _overlap(tensor, origin, shape):
    """The same elements, as slices of the tensor and of the tile."""
    starts = np.clip(origin, 0, tensor.shape)
    stops = np.maximum(starts, np.clip(np.add(origin, shape), 0, tensor.shape))
    inside = tuple(map(slice, starts, stops))
    return inside, tuple(
        slice(0, 0) if a == b else slice(a - o, b - o) for a, b, o in zip(starts, stops, origin, strict=True)
    )


def load(tensor, origin, shape, fill=0):
    tile = np.full(shape, fill, tensor.dtype)
    inside, part = _overlap(tensor, origin, shape)
    tile[part] = tensor[inside]
    return tile


def store(tensor, origin, tile):
    inside, part = _overlap(tensor, origin, tile.shape)
    tensor[inside] = tile[part].astype(tensor.dtype)


_COMBINES = {"add": np.add, "min": np.minimum, "max": np.maximum}


def _atomic(combine):
    def update(tensor, origin, tile):
        inside, part = _overlap(tensor, origin, tile.shape)
        tensor[inside] = combine(tensor[inside], tile[part].astype(tensor.dtype))

    return update


atomic_add, atomic_min, atomic_max = map(_atomic, _COMBINES.values())


def _named(tensor, indices, mask):
    """Which elements of the tile take part, and their indices in the tensor."""
    *indices, mask = np.broadcast_arrays(*indices, True if mask is None else mask)
    indices = [index.astype(np.int64) for index in indices]
    inside = mask & np.all([(i >= 0) & (i < n) for i, n in zip(indices, tensor.shape, strict=True)], axis=0)
    return inside, tuple(index[inside] for index in indices)


def gather(tensor, indices, mask=None, fill=0):
    inside, elements = _named(tensor, indices, mask)
    tile = np.full(inside.shape, fill, tensor.dtype)
    tile[inside] = tensor[elements]
    return tile


def scatter(tensor, indices, tile, mask=None, combine=None):
    inside, elements = _named(tensor, indices, mask)
    if combine:
        _COMBINES[combine].at(tensor, elements, tile[inside].astype(tensor.dtype))
    else:
        tensor[elements] = tile[inside]


def shared(shape, dtype, swizzle="auto", pad=0):
    return np.zeros(shape, dtype)


def copy_async(buffer, tensor, origin):
    buffer[...] = load(tensor, origin, buffer.shape)


def wait():
    pass


def dot(a, b, acc=0, precision=None):
    return (a.astype(np.float32) @ b.astype(np.float32)).astype(int32 if a.dtype == int8 else float32) + acc


def _widened(function):
    def apply(x, *args, **keywords):
        return function(
            x if x.dtype.kind in "iu" or x.itemsize >= 4 else x.astype(np.float32), *args, **keywords
        )

    return apply


sum, max, min, cumsum = map(_widened, (np.sum, np.max, np.min, np.cumsum))
