"""Launches of this folder's kernels, with what NumPy says that each must give."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tileexplore as te

_QUIRKS_FILE = Path(__file__).with_name("quirks.cu")


class Case(NamedTuple):
    language: str
    name: str
    arguments: tuple
    output: int  # its position
    expected: np.ndarray | None
    keywords: dict
    own: object = None  # a kernel to run in place of the corpus's

    @property
    def kernel(self):
        return self.own or kernel_of(self.language, self.name)

    def compile(self, kernel=None):
        return (kernel or self.kernel).compile(*self.arguments, target="sm_90", sample="all", **self.keywords)

    def run(self, backend, target="sm_90"):
        arguments = [each.copy() if isinstance(each, np.ndarray) else each for each in self.arguments]
        self.kernel(*arguments, backend=backend, target=target, **self.keywords)
        return arguments[self.output]

    def check(self, backend, target="sm_90"):
        is_narrow = any(getattr(each, "itemsize", 4) == 2 for each in self.arguments)
        tolerance = 1e-2 if is_narrow else 1e-4
        wanted = self.run("sim", target) if self.expected is None else self.expected
        found, expected = (each.astype(float) for each in (self.run(backend, target), wanted))
        np.testing.assert_allclose(found, expected, tolerance, tolerance)


def cuda_file(name):
    """A kernel that needs NVIDIA's headers has a file of its own, since they are slow to read."""
    own = Path(__file__).with_name(f"{name}.cu")
    return own if own.exists() else own.with_name("kernels.cu")


@functools.cache
def kernel_of(language, name):
    if language != "triton":
        return te.from_cuda(cuda_file(name) if language == "cuda" else _QUIRKS_FILE, name)
    from tests.foreign.corpus import jit

    return te.from_triton(getattr(jit, name))


