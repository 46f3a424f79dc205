"""Finds NVIDIA's libraries and programs, of CUDA 12 or 13: in wheels first, then in a toolkit."""

from __future__ import annotations

import ctypes
import functools
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Under site-packages, for Linux and for Windows, where torch carries its own NVRTC.
_WHEEL_FOLDERS = (
    *("nvidia/cu13/lib", "nvidia/cu13/bin", "nvidia/cu13/bin/x86_64"),
    *("nvidia/cuda_nvrtc/lib", "nvidia/cuda_nvrtc/bin", "torch/lib"),
)
_TOOLKIT_FOLDERS = ("lib64", "lib", "bin", "bin/x64", "Library/bin")


def _folders() -> Iterator[Path]:
    yield from (Path(entry, folder) for entry in sys.path if entry for folder in _WHEEL_FOLDERS)
    roots = filter(None, map(os.environ.get, ("CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH")))
    yield from (Path(root, folder) for root in roots for folder in _TOOLKIT_FOLDERS)


def find_program(name: str) -> str | None:
    return shutil.which(name, path=os.pathsep.join(map(str, _folders()))) or shutil.which(name)


def load_nvrtc(major: int) -> ctypes.CDLL | None:
    if sys.platform == "win32":
        name, builtins = f"nvrtc64_{major}0_0.dll", f"nvrtc-builtins64_{major}*.dll"
    else:
        name, builtins = f"libnvrtc.so.{major}", f"libnvrtc-builtins.so.{major}.*"
    for folder in _folders():
        with suppress(OSError):
            if (folder / name).is_file():
                for path in folder.glob(
                    builtins
                ):  # NVRTC asks for it by name, and may not look beside itself
                    ctypes.CDLL(str(path))
                return ctypes.CDLL(str(folder / name))
    with suppress(OSError):
        return ctypes.CDLL(name)
    return None


@functools.cache
def driver_major() -> int | None:
    """The CUDA version of the driver, if there is one. Asking does not initialise CUDA."""
    version = ctypes.c_int()
    with suppress(OSError, AttributeError):
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000 or None
