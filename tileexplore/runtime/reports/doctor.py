"""What works on this machine. Each check does the real thing, on a tiny kernel."""

from __future__ import annotations

import importlib
import importlib.metadata
import platform
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from tileexplore.codegen.cuda.nvrtc import version
from tileexplore.codegen.generators import CODEGENS, Codegen
from tileexplore.errors import DeviceError, TileError
from tileexplore.hardware.target import Target
from tileexplore.hardware.targets import DEFAULT_TARGET, TARGETS
from tileexplore.runtime import cache
from tileexplore.runtime.arguments.spec import spec
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.kernel import kernel
from tileexplore.runtime.process.worker_child import explained

_DOUBLE = """
def double(X, Y):
    for i in te.grid(te.cdiv(X.shape[0], 128)):
        te.store(Y, (i * 128,), 2 * te.load(X, (i * 128,), (128,)))
"""


class Finding(NamedTuple):
    name: str
    status: Literal["ok", "absent", "FAILED"]  # much works without the parts that can be absent
    text: str


class _Absent(Exception):
    pass


def examine() -> Iterator[Finding]:
    checks: dict[str, Callable[[], str]] = {
        "Python": lambda: f"{platform.python_version()} on {platform.system()}, NumPy {np.__version__}",
        "simulator": lambda: _run("sim"),
        "NVRTC": _nvrtc,
        "nvdisasm": _nvdisasm,
        **{_route_name(each): partial(_route, each) for each in CODEGENS[1:]},
        "driver": _driver,
        "GPU": _gpu,
        "torch": _torch,
        "widgets": _widgets,
        "cache": _cache,
    }
    for name, check in checks.items():
        try:
            yield Finding(name, "ok", check())
        except _Absent as absence:
            yield Finding(name, "absent", str(absence))
        except Exception as error:  # the report must go on to the other parts
            yield Finding(name, "FAILED", explained(error))


def _run(backend: str) -> str:
    x, y = np.arange(200, dtype=np.float32), np.full(200, np.nan, np.float32)
    kernel(_DOUBLE)(x, y, backend=backend)
    if not np.array_equal(y, 2 * x):
        raise TileError(f"a kernel that doubles 200 numbers got {np.sum(y != 2 * x)} of them wrong")
    return "compiled and ran a kernel, with the right result"


def _compiled() -> CompiledKernel:
    return kernel(_DOUBLE).compile(spec(200, "float32"), spec(200, "float32"))


def _nvrtc() -> str:
    compiled = _compiled()
    try:
        compiled.codegen.build(compiled.generated, compiled.target)  # not from the cache
    except DeviceError as error:
        raise _Absent(error.message) from None
    major, minor = version(compiled.target)
    return f"{major}.{minor}; compiled a kernel for {compiled.target.name}"


def _nvdisasm() -> str:
    try:
        return f"listed {len(_compiled().inspect_ir('sass').splitlines())} lines of SASS"
    except DeviceError as error:
        raise _Absent(error.message) from None


def _target_of(codegen: Codegen) -> Target:
    return next(each for each in (DEFAULT_TARGET, *TARGETS.values()) if each.family == codegen.family)


def _route_name(codegen: Codegen) -> str:
    """What a call says to take it."""
    return codegen.name if codegen.family == DEFAULT_TARGET.family else _target_of(codegen).name


def _route(codegen: Codegen) -> str:
    target, tensor = _target_of(codegen), spec(200, "float32")
    source = kernel(_DOUBLE).compile(tensor, tensor, target=target, codegen=codegen.name).generated
    keyword = "codegen" if codegen.family == DEFAULT_TARGET.family else "target"
    try:
        codegen.build(source, target)  # not from the cache
    except DeviceError as error:
        raise _Absent(error.message) from None
    elsewhere = "; its calls run in the simulator, and it has never run on hardware" * (keyword == "target")
    return f'compiled a kernel with {keyword}="{_route_name(codegen)}"{elsewhere}'


def _driver() -> str:
    driver.start()
    if reason := driver.why_unavailable():
        with suppress(DeviceError):
            if driver.default_device().is_too_old:  # which is the GPU's line to say
                reason = None
    if reason:
        raise _Absent(reason if driver.has_gpu() else f"{reason}. A GPU needs NVIDIA's driver 525 or later")
    return "CUDA {}.{}".format(*driver.version())


def _gpu() -> str:
    if reason := driver.why_unavailable():
        cause = f"{reason}. Here " if driver.has_gpu() else ""
        raise _Absent(f"{cause}kernels run in the simulator, and everything but timing works")
    device = driver.default_device()
    return f"{device.name}, sm_{device.version}, {device.sm_count} SMs; {_run('cuda')}"


def _torch() -> str:
    torch = _imported("torch", "benchmarks")
    if torch.cuda.is_available():
        return f"{torch.__version__}, with CUDA {torch.version.cuda}"
    if driver.why_unavailable():
        return f"{torch.__version__}, on the CPU"
    raise _Absent(f"{torch.__version__} cannot use the GPU: benchmarks need a CUDA build of it")


def _widgets() -> str:
    found = [f"{name} {_imported(name, 'notebooks').__version__}" for name in ("ipywidgets", "anywidget")]
    try:  # its import takes seconds, and it runs in another process anyway
        return ", ".join([f"jupyterlab {importlib.metadata.version('jupyterlab')}", *found])
    except importlib.metadata.PackageNotFoundError:
        raise _Absent("pip install jupyterlab (for notebooks)") from None


def _imported(name: str, purpose: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise _Absent(f"pip install {name} (for {purpose})") from None


def _cache() -> str:
    directory = cache.directory()
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise _Absent(
            f"cannot write to {directory} ({error.strerror}), so each process compiles afresh: "
            "set TILEEXPLORE_CACHE to another directory"
        ) from None
    sizes = [path.stat().st_size for path in cache.entries()]
    return f"{directory} holds {sum(sizes) / 2**20:.1f} of at most {cache.MAX_BYTES // 2**20} MiB"
