"""What a stranger gets: an sdist, a wheel built from that, and a run from the wheel's files alone."""

import os
import subprocess
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BARE_MACHINE = """
import sys

class Absent:
    def find_spec(name, *_):
        if name in ("torch", "cuda", "nvidia"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent)

import tileexplore as te
assert te.__file__.startswith(sys.argv[1])
assert "numpy" not in sys.modules, "importing the package must load nothing slow"

from pathlib import Path
import numpy as np
from tileexplore import cli, course
from tileexplore.codegen.cuda import toolkit

toolkit.load_nvrtc = toolkit.find_program = lambda *_: None

a, b, c = np.ones((3, 64, 64), np.float16)
te.kernels.gemm(a, b, c)
assert (c == 64).all()
compiled = te.kernels.gemm.compile(a, b, c)
assert "TE_DEVICE" in compiled.generated.standalone() and compiled.resources.registers is None
try:
    compiled.inspect_ir("ptx")
except te.DeviceError as error:
    print("ptx:", error.message)
for command in ("doctor", "docs language", "report add -o page.html"):
    assert cli.main(command.split()) == 0, command
course.update(Path("course"))
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    backend, folder = pytest.importorskip("hatchling.build"), tmp_path_factory.mktemp("built")
    with pytest.MonkeyPatch.context() as patch:
        compressor = zlib.compressobj  # the archives are unpacked at once, so packing them tightly is waste
        patch.setattr(zlib, "compressobj", lambda level, *rest: compressor(0, *rest))
        patch.chdir(ROOT)
        with tarfile.open(folder / backend.build_sdist(str(folder))) as sdist:
            sdist.extractall(folder / "sdist", filter="data")
        (source,) = (folder / "sdist").iterdir()
        for litter in ("notebooks/.ipynb_checkpoints/a.ipynb", "notebooks/__pycache__/a.pyc"):
            (source / litter).parent.mkdir()
            (source / litter).touch()
        patch.chdir(source)
        with zipfile.ZipFile(folder / backend.build_wheel(str(folder))) as wheel:
            wheel.extractall(folder / "site")
    return source, folder / "site"


def names(top, *patterns):
    found = (path.relative_to(top) for pattern in patterns for path in top.glob(pattern) if path.is_file())
    return {path.as_posix() for path in found if not any(p.startswith((".", "__pyc")) for p in path.parts)}


def test_the_wheel_holds_what_the_package_reads_and_no_more(built):
    source, site = built
    beside = names(ROOT, "csrc/**/*", "notebooks/**/*", "docs/**/*.md", "docs/images/*")
    held = {path.relative_to(site / "tileexplore").as_posix() for path in site.glob("tileexplore/**/*.*")}
    assert held == names(ROOT / "tileexplore", "**/*") | beside
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"tileexplore"}
    assert names(source, "tests/**/*", "support/**/*") == names(ROOT, "tests/**/*", "support/**/*")
    assert (source / "Makefile").exists()


def test_it_works_without_torch_and_nvidias_wheels(built, tmp_path):
    _, site = built
    environment = {**os.environ, "PYTHONPATH": str(site)}
    command = [sys.executable, "-c", BARE_MACHINE, site]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr
    assert "ptx: PTX, SASS and GPU runs need NVRTC, which did not load: pip install" in run.stdout
    assert "absent  NVRTC" in run.stdout and "absent  torch" in run.stdout
    assert (site / "tileexplore/docs/language.md").as_uri() in run.stdout
    assert "<script" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert names(tmp_path / "course", "**/*") == names(ROOT / "notebooks", "**/*")
