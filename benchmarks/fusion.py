# mypy: ignore-errors
"""Time the fusion pass on the CPU, and then, with a GPU, kernels with fusion on and off."""

import time
from functools import partial

import tileexplore as te
from tileexplore.bench.timing import time_interleaved, torch_on_gpu
from tileexplore.errors import DeviceError
from tileexplore.passes.context import Context
from tileexplore.passes.graph.fusion.fuse import fuse

ROWS, WIDTH = 32768, 4096


def row(T, i, start=0, width=WIDTH):
    return te.load(T, (i, start), (1, width)).astype(te.float32)


@te.kernel
def activate_and_add(X, T, Y, *, SWISH=False):
    for i in te.grid(X.shape[0]):
        x = row(X, i)
        te.store(T, (i, 0), x * (te.sigmoid(x) if SWISH else te.maximum(x, 0)))
    for i in te.grid(Y.shape[0]):
        te.store(Y, (i, 0), row(T, i) + row(X, i))


@te.kernel
def add_rmsnorm(X, R, H, Y):
    for i in te.grid(X.shape[0]):
        te.store(H, (i, 0), row(X, i) + row(R, i))
    for i in te.grid(X.shape[0]):
        h = row(H, i)
        te.store(Y, (i, 0), h * te.rsqrt(te.mean(h * h, axis=1, keepdims=True) + 1e-6))


@te.kernel
def extremes(X, Low, High):
    for i in te.grid(X.shape[0]):
        low = te.full((1, WIDTH), float("inf"), X.dtype)
        for k in range(0, X.shape[1], WIDTH):
            low = te.minimum(low, te.load(X, (i, k), (1, WIDTH)))
        high = te.full((1, WIDTH), -float("inf"), X.dtype)
        for k in range(0, X.shape[1], WIDTH):
            high = te.maximum(high, te.load(X, (i, k), (1, WIDTH)))
        te.store(Low, (i,), te.min(low, axis=1))
        te.store(High, (i,), te.max(high, axis=1))


@te.kernel
def subtract_max(X, M, Y):
    for i in te.grid(X.shape[0]):
        te.store(M, (i,), te.max(row(X, i), axis=1))
    for i, j in te.grid(X.shape[0], te.cdiv(X.shape[1], 2048)):
        te.store(Y, (i, j * 2048), row(X, i, j * 2048, 2048) - M[i])


@te.kernel
def gemm_relu(A, B, C, D):
    for i, j in te.grid(te.cdiv(C.shape[0], 128), te.cdiv(C.shape[1], 128)):
        acc = te.zeros((128, 128), te.float32)
        for k in range(0, A.shape[1], 64):
            acc = te.dot(te.load(A, (i * 128, k), (128, 64)), te.load(B, (k, j * 128), (64, 128)), acc)
        te.store(C, (i * 128, j * 128), acc)
    for i, j in te.grid(te.cdiv(C.shape[0], 128), te.cdiv(C.shape[1], 128)):
        te.store(D, (i * 128, j * 128), te.maximum(te.load(C, (i * 128, j * 128), (128, 128)), 0))


@te.kernel
def fifteen(X, Y, *, CHAINED):
    """Its two extents are equal only at launch, and it has two axes, so it is planned three times."""
    for step in tuple(range(15)):
        source = Y[step - 1] if CHAINED and step else X
        for i, j in te.grid((X, Y[0])[step % 2].shape[0], te.cdiv(X.shape[1], 256)):
            te.store(Y[step], (i, j * 256), te.load(source, (i, j * 256), (1, 256)) + 1)


def time_pass(title, kernel, *arguments, **constants):
    compiled = kernel.compile(*arguments, **constants)
    (module,) = (step.module for step in compiled.lowering.steps("schedule") if step.name == "isolate")
    seconds = []
    for _ in range(7):
        context, start = Context(compiled.options, compiled.target), time.process_time()
        fuse(module.region.ops[0], context)
        seconds.append(time.process_time() - start)
    note = ", falls back with a note" if context.notes else ""
    print(f"{title:<44}{1000 * sorted(seconds)[3]:8.2f} ms{note}")


def time_passes():
    matrix, stack = te.spec((4096, 4096), te.float16), te.spec((15, 4096, 4096), te.float16)
    print("The pass, median of 7")
    time_pass("nothing to fuse: te.kernels.gemm", te.kernels.gemm, matrix, matrix, matrix)
    time_pass("nothing to fuse: te.kernels.softmax", te.kernels.softmax, matrix, matrix)
    time_pass("2 grids", activate_and_add, matrix, matrix, matrix)
    time_pass("15 grids in a chain", fifteen, matrix, stack, CHAINED=True)
    time_pass("15 grids that read one tensor, in any order", fifteen, matrix, stack, CHAINED=False)


def time_kernel(torch, title, kernel, inputs, expected, **options):
    """Checks both ways against torch, and one against the other bit for bit, before it times them."""
    outputs = [[torch.full_like(each, torch.nan) for each in expected] for _ in range(2)]
    calls = [
        partial(kernel, *inputs, *outputs[0], fuse=False),
        partial(kernel, *inputs, *outputs[1], **options),
    ]
    for call in calls:
        call()
    for apart, fused, wanted in zip(*outputs, expected, strict=True):
        torch.testing.assert_close(apart, wanted, rtol=2e-2, atol=2e-2)
        assert torch.equal(apart, fused), title
    off, on = time_interleaved(calls)
    times = f"{1e6 * off.median:9.1f}{1e6 * on.median:9.1f}{off.median / on.median:8.2f}x"
    print(f"{title:<44}{times}{max(off.spread, on.spread):9.1%}")


def time_kernels(torch):
    torch.manual_seed(0)
    x, r = torch.randn(2, ROWS, WIDTH, dtype=torch.bfloat16, device="cuda")
    a, b = x[:8192, :512].contiguous(), r.view(-1, 8192)[:512] / 16
    t, h, wide, c = torch.nn.functional.silu(x), x + r, x.view(2048, -1), a @ b
    normed, top, squared = torch.nn.functional.rms_norm(h, (WIDTH,), eps=1e-6), x.amax(1), x * x.relu()
    print(f"\n{torch.cuda.get_device_name():<44}{'off, us':>9}{'on, us':>9}{'gain':>9}{'spread':>9}")
    time_kernel(torch, "squared ReLU, then residual add", activate_and_add, [x], [squared, squared + x])
    time_kernel(torch, "swish, then residual add", partial(activate_and_add, SWISH=True), [x], [t, t + x])
    time_kernel(torch, "residual add, then RMSNorm", add_rmsnorm, [x, r], [h, normed])
    time_kernel(
        torch, "row minimum, then maximum (range loops)", extremes, [wide], [wide.amin(1), wide.amax(1)]
    )
    time_kernel(
        torch, "row maximum, then subtract (partial prefix)", subtract_max, [x], [top, x - top[:, None]]
    )
    time_kernel(torch, "GEMM, then ReLU", gemm_relu, [a, b], [c, c.relu()])


if __name__ == "__main__":
    time_passes()
    try:
        time_kernels(torch_on_gpu())
    except DeviceError as error:
        print(f"\nNo kernel was timed: {error.message}")
