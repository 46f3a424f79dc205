"""The source of kernels that grow with `n`, each in its own way."""

import tileexplore as te


def unrolled_ops(n):
    return f"""
def kernel(X, Y):
    for i in te.grid(te.cdiv(X.shape[0], 32)):
        x = te.load(X, (i * 32, 0), (32, 64))
        for k in tuple(range({n})):
            x = te.maximum(x * 0.5 + k, x)
        te.store(Y, (i * 32, 0), x)
"""


def loads_and_stores(n):
    return f"""
def kernel(X, Y):
    for i in te.grid(te.cdiv(X.shape[0], 32)):
        for k in tuple(range({n})):
            te.store(Y, (i * 32, k * 64), te.load(X, (i * 32, k * 64), (32, 64)) + k)
"""


def reductions(n):
    return f"""
def kernel(X, Y):
    for i in te.grid(te.cdiv(X.shape[0], 32)):
        x = te.load(X, (i * 32, 0), (32, 64))
        for k in tuple(range({n})):
            x = x - te.max(x, axis=k % 2, keepdims=True)
        te.store(Y, (i * 32, 0), x)
"""


def shared_buffers(n):
    return f"""
def kernel(X, Y):
    for i in te.grid(te.cdiv(X.shape[0], 32)):
        x = te.load(X, (i * 32, 0), (32, 32))
        for k in tuple(range({n})):
            S = te.shared((32, 32), te.float16)
            te.store(S, (0, 0), x)
            x = te.load(S, (0, 0), (32, 32)).T + 1
        te.store(Y, (i * 32, 0), x)
"""


def loops(n):
    return f"""
def kernel(X, Y):
    for i in te.grid(te.cdiv(X.shape[0], 32)):
        x = te.zeros((32, 64), te.float16)
        for k in tuple(range({n})):
            for j in range(0, X.shape[1], 64):
                x = te.maximum(x, te.load(X, (i * 32 + k, j), (32, 64)))
        te.store(Y, (i * 32, 0), x)
"""


def branches(n):
    return f"""
def kernel(X, Y):
    for i in te.grid(te.cdiv(X.shape[0], 32)):
        x = te.load(X, (i * 32, 0), (32, 64))
        for k in tuple(range({n})):
            if X[i, k] > 0:
                x = x + te.load(X, (i * 32, k), (32, 64))
        te.store(Y, (i * 32, 0), x)
"""


def dots(n):
    return f"""
def kernel(X, Y):
    for i in te.grid(te.cdiv(X.shape[0], 64)):
        acc = te.zeros((64, 64))
        for k in tuple(range({n})):
            acc = te.dot(te.load(X, (i * 64, k * 32), (64, 32)), te.load(X, (k * 32, 0), (32, 64)), acc)
        te.store(Y, (i * 64, 0), acc)
"""


def grids(n):
    return f"""
def kernel(X, Y):
    for k in tuple(range({n})):
        A, B = (X, Y) if k % 2 else (Y, X)
        for i in te.grid(te.cdiv(X.shape[0], 32)):
            te.store(B, (i * 32, 0), te.load(A, (i * 32 + 1, 0), (32, 64)) + k)
"""


# Each way to grow, and how many repeats make a large kernel of the usual kind.
GROWTH = {
    unrolled_ops: 64,
    loads_and_stores: 16,
    reductions: 8,
    shared_buffers: 8,
    loops: 8,
    branches: 8,
    dots: 8,
    grids: 4,
}


def compile_fully(source):
    compiled = te.kernel(source).compile(*[te.spec((4096, 16384), te.float16)] * 2)
    return compiled.diagnostics, compiled.inspect_ir("cuda")
