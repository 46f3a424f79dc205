import platform
import shutil

import pytest

from tileexplore.codegen.llvm.xe.ocloc import TESTED, version


@pytest.fixture(scope="session")
def x86():
    """For `support.llvm.on_cpu`."""
    if platform.machine() != "x86_64" or not shutil.which("gcc"):
        pytest.skip("needs gcc on x86-64")


@pytest.fixture(scope="session")
def ocloc():
    """Debian 12's. The tests read its assembly and its dumps, which change from one release to the next."""
    if not (path := shutil.which("ocloc")) or not version(path).startswith(TESTED):
        pytest.skip(f"needs ocloc {TESTED}: apt install intel-opencl-icd")
