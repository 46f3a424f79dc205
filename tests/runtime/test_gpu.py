from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import tileexplore as te
from tests.runtime.arguments.test_tensors import OnlyDLPack
from tests.runtime.test_kernel import arrays, scale_function
from tileexplore.runtime import kernel as kernel_module
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.cuda.program import Program

pytestmark = pytest.mark.gpu


class OnlyCudaInterface:
    def __init__(self, tensor, **extra):
        self.tensor = tensor
        self.__cuda_array_interface__ = {**tensor.__cuda_array_interface__, **extra}


@pytest.fixture
def scale():
    return te.kernel(scale_function)


def tensors(size=1000):
    return torch.randn(size, device="cuda"), torch.full((size,), torch.nan, device="cuda")


def keep_the_stream_busy():
    torch.cuda._sleep(200_000_000)


def test_the_device_is_torchs():
    device, known = driver.default_device(), torch.cuda.get_device_properties(torch.cuda.current_device())
    assert (device.name, device.sm_count) == (known.name, known.multi_processor_count)
    assert device.version == 10 * known.major + known.minor
    target = te.kernels.gemm.compile(*[te.spec((512, 512), "float16")] * 3).target
    assert (target.sms, target.threads_per_sm) == (device.sm_count, known.max_threads_per_multi_processor)
    assert target.shared_bytes_per_sm == known.shared_memory_per_multiprocessor


@pytest.mark.parametrize(("device", "backend"), [("cuda", "sim"), ("cpu", "cuda")])
def test_rows_that_lie_far_apart(device, backend):
    base = torch.zeros(64, 2**16, device=device)
    base[:, :40] = torch.randn(64, 40)
    expected = base.clone()
    expected[:, 100:180:2] = 2 * base[:, :40]
    te.kernels.add(base[:, :40], base[:, :40], base[:, 100:180:2], backend=backend)
    assert torch.equal(base, expected)


def test_exhausted_memory():
    with pytest.raises(te.DeviceError, match="out of memory"), driver.default_device().memory(2**42):
        pass


def test_torch_tensors_are_not_copied(scale, monkeypatch):
    for name in ("memory", "upload", "download", "synchronize"):
        monkeypatch.setattr(driver.Device, name, None)
    x, y = tensors()
    scale(x, y)
    assert torch.equal(y, 2 * x)


def test_a_repeated_call_binds_nothing_and_any_change_is_seen(scale, monkeypatch):
    x, y = tensors(1024)
    calls = [
        (x, 2, 0),
        (x, 3, 0),
        (x, 3, 1),
        (x, 0.5, 0),
        (x, np.float32(4), 0),
        (x[:512], 2, 0),
        (x[::2], 2, 0),
        (x[1:513], 2, 0),
        (x.view(torch.int32), 0, 1),
    ]
    for _ in range(2):
        for source, factor, offset in calls:
            y.fill_(torch.nan)
            scale(source, y, factor, OFFSET=offset)
            torch.testing.assert_close(y[: len(source)], (source * float(factor) + offset).float())
        monkeypatch.setattr(kernel_module, "bind", None)


def test_a_repeated_call_sees_a_changed_closure():
    @te.kernel
    def fill(Y):
        for i in te.grid(Y.shape[0]):
            Y[i] = value

    y = torch.zeros(4, device="cuda")
    for value in (2, 2, 3, 3):
        fill(y)
        assert y.tolist() == [value] * 4


@pytest.mark.parametrize("is_repeat", [False, True])
def test_launches_follow_torchs_current_stream(scale, is_repeat):
    x, y = tensors()
    scale(x, y, 2 if is_repeat else 5)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        keep_the_stream_busy()
        x.fill_(4)
        scale(x, y, 2)
        assert (y == 8).all()


@pytest.mark.parametrize("is_warm", [False, True])
def test_graph_capture(is_warm):
    a, b, c = (torch.zeros(256, 256, device="cuda", dtype=torch.bfloat16) for _ in range(3))
    options = {"BM": 64, "BN": 64 if is_warm else 32, "stages": 5}
    if is_warm:
        te.kernels.gemm(a, b, c, **options)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        te.kernels.gemm(a, b, c, **options)
    for value in (1, 2):
        a.fill_(value)
        b.fill_(1)
        graph.replay()
        assert (c == 256 * value).all()


def test_a_thread_with_no_context(scale):
    x, y = tensors()
    host_x, host_y = arrays()
    scale(x, y, 3)
    y.zero_()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(scale, x, y, 3).result()
        pool.submit(scale, host_x, host_y).result()
    assert torch.equal(y, 3 * x)
    np.testing.assert_array_equal(host_y, 2 * host_x)


