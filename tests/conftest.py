import ctypes
import functools
import gc
import os
import tempfile
from pathlib import Path

import pytest

from tests.startup import sitecustomize


@functools.cache
def has_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def pytest_configure(config):
    cache, patch = tempfile.TemporaryDirectory(prefix="tileexplore-tests-"), pytest.MonkeyPatch()
    patch.setenv("TILEEXPLORE_CACHE", cache.name)
    patch.setenv("PYTHONPATH", str(Path(sitecustomize.__file__).parent), prepend=os.pathsep)
    config.add_cleanup(cache.cleanup)
    config.add_cleanup(patch.undo)


def pytest_collection_modifyitems(config, items):
    if not os.environ.get("TILEEXPLORE_THOROUGH"):
        config.hook.pytest_deselected(items=[item for item in items if is_only_thorough(item)])
        items[:] = [item for item in items if not is_only_thorough(item)]
    # The slowest files go first, so that the workers end together.
    in_browser = {item.path for item in items if "browser" in getattr(item, "fixturenames", ())}
    items.sort(key=lambda item: (item.path not in in_browser, item.path.suffix != ".ipynb"))


def pytest_collection_finish():
    gc.freeze()  # the modules and the tests last to the end


def is_only_thorough(item):
    return item.get_closest_marker("thorough") and not item.get_closest_marker("gpu")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
