"""Whole kernels, with and without bank conflicts, for the simulator and Nsight Compute to check us on."""

import zlib
from typing import Any, NamedTuple

import numpy as np

import tileexplore as te
from support.registers.fitting import gemm


@te.kernel
def transpose(X, Y, *, B=64):
    for i, j in te.grid(te.cdiv(X.shape[0], B), te.cdiv(X.shape[1], B)):
        x = te.load(X, (i * B, j * B), (B, B))
        te.store(Y, (j * B, i * B), x.T)


@te.kernel
def staged_transpose(X, Y, *, B=32, SWIZZLE="none", PAD=0):
    for i, j in te.grid(te.cdiv(X.shape[0], B), te.cdiv(X.shape[1], B)):
        S = te.shared((B, B), X.dtype, swizzle=SWIZZLE, pad=PAD)
        te.store(S, (0, 0), te.load(X, (i * B, j * B), (B, B)))
        columns = te.load(S, (0, 0), (B, B)).T
        te.store(Y, (j * B, i * B), columns)


@te.kernel
def column_walk(X, Y, *, ROWS=128, COLUMNS=16, PAD=0):
    """Sums each row, one column at a time."""
    for i in te.grid(te.cdiv(X.shape[0], ROWS)):
        S = te.shared((ROWS, COLUMNS), X.dtype, swizzle="none", pad=PAD)
        te.copy_async(S, X, (i * ROWS, 0))
        te.wait()
        total = te.zeros((ROWS, 1), X.dtype)
        for column in range(COLUMNS):
            total += te.load(S, (0, column), (ROWS, 1))
        te.store(Y, (i * ROWS, 0), total)


@te.kernel
def stencil(X, Y, *, B=512):
    """Its windows are misaligned, and hang over both ends of the buffer."""
    for i in te.grid(te.cdiv(X.shape[0], B)):
        S = te.shared((B,), X.dtype, swizzle="none")
        te.store(S, (0,), te.load(X, (i * B,), (B,)))
        total = te.zeros((B,), X.dtype)
        for shift in range(-1, 2):
            total += te.load(S, (shift,), (B,))
        te.store(Y, (i * B,), total)


@te.kernel
def double_buffered(X, Y, *, ROWS=32, COLUMNS=32):
    """Sums windows through two stages, and passes one scalar through shared memory."""
    for i in te.grid(te.cdiv(X.shape[0], ROWS)):
        S = te.shared((2, ROWS, COLUMNS), X.dtype, swizzle="none")
        scale = te.shared((1,), X.dtype)
        scale[0] = X[0, 0]
        total = te.zeros((ROWS, COLUMNS), X.dtype)
        for k in range(te.cdiv(X.shape[1], COLUMNS)):
            te.copy_async(S[k % 2], X, (i * ROWS, k * COLUMNS))
            te.wait()
            total += te.load(S[k % 2], (0, 0), (ROWS, COLUMNS)).T * scale[0]
        te.store(Y, (i * ROWS, 0), total)


@te.kernel
def shared_counts(X, Y, *, B=256):
    for i in te.grid(X.shape[0]):
        S = te.shared((B, 2), X.dtype, swizzle="none")
        te.store(S, (0, 0), te.zeros((B, 2), X.dtype))
        for k in range(te.cdiv(X.shape[1], B)):
            te.atomic_add(S, (0, k % 2), te.load(X[i], (k * B,), (B,))[:, None])
        te.store(Y[i], (0, 0), te.load(S, (0, 0), (B, 2)))


@te.kernel
def softmax(X, Y, *, N=1024):
    for i in te.grid(X.shape[0]):
        x = te.load(X[i], (0,), (N,), fill=-np.inf).astype(te.float32)
        weights = te.exp(x - te.max(x))
        te.store(Y[i], (0,), weights / te.sum(weights))


