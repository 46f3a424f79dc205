"""Runs printed kernels of one thread on the CPU. Undefined behaviour in them fails the test."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tileexplore.codegen.cuda.printer import to_cuda
from tileexplore.codegen.cuda.source import include_directory

HOST = Path(__file__).parent / "host"
CHECKS = "signed-integer-overflow,shift,integer-divide-by-zero,bounds"


class CpuModule:
    def __init__(self, module, directory, before="", after=""):
        if not shutil.which("g++"):
            pytest.skip("needs g++")
        self.source = to_cuda(module)
        (directory / "kernel.cpp").write_text(before + self.source.text + after, encoding="utf-8")
        flags = f"-std=c++17 -shared -fPIC -w -fsanitize={CHECKS}"
        includes = ["-include", HOST / "device.h", "-I", HOST, "-I", include_directory()]
        command = ["g++", *flags.split(), *includes, "kernel.cpp", "-o", "kernel.so"]
        built = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
        assert built.returncode == 0, built.stderr[:3000]
        self.library = ctypes.CDLL(str(directory / "kernel.so"))

    def run(self, name, *arguments):
        """Arrays go as their addresses, and numbers as int64."""
        numbers = (a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments)
        getattr(self.library, self.source.entry_names[name])(*map(ctypes.c_int64, numbers))
