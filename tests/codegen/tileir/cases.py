"""Small calls that between them reach each rule, and a check of one against the reference."""

import ml_dtypes
import numpy as np

import tileexplore as te
from tests.codegen.llvm.kernels import CALLS as COMMON
from tests.codegen.llvm.kernels import whole

OF_INTEGERS = (
    "a // b, a % b, te.cdiv(a, b), a << b, a >> b, a ** b, -a, abs(a), ~a, a // 3, a % 8, "
    "te.minimum(a, b), a < b, a.astype(te.float32) > 9, a.astype(te.bool)"
)
OF_FLOATS = (
    "a // b, a % b, te.maximum(a, b), a != b, a <= b, a / b, a * b + a, te.trunc(a), te.rint(a), "
    "te.floor(a), a.astype(te.int8), a.astype(te.uint32), a.astype(te.int64), a.astype(te.bool), "
    "a.astype(te.float16)"
)
FUNCTIONS = (
    "te.exp(a), te.exp2(a), te.expm1(a), te.log(a), te.log2(a), te.log1p(a), te.sqrt(a), te.rsqrt(a), "
    "te.sin(a), te.cos(a), te.tanh(a), te.erf(a), abs(a) ** b"
)
TO_FLOAT8 = "a.astype(te.float8_e4m3fn), a.astype(te.float8_e5m2)"
FLOATS = [0, -0.0, 1e-9, -0.3, 0.5, 1, 2.5, -3.5, 7, 464, 465, -500, 61440, 3e9, -np.inf, np.inf, np.nan]


def elementwise(expressions, dtype):
    """Of every pair of some awkward numbers."""
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        numbers = [
            limits.min,
            limits.max,
            *(n for n in (-7, -2, -1, 0, 1, 2, 3, 7, 8, 31, 64) if n >= limits.min),
        ]
    else:
        numbers = FLOATS
    with np.errstate(over="ignore"):
        a, b = (each.ravel() for each in np.meshgrid(*[np.array(numbers).astype(dtype)] * 2))
    kernel = te.kernel(f"""
def each(A, B, Y):
    for i in te.grid(te.cdiv(len(A), 128)):
        a, b = te.load(A, i * 128, 128), te.load(B, i * 128, 128)
        for k, y in enumerate(({expressions})):
            te.store(Y[k], i * 128, y.astype(Y.dtype))
""")
    return kernel, (a, b, np.zeros((20, len(a)), dtype if a.dtype.kind in "iu" else np.float64)), {}


@te.kernel
def regular_moves(X, Y):
    for _ in te.grid(1):
        x = te.load(X, (0, 0), (16, 32))
        halves = te.concatenate([x[:, 16:], x[:, 1::2]], 1)
        te.store(Y, (0, 0), halves + te.sort(x[:, :8], 1).reshape((4, 32))[2:3])
        te.store(Y, (16, 0), x[:3].reshape((6, 16)))


