import platform
import shutil

import pytest


@pytest.fixture(scope="session")
def x86():
    """For `support.llvm.on_cpu`."""
    if platform.machine() != "x86_64" or not shutil.which("gcc"):
        pytest.skip("needs gcc on x86-64")