@te.kernel
def column_sums(X, Y, *, ROWS=64, COLUMNS=64):
    for j in te.grid(te.cdiv(X.shape[1], COLUMNS)):
        total = te.zeros((COLUMNS,), te.float32)
        for i in range(te.cdiv(X.shape[0], ROWS)):
            total += te.sum(te.load(X, (i * ROWS, j * COLUMNS), (ROWS, COLUMNS)), axis=0)
        te.store(Y, (j * COLUMNS,), total)


class Case(NamedTuple):
    kernel: Any
    dtype: str
    shapes: list[tuple[int, ...]]
    keywords: dict[str, Any]

    def arguments(self):
        """Small whole numbers, at addresses that are multiples of 256 as a GPU's are."""
        random, dtype, arrays = (
            np.random.default_rng(zlib.crc32(self.dtype.encode())),
            np.dtype(self.dtype),
            [],
        )
        for shape in self.shapes:
            size = int(np.prod(shape)) * dtype.itemsize
            raw = np.empty(size + 256, np.uint8)
            array = raw[-raw.ctypes.data % 256 :][:size].view(dtype).reshape(shape)
            array[...] = random.integers(0, 3, shape)
            arrays.append(array)
        return arrays

    def compile(self, arguments):
        return self.kernel.compile(*arguments, **{"target": "sm_90", "warps": 4, **self.keywords})


_PRODUCT = [(128, 256), (256, 128), (128, 128)]
_SQUARES = [(128, 128), (128, 128)]
_AMPERE = {"target": "sm_80", "stages": 3}

CASES = {
    "gemm wgmma": Case(gemm, "bfloat16", _PRODUCT, {"stages": 3}),
    "gemm wgmma unswizzled": Case(gemm, "bfloat16", _PRODUCT, {"stages": 3, "swizzle": "none"}),
    "gemm mma.sync": Case(gemm, "float16", _PRODUCT, _AMPERE),
    "gemm mma.sync unswizzled": Case(gemm, "float16", _PRODUCT, _AMPERE | {"swizzle": "none"}),
    "gemm mma.sync short k": Case(gemm, "bfloat16", _PRODUCT, _AMPERE | {"swizzle": "none", "BK": 16}),
    "gemm float32": Case(gemm, "float32", [(64, 32), (32, 64), (64, 64)], _AMPERE | {"BK": 16}),
    "transpose float32": Case(transpose, "float32", _SQUARES, {}),
    "transpose float32 unswizzled": Case(transpose, "float32", _SQUARES, {"swizzle": "none"}),
    "transpose float16": Case(transpose, "float16", _SQUARES, {}),
    "transpose int8 unswizzled": Case(transpose, "int8", _SQUARES, {"swizzle": "none"}),
    "transpose float64 unswizzled": Case(transpose, "float64", _SQUARES, {"swizzle": "none", "B": 32}),
    "transpose ragged": Case(transpose, "float32", [(100, 70), (70, 100)], {"swizzle": "none", "B": 24}),
    "staged transpose": Case(staged_transpose, "float32", _SQUARES, {}),
    "staged transpose padded": Case(staged_transpose, "float32", _SQUARES, {"PAD": 1}),
    "staged transpose xor": Case(staged_transpose, "float32", _SQUARES, {"SWIZZLE": "xor"}),
    "staged transpose float16": Case(staged_transpose, "float16", _SQUARES, {"B": 64, "PAD": 8}),
    "column walk": Case(column_walk, "float32", [(256, 16), (256, 1)], {}),
    "column walk padded": Case(column_walk, "float32", [(256, 16), (256, 1)], {"PAD": 1}),
    "column walk int64": Case(column_walk, "int64", [(256, 16), (256, 1)], {"PAD": 2}),
    "stencil": Case(stencil, "float32", [(2000,), (2000,)], {}),
    "double buffered": Case(double_buffered, "float32", [(64, 160), (64, 32)], {}),
    "shared atomics": Case(shared_counts, "int32", [(3, 1024), (3, 256, 2)], {}),
    "softmax": Case(softmax, "float16", [(6, 1000), (6, 1000)], {}),
    "column sums": Case(column_sums, "float32", [(192, 128), (128,)], {}),
}
