"""Which NVRTC is used, beside each driver and each set of wheels."""

import sys
from types import SimpleNamespace

import pytest

from tileexplore.codegen.cuda import nvrtc, toolkit
from tileexplore.errors import DeviceError

KNOWN = {(12, 1): [80, 90], (12, 4): [80, 90], (12, 8): [80, 90, 120], (13, 0): [80, 90, 120]}


@pytest.fixture
def machine(monkeypatch):
    def install(driver, *versions):
        found = {version[0]: object.__new__(nvrtc._Nvrtc) for version in versions}
        for version in versions:
            vars(found[version[0]]).update(version=version, targets=KNOWN[version])
        monkeypatch.setattr(nvrtc, "_load", found.get)
        monkeypatch.setattr(toolkit, "driver_major", lambda: driver)

    return install


@pytest.mark.parametrize(
    ("driver", "versions", "used"),
    [
        (None, [(12, 8), (13, 0)], (13, 0)),
        (12, [(12, 8), (13, 0)], (12, 8)),
        (13, [(12, 8), (13, 0)], (13, 0)),
        (14, [(12, 8), (13, 0)], (13, 0)),
        (13, [(12, 4)], (12, 4)),
    ],
)
def test_the_newest_that_the_driver_can_run_is_used(machine, driver, versions, used):
    machine(driver, *versions)
    assert nvrtc.version("sm_90") == used
    assert nvrtc.why_unloadable("sm_90") is None
    assert ("--no-cache" in nvrtc.options("sm_90")) == (used == (13, 0))


@pytest.mark.parametrize("versions", [[(13, 0)], [(12, 1), (13, 0)], [(12, 4), (13, 0)]])
def test_one_that_the_driver_cannot_run_still_gives_listings(machine, versions):
    machine(12, *versions)
    assert nvrtc.version("sm_120") == (13, 0)
    assert "pip install --upgrade nvidia-cuda-nvrtc-cu12, or update" in nvrtc.why_unloadable("sm_120")


@pytest.mark.parametrize(
    ("driver", "versions", "message"),
    [
        (None, [], "did not load: pip install --upgrade nvidia-cuda-nvrtc "),
        (12, [], "did not load: pip install --upgrade nvidia-cuda-nvrtc-cu12 "),
        (12, [(12, 1)], "12.1 is older than 12.4: pip install --upgrade nvidia-cuda-nvrtc-cu12$"),
        (12, [(12, 4)], "12.4 does not know sm_120: pip install --upgrade nvidia-cuda-nvrtc$"),
    ],
)
def test_otherwise_the_error_says_what_to_install(machine, driver, versions, message):
    machine(driver, *versions)
    with pytest.raises(DeviceError, match=message):
        nvrtc.options("sm_120")


@pytest.mark.parametrize(
    ("platform", "major", "folder", "files"),
    [
        ("linux", 12, "nvidia/cuda_nvrtc/lib", ["libnvrtc-builtins.so.12.6", "libnvrtc.so.12"]),
        ("linux", 13, "nvidia/cu13/lib", ["libnvrtc-builtins.so.13.1", "libnvrtc.so.13"]),
        ("win32", 12, "torch/lib", ["nvrtc-builtins64_126.dll", "nvrtc64_120_0.dll"]),
        ("win32", 13, "nvidia/cu13/bin/x86_64", ["nvrtc-builtins64_131.dll", "nvrtc64_130_0.dll"]),
    ],
)
def test_a_wheel_is_loaded_with_its_builtins(tmp_path, monkeypatch, platform, major, folder, files):
    (tmp_path / folder).mkdir(parents=True)
    for name in files:
        (tmp_path / folder / name).touch()
    loaded = []
    monkeypatch.setattr(toolkit, "sys", SimpleNamespace(platform=platform, path=[str(tmp_path), *sys.path]))
    monkeypatch.setattr(toolkit, "ctypes", SimpleNamespace(CDLL=loaded.append))
    toolkit.load_nvrtc(major)
    assert loaded == [str(tmp_path / folder / name) for name in files]
