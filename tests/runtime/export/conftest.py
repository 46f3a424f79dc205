import shutil

import pytest

from support.export.mocked import INCLUDE, Driver, Launcher


@pytest.fixture(scope="session")
def mock_driver(tmp_path_factory):
    if not (INCLUDE and shutil.which("c++")):
        pytest.skip("needs a C++ compiler, and cuda.h from one of NVIDIA's wheels")
    return Driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="session")
def launcher_of(mock_driver, tmp_path_factory):
    return lambda compiled: Launcher(compiled, tmp_path_factory.mktemp("export"), mock_driver)


@pytest.fixture
def driver(mock_driver):
    mock_driver.new_context()
    return mock_driver
