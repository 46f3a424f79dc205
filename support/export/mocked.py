"""An exported launcher, built with the host's C++ compiler against a stand-in for CUDA's driver."""

import ctypes
import itertools
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np

from tileexplore import dtypes
from tileexplore.ir.host import Placement, TensorMap, host_function, launches
from tileexplore.runtime.cuda.launch import SWIZZLES, element_type

STREAM = 0x5EA
_FOLDERS = ("nvidia/cu13/include", "nvidia/cuda_runtime/include", "triton/backends/nvidia/include")
INCLUDE = next(
    (Path(root, each) for each in _FOLDERS for root in sys.path if Path(root, each, "cuda.h").is_file()), None
)
_contexts = itertools.count(1)


class Tensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("shape", ctypes.c_int64 * 8),
        ("strides", ctypes.c_int64 * 8),
    ]


def tensor(placement, dtype):
    shape, strides = placement.shape, placement.strides
    return Tensor(placement.address, dtypes.ALL.index(dtype) + 1, len(shape), shape, strides)


def build(output, *inputs):
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-isystem", INCLUDE]
    done = subprocess.run(["c++", *flags, *inputs, "-o", output], capture_output=True, text=True)
    assert not done.returncode, done.stderr[:4000]
    return ctypes.CDLL(str(output))


class Driver:
    def __init__(self, folder):
        self.path = folder / "libmock.so"
        self.library = build(self.path, Path(__file__).with_name("driver.cpp"))
        self.library.mock_take_calls.restype = ctypes.c_char_p

    def new_context(self, **changes):
        usual = {"context": next(_contexts), "version": 90, "shared_bytes": 232448, "launch_result": 0}
        for name, value in (usual | changes).items():
            ctypes.c_int.in_dll(self.library, f"mock_{name}").value = value


class Launcher:
    def __init__(self, compiled, folder, driver):
        self.compiled, self.driver, self.module = compiled, driver, compiled.module("thread")
        (source,) = (path for path in compiled.export(folder) if path.suffix == ".cpp")
        library, name = build(folder / "launcher.so", source, driver.path), source.name.partition(".")[0]
        self._launch, self._error = library[f"{name}_launch"], library[f"{name}_launch_error"]
        self._error.restype = ctypes.c_char_p
        self.params = host_function(self.module).region.params
        self.absent = [each.form is not None and not each.form.items for each in compiled.parameters]

    def __call__(self, *arguments):
        """The status, the message, and the driver's calls. It takes Placements or Tensors, and scalars."""
        for function in (op for op in self.module.region.ops if op.name == "thread.func"):
            sizes = bytes(each.dtype.itemsize if each.is_scalar else 128 for each in function.region.params)
            self.driver.library.mock_declare(self._symbol(function).encode(), sizes)
        passed = (
            _passed(a, p)
            for a, p, absent in zip(arguments, self.params, self.absent, strict=True)
            if not absent
        )
        status = self._launch(*passed, ctypes.c_void_p(STREAM))
        return status, self._error().decode(), self.driver.library.mock_take_calls().decode().splitlines()

    def expected(self, *arguments):
        """The lines of the launches that ir/host.py makes."""
        given = [
            a._replace(
                strides=tuple(step * (extent != 1) for extent, step in zip(a.shape, a.strides, strict=True))
            )
            if isinstance(a, Placement)
            else a
            for a in arguments
        ]
        found = launches(self.module, given, lambda function: 12 if function.attrs.get("cluster") else 14)
        return [
            f"{self._symbol(function)} {blocks} {function.attrs['threads']} "
            f"{function.attrs['shared_bytes']} {STREAM}"
            + "".join(f" {_bytes(each).hex()}" for each in passed)
            for function, blocks, passed in found
        ]

    def _symbol(self, function):
        return self.compiled.generated.entry_names[function.attrs["name"]]


def _passed(argument, param):
    if param.is_global:
        return tensor(argument, param.dtype) if isinstance(argument, Placement) else argument
    dtype = np.float32 if param.dtype.is_narrow_float else param.dtype.dtype
    return np.ctypeslib.as_ctypes_type(dtype)(np.asarray(argument, dtype).item())


def _bytes(argument):
    if not isinstance(argument, TensorMap):
        return argument.tobytes()
    address, dtype, sizes, strides, box, swizzle, flushes = argument
    head = address, element_type(dtype, flushes), len(sizes), SWIZZLES[swizzle], 2
    padded = (number for each in (sizes, strides, box) for number in (*each, 0, 0, 0, 0, 0)[:5])
    return struct.pack("<Q4B4x10Q5I12x", *head, *padded)
