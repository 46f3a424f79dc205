import copy
import linecache
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import tileexplore as te
from tileexplore.runtime.process.spawn import child_environment

TEXT = "def fill(Y, *, VALUE=1):\n    for i in te.grid(Y.shape[0]):\n        Y[i] = VALUE"


def plain(Y, *, VALUE=1):
    for i in te.grid(Y.shape[0]):
        Y[i] = VALUE


@te.kernel(VALUE=7)
def in_a_file(Y, *, VALUE=1):
    plain(Y, VALUE=VALUE)


def closure(value):
    @te.kernel
    def fill(Y):
        plain(Y, VALUE=value)

    return fill


KERNELS = {
    "file": lambda: in_a_file,
    "wrapped": lambda: te.kernel(plain, VALUE=7),
    "choose": lambda: te.kernel(plain, choose=lambda *_: {"VALUE": 7}),
    "closure": lambda: closure(7),
    "text": lambda: te.kernel(TEXT, VALUE=7),
    "tuned": lambda: te.kernel.autotune(closure(7), space={"warps": [1, 2]}, verbose=False),
    "compiled": lambda: closure(7).compile(te.spec(3, "float32")),
    "op": lambda: te.torch_op(closure(7), te.spec(3, "float32")),
}


def check(kernel):
    kernel(y := torch.zeros(3))
    assert y.tolist() == [7] * 3


@pytest.mark.parametrize("kind", KERNELS)
def test_a_kernel_that_has_run_is_copied(kind):
    check(kernel := KERNELS[kind]())
    for twin in (pickle.loads(pickle.dumps(kernel)), copy.deepcopy([kernel])[0], kernel):
        assert type(twin) is type(kernel)
        check(twin)


def test_an_importable_kernel_goes_by_name():
    for kernel in (in_a_file, te.kernels.gemm):
        assert pickle.loads(pickle.dumps(kernel)) is kernel


def test_a_kernel_from_a_cell_runs_in_another_process(monkeypatch):
    cell = "seven = lambda: 7\n@te.kernel\ndef fill(Y):\n    for i in te.grid(3):\n        Y[i] = seven()\n"
    monkeypatch.setitem(linecache.cache, "<cell-1>", (len(cell), None, cell.splitlines(True), "<cell-1>"))
    exec(compile(cell, "<cell-1>", "exec"), names := {"te": te, "__name__": "__main__"})
    code = "import pickle, sys; fill, y = pickle.load(sys.stdin.buffer); fill(y, backend='sim'); print(y)"
    data = pickle.dumps((names["fill"], np.zeros(3, int)))
    assert (
        subprocess.check_output([sys.executable, "-c", code], input=data, env=child_environment()).strip()
        == b"[7 7 7]"
    )