@te.kernel
def odd_moves(X, Y, shift):
    for i in te.grid(len(Y) // 12):
        x, buffer = te.load(X, (i, 0), (12, 20)), te.shared((2, 12, 20), X.dtype)
        for k in range(2):
            te.store(buffer[k], (0, 0), te.concatenate([x[:, 3:], x[:, :3]], 1) + k)
            x = te.load(buffer[k], (shift, 0), (12, 20)).reshape((20, 12)).T[::-1]
        te.store(Y, (i * 12, 0), x)


@te.kernel
def parts(A, B, Starts, Y):
    for i in te.grid(len(Starts) - 1):
        rows = (A if i % 2 else B)[Starts[i] : Starts[i + 1]]
        y = te.dot(te.load(rows, (0, 0), (16, 32)), te.load(A, (0, 0), (32, 32)))
        te.store(Y[i * 16 : i * 16 + 12], (0, 0), y)


@te.kernel
def swaps(X, Flags, Words, Bytes, Old):
    for _ in te.grid(1):
        x = te.load(X, 0, 48)
        te.store(Old[0], 0, te.atomic_xchg(Bytes, 1, x.astype(te.int8)))
        te.store(Old[1], 0, te.atomic_cas(Words, 0, 1, x, te.load(Flags, 0, 48)))
        te.store(Old[2], 0, te.atomic_add(Words, -3, x))
        te.scatter(Bytes, x + 3, 1, combine="add")
        te.store(Flags, 0, (x > 0) | te.any(x > 3))


@te.kernel
def product(A, B, C):
    for i in te.grid(te.cdiv(len(C), 64)):
        acc = te.zeros((64, 64), te.float32)
        for k in range(0, A.shape[1], 32):
            acc = te.dot(te.load(A, (i * 64, k), (64, 32)), te.load(B, (k, 0), (32, 64)), acc)
        te.store(C, (i * 64, 0), acc)


@te.kernel
def scans(A, B, Y):
    for _ in te.grid(1):
        a, b = te.load(A, (0, 0), (32, 32)), te.load(B, (0, 0), (32, 64))
        te.store(Y[0], (0, 0), te.cumsum(te.dot(a, b), 1))
        te.store(Y[1], (0, 0), te.cumsum(te.concatenate([a, a + 1], 1), 1))
        te.store(Y[2], (0, 0), te.cumsum(b.T.reshape((8, 256)), 1).reshape((32, 64)))


def gemm(dtype, out, **keywords):
    arguments = whole(40, 48, dtype=dtype), whole(48, 32, dtype=dtype), whole(40, 32, dtype=out)
    return te.kernels.gemm, arguments, {"BM": 32, "BN": 32, "BK": 32} | keywords


def integers(*shape):
    return whole(*shape, dtype=np.int32)


CALLS = {
    **COMMON,
    **{
        f"{d} arithmetic": lambda d=d: elementwise(OF_INTEGERS, d)
        for d in ("int8", "uint16", "int32", "int64")
    },
    **{
        f"{np.dtype(d)} arithmetic": lambda d=d: elementwise(OF_FLOATS, d)
        for d in (ml_dtypes.bfloat16, np.float32, np.float64)
    },
    **{f"{d} functions": lambda d=d: elementwise(FUNCTIONS, d) for d in ("float32", "float64")},
    "float8 casts": lambda: elementwise(TO_FLOAT8, np.float32),
    "regular moves": lambda: (regular_moves, (integers(16, 32), integers(24, 32)), {}),
    "odd moves": lambda: (odd_moves, (integers(16, 20), integers(36, 20), -1), {}),
    "parts": lambda: (
        parts,
        (whole(40, 32), whole(41, 32), np.array([0, 5, 5, 40], np.int32), whole(48, 32)),
        {},
    ),
    "swaps": lambda: (
        swaps,
        (integers(48), integers(40) > 0, integers(47), whole(52, dtype=np.int8), integers(3, 48)),
        {},
    ),
    "scans": lambda: (scans, (whole(32, 32), whole(32, 64), whole(3, 32, 64, dtype=np.float32)), {}),
    "operands that fit": lambda: (product, (whole(100, 96), whole(96, 64), whole(100, 64)), {}),
    "operands that end early": lambda: (product, (whole(56, 96), whole(64, 64), whole(100, 64)), {}),
    "tf32 gemm": lambda: gemm(np.float32, np.float32, precision="tf32"),
    "float64 gemm": lambda: gemm(np.float64, np.float64),
}
TOLERANCES = {
    "attention": 2e-3,
    "softmax": 2e-3,
    "rmsnorm": 2e-3,
    "float32 functions": 2e-6,
    "float64 functions": 1e-14,
}


def check(name, run, target="sm_90"):
    kernel, arguments, keywords = CALLS[name]()
    expected, tolerance = CALLS[name]()[1], TOLERANCES.get(name, 0)
    kernel(*expected, **keywords, backend="reference")
    compiled = kernel.compile(*arguments, **keywords, codegen="tileir", target=target)
    run(compiled, arguments)
    for position in compiled.written:
        actual, wanted = arguments[position], expected[position]
        if tolerance:
            np.testing.assert_allclose(actual, wanted, tolerance, 1e-30 if "functions" in name else tolerance)
        else:
            np.testing.assert_array_equal(actual, wanted)
    return compiled
