"""What test_driver.py runs in a process that has not touched CUDA: `python -m ... NAME`."""

import ctypes
import mmap
import multiprocessing
import os
import sys

import numpy as np
import pytest

import tileexplore as te
from tileexplore import cli
from tileexplore.runtime.cuda import driver

IS_STAND_IN = "GPUS" in os.environ
SQUARE = [te.spec((1024, 1024), te.float16)] * 3


def counter(name):
    return ctypes.c_int.in_dll(driver.library(), name).value


def is_started():
    return driver.library().cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0


def add(backend=None):
    x, y = np.ones((2, 4, 8), np.float32)
    te.kernels.add(x, x, y, backend=backend)
    assert (y == 2).all() or (IS_STAND_IN and counter("launches"))


def in_a_forked_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()
    assert child.exitcode == 0


def torch_on_the_stand_in():
    import torch

    torch.Tensor.get_device, torch.Tensor.is_cuda = (lambda tensor: 0), True
    torch._C._cuda_getCurrentRawStream = lambda device: 0
    driver.start()
    return torch


def forks():
    compiled = te.kernels.gemm.compile(*SQUARE).finish()
    assert compiled.resources.registers and "error" not in [found.severity for found in compiled.diagnostics]
    small = [te.spec((4, 8), te.float32)] * 3
    te.explore(te.kernels.add, *small).record()
    te.kernel.autotune(te.kernels.add, space={"warps": [2, 4]}).compile(*small)
    te.distributed.launch(
        lambda mesh: te.kernels.add(*[mesh.symmetric((4, 8), "float32")] * 3), 2, backend="sim"
    )
    add("sim")
    add("reference")
    assert not is_started()
    in_a_forked_child(lambda: add("cuda"))
    add("cuda")
    assert compiled.target == driver.default_device().target

    def too_late():
        add("sim")
        add()
        with pytest.raises(te.DeviceError, match=r"forked after its parent.*spawn"):
            add("cuda")

    in_a_forked_child(too_late)


def limits():
    """On a whole H100 PCIe, a slice of one, and a chip with less than the table's."""

    for visible, name, sms, kib in [("0", "sm_90", 114, 227), ("2", "sm_87", 8, 60), ("1", "sm_90", 16, 227)]:
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
        for target in (None, name):
            found = te.kernels.gemm.compile(*SQUARE, target=target).target
            assert (found.name, found.sms, found.shared_bytes_per_block) == (name, sms, kib * 1024)
    assert not is_started()

    @te.kernel
    def meet(X):
        for _ in te.grid(X.shape[0]):
            te.distributed.grid_barrier()

    with pytest.raises(te.TileError, match="600"):  # a whole H100 would hold them
        te.distributed.launch(lambda mesh: meet(mesh.symmetric(600, "int32")), 1, backend="sim")
    x = np.zeros((1024, 1024), np.float16)
    te.kernels.gemm(x, x, x.copy(), BM=64, BN=64, persistent=True)
    assert counter("blocks") == 16


def too_old():
    torch = torch_on_the_stand_in()
    for _ in range(2):
        add()
    with pytest.raises(te.DeviceError, match='backend="sim"'):
        add("cuda")
    x, y = torch.arange(2.0**17).view(16, -1)[:, :8], torch.zeros(16, 2**13)
    te.kernels.add(x, x, y[:, 3:11])
    assert torch.equal(y[:, 3:11], 2 * x) and y.count_nonzero() == x.count_nonzero()
    assert te.kernels.add.latest.check(x, x, y[:, 3:11])
    assert not counter("launches")
    assert cli.main(["doctor"]) == 0


def repeats():
    torch = torch_on_the_stand_in()
    x, weight = torch.ones(4, 8), torch.nn.Parameter(torch.ones(4, 8))
    for _ in range(2):
        y, z = torch.zeros(4, 8), torch.zeros(4, 8)
        te.kernels.add(x, x, y)
        te.kernels.add(x, weight, z)
        assert (x._version, y._version, y.requires_grad, z.requires_grad) == (0, 1, False, True)
        te.kernels.add.bind = None
    with torch.no_grad():
        te.kernels.add(x, weight, y)
    assert (y._version, y.requires_grad, counter("launches")) == (2, False, 5)

    def too_late():
        with pytest.raises(te.DeviceError, match="forked"):
            te.kernels.add(x, x, y)

    in_a_forked_child(too_late)


def memory():
    driver.require_gpu()
    wide = np.frombuffer(mmap.mmap(-1, 2**30), np.float32).reshape(16, -1)
    te.kernels.add(wide[:, :8], wide[:, :8], wide[:, 8:16])
    with pytest.raises(te.DeviceError, match="the GPU is out of memory") as caught:
        te.kernels.add(wide, wide, wide)
    assert caught.value.loc.file == __file__
    assert driver.elapsed_milliseconds(*map(driver.bindings().CUevent, (2, 5))) == 3
    first, second, third = map(driver.device, range(3))
    assert first.has_atomics_on(second) and not first.has_atomics_on(third)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