def test_numpy_round_trip_keeps_strides_and_gaps(scale):
    x, y = arrays(301)
    scale(x[::-3], y[1::3], backend="cuda")
    expected = np.full(301, -1, np.float32)
    expected[1::3] = 2 * x[::-3][:100]
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("on_gpu", [False, True])
def test_aliased_arguments_stay_aliased(on_gpu):
    @te.kernel
    def write_then_read(X, Y, Z):
        for _ in te.grid(1):
            X[1] = 5
            Z[0] = Y[0]

    device = "cuda" if on_gpu else "cpu"
    x, z = torch.zeros(4, device=device), torch.zeros(1, device=device)
    write_then_read(x, x[1:], z, backend="cuda")
    assert (x.tolist(), z.item()) == ([0, 5, 0, 0], 5)


@pytest.mark.parametrize("backend", ["sim", "reference"])
def test_gpu_tensors_on_the_cpu_backends(scale, backend):
    x, y = torch.zeros(100, device="cuda"), torch.zeros(200, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        keep_the_stream_busy()
        x.fill_(4)
        scale(x, y[1::2], backend=backend)
        assert y.tolist() == [0, 8] * 100


@pytest.mark.parametrize("wrap", [OnlyDLPack, OnlyCudaInterface, lambda t: OnlyCudaInterface(t, stream=1)])
def test_other_libraries_arrays(scale, wrap):
    x, y = tensors()
    scale(wrap(x[::2]), wrap(y[:500]))
    assert torch.equal(y[:500], 2 * x[::2])


def test_mixed_devices_are_refused(scale):
    x, y = tensors()
    with pytest.raises(te.ArgumentError, match="X on the CPU, Y on cuda:0"):
        scale(x.cpu(), y)
    assert y.isnan().all()


def test_a_target_that_the_gpu_cannot_run(scale):
    target = "sm_120" if driver.default_device().version == 90 else "sm_90"
    x, y = tensors(100)
    with pytest.raises(te.ArgumentError, match=f"cannot run target {target}"):
        scale(x, y, target=target, backend="cuda")
    scale(x, y, target=target)
    assert torch.equal(y, 2 * x)


def test_a_thread_module_runs_on_its_own(scale):
    x, y = arrays()
    Program(scale.compile(x, y).module("thread")).run([x, y, 3])
    np.testing.assert_array_equal(y, 3 * x)


def test_occupancy_is_the_drivers():
    compiled = te.kernels.gemm.compile(*[te.spec((512, 512), "float16")] * 3, BM=64, BN=64, stages=2)
    device = driver.default_device()
    (resident,) = compiled.program(device).resident_blocks.values()
    assert resident == compiled.resources.blocks_per_sm * device.sm_count


def test_new_addresses_and_scalars_bind_nothing(scale, monkeypatch):
    a, b = torch.randn(2, 128, 128, device="cuda", dtype=torch.bfloat16)
    products = torch.zeros(100, 128, 128, device="cuda", dtype=torch.bfloat16)
    x, ys = torch.randn(1024, device="cuda"), torch.zeros(5, 1024, device="cuda")
    for turn in range(100):
        te.kernels.gemm(a, b, products[turn])
        scale(x, Y=ys[turn % 5], factor=float(turn % 5))
        monkeypatch.setattr(kernel_module, "bind", None)
    torch.testing.assert_close(products, (a @ b).expand(100, -1, -1))
    assert torch.equal(ys, torch.arange(5, device="cuda")[:, None] * x)


def test_a_like_call_sees_a_new_overlap(scale):
    memory = torch.zeros(4096, device="cuda")
    for start, overlaps in [(2048, False), (0, True), (1024, False), (1020, True), (0, True), (3072, False)]:
        scale(memory[:1024], memory[start : start + 1024])
        assert (scale.latest.parameters[0].type.facts.alias is not None) == overlaps


@pytest.mark.parametrize(
    "dtype", [te.bool, te.int8, te.uint16, te.int64, te.float16, te.bfloat16, te.float32], ids=str
)
def test_scalars_of_each_width_are_packed(dtype):
    @te.kernel
    def put(first, Y, second):
        for _ in te.grid(1):
            Y[0] = first
            Y[1] = second

    y = torch.zeros(2, device="cuda", dtype=torch.float64)
    for pair in ((1, 0), (0, 100)):
        numbers = list(map(dtype.dtype.type, pair))
        put(numbers[0], y, numbers[1])
        assert y.tolist() == list(map(float, numbers))
