import pytest

from tileexplore.codegen.cuda import nvrtc
from tileexplore.errors import DeviceError


@pytest.fixture(scope="session")
def needs_nvrtc():
    try:
        nvrtc.version()
    except DeviceError as error:
        pytest.skip(str(error))


@pytest.fixture
def no_undefined_behaviour(capfd):
    """The sanitizer reports on stderr, and carries on."""
    yield
    assert "runtime error" not in (report := capfd.readouterr().err), report