def _cases():
    random = np.random.RandomState(0)  # whose stream NumPy never changes
    cases = {}

    def floats(*shape, dtype=np.float32):
        return random.uniform(-1, 1, shape).astype(dtype)

    def add(label, name, inputs, expected, scalars=(), dtype=None, **keywords):
        output = np.zeros(expected.shape, dtype or expected.dtype)
        arguments = (*inputs, output, *scalars)
        cases[f"{language} {label}"] = Case(language, name, arguments, len(inputs), expected, keywords)

    language = "cuda"
    for label, dtype, n, pad in [
        ("transpose", np.float32, 64, 0),
        ("transpose padded", np.float32, 64, 1),
        ("transpose float16 ragged", np.float16, 50, 0),
        ("transpose float64 padded", np.float64, 64, 1),
    ]:
        x = floats(n, n, dtype=dtype)
        add(label, "transpose", [x], x.T, [n], grid=(2, 2), block=(32, 8), PAD=pad)
    x = floats(45, 45)
    add("transpose direct", "transpose_direct", [x], x.T, [45], grid=(3, 3), block=(16, 16))
    x = floats(1000)
    for label, strided in (("sums strided", True), ("sums", False)):
        sums = np.pad(x, (0, 24)).reshape(4, 256).sum(1)
        add(label, "block_sums", [x], sums, [1000], grid=4, block=256, shared_bytes=1024, STRIDED=strided)
    a, b = floats(2, 64, 64)
    for label, tile, flip in (("product", 16, False), ("product flipped", 32, True)):
        shape = dict(grid=(64 // tile,) * 2, block=(tile, tile))
        add(label, "tiled_product", [a, b], a @ b, [64], TILE=tile, FLIP=flip, **shape)
    add("product in registers", "register_product", [a, b], a @ b, [64], grid=1, block=256)
    add("stencil", "stencil", [x], np.convolve(x, np.ones(7, np.float32), "same"), [1000], grid=8, block=128)
    points = floats(2, 128, 4)
    others = points[:, np.arange(128) ^ 64]
    moments = points[:, ::-1, 0] * points[:, ::-1, 3] + others[..., 1] * others[..., 2]
    add("moments", "moments", [points], moments, grid=2, block=128)
    numbers = random.randint(0, 256, (2, 256)).astype(np.int32)
    add("prefix sums", "prefix_sums", [numbers], numbers.cumsum(1), dtype=np.int32, grid=2, block=256)
    bytes_ = random.randint(0, 256, 3000).astype(np.uint8)
    add(
        "histogram",
        "histogram",
        [bytes_],
        np.bincount(bytes_, minlength=256),
        [3000],
        np.int32,
        grid=2,
        block=256,
    )
    table, starts = floats(256, dtype=np.float64), numbers[0]
    walks = sum(table[(starts + 17 * k) % 256] * (k <= starts % 5) for k in range(5))
    add("table walk", "table_walk", [table, starts], walks, grid=2, block=128)
    a, b = floats(2, 32, 128, dtype=np.float16)
    for label, pad in (("wmma", 0), ("wmma padded", 8)):
        add(label, "wmma_product", [a, b], a.astype(np.float32) @ b.T, [128], grid=1, block=128, PAD=pad)
    rows = floats(3, 300, dtype=te.bfloat16)
    add(
        "row norms",
        "row_norms",
        [rows],
        np.linalg.norm(rows.astype(np.float32), axis=1),
        [300],
        grid=3,
        block=128,
    )
    signal, taps = floats(256 + 38), floats(39)
    add("convolve", "convolve", [signal, taps], np.correlate(signal, taps), [39], grid=2, block=128)
    keys = floats(2, 256)
    cases["cuda sort"] = Case("cuda", "sort_block", (keys,), 0, np.sort(keys), dict(grid=2, block=128))

    language = "triton"
    x = floats(3000)
    add("scale", "scale", [x], 2 * x, [3000, 1, 2.0], grid=3, BLOCK=1024)
    add("scale strided", "scale", [x], 2 * x[::3], [1000, 3, 2.0], grid=4, BLOCK=256)
    for label, dtype, shape, tile in [
        ("flip", np.float32, (64, 128), (32, 64)),
        ("flip float16", np.float16, (128, 128), (64, 64)),
        ("flip ragged", np.float32, (50, 70), (32, 32)),
    ]:
        x = floats(*shape, dtype=dtype)
        add(label, "flip", [x], x.T, shape, grid=tuple(map(_tiles, shape, tile)), BM=tile[0], BN=tile[1])
    x = floats(4, 1000)
    add("softmax", "softmax", [x], _softmax(x), [1000], grid=4, BLOCK=1024, num_warps=8)
    add("best of rows", "best_of_rows", [x], x.argmax(1), [1000], np.int32, grid=1, ROWS=4, BLOCK=1024)
    x = floats(64, 128)
    add("column sums", "column_sums", [x], x.sum(0), [64, 128], grid=2, BM=32, BN=64)
    add("running sums of rows", "running_sums", [x], x.cumsum(1), grid=4, BM=16, BN=128, AXIS=1)
    add("running sums of columns", "running_sums", [x], x.cumsum(0), grid=1, BM=64, BN=128, AXIS=0)
    for label, dtype, (m, n, k), tile, more in [
        ("product wgmma", np.float16, (128, 128, 128), (64, 64, 32), {}),
        ("product mma.sync", np.float16, (64, 128, 128), (32, 64, 64), {"num_stages": 1}),
        ("product ragged", np.float16, (50, 70, 90), (32, 32, 32), {}),
        ("product float32", np.float32, (64, 64, 32), (32, 32, 16), {"PRECISION": "ieee", "num_stages": 1}),
    ]:
        a, b = floats(m, k, dtype=dtype), floats(k, n, dtype=dtype)
        sizes = dict(
            zip(("BM", "BN", "BK"), tile, strict=True), grid=(_tiles(m, tile[0]), _tiles(n, tile[1]))
        )
        add(label, "product", [a, b], a.astype(np.float32) @ b, [m, n, k], dtype, **sizes, **more)
    table, ids = floats(256, 4, dtype=np.float16), numbers[1]
    add("look up", "look_up", [table, ids], table[ids], grid=2, WIDTH=4, ROWS=128)
    x = floats(512)
    for label, order in (
        ("permute", np.arange(512).reshape(16, 32).T.ravel()),
        ("shuffle", random.permutation(512)),
    ):
        add(label, "permute", [x, order.astype(np.int32)], x[order], grid=1, BLOCK=512)
    add("sort", "sort_rows", [x], np.sort(x), grid=1, BLOCK=512)
    q, k, v = floats(3, 128, 32, dtype=np.float16)
    attended = _softmax(q.astype(np.float32) @ k.T) @ v
    add(
        "attention",
        "attend",
        [q, k, v],
        attended,
        [128],
        np.float16,
        grid=2,
        BM=64,
        BN=32,
        D=32,
        num_stages=1,
    )
    return cases


def _tiles(extent, tile):
    return -(-extent // tile)


def _softmax(x):
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def _quirks():
    """They have no reference but the GPU itself."""
    x = np.random.RandomState(1).uniform(-1, 1, 2048).astype(np.float32)
    arguments, launch = (x, np.zeros(256, np.float32), 39), dict(grid=2, block=128, shared_bytes=4096)
    names = re.findall(r"__global__ void (\w+)", _QUIRKS_FILE.read_text())
    return {f"quirk {name}": Case("quirk", name, arguments, 1, None, launch) for name in names}


CASES, QUIRKS = _cases(), _quirks()
