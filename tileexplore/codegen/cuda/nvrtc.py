"""Compiles CUDA text to PTX and a cubin with NVRTC, which needs neither a GPU nor a driver.

NVRTC is called through ctypes. cuda-bindings loads only the NVRTC of its own major version, which torch pins,
whereas the one to use is whichever the driver can run.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tileexplore.codegen.cuda import toolkit
from tileexplore.codegen.cuda.source import FILE_NAME, CudaSource, ptx_locations
from tileexplore.errors import CompileError, DeviceError, Location
from tileexplore.hardware.nvidia import chips
from tileexplore.hardware.target import Target
from tileexplore.hardware.targets import find_target

_WHEELS = {13: "nvidia-cuda-nvrtc", 12: "nvidia-cuda-nvrtc-cu12"}  # by major version, newest first
_OLDEST = (12, 4)
_COMPILATION_ERROR = 6
_MAX_ERROR_LINES = 8


class PtxasReport(NamedTuple):
    registers: int  # a thread's, at entry: setmaxnreg may change them later
    spill_bytes: int  # stored
    stack_bytes: int

    @property
    def details(self) -> dict[str, int]:
        return {}


@dataclass(frozen=True)
class Binary:
    cubin: bytes
    ptx: str
    log: str

    @property
    def reports(self) -> dict[str, PtxasReport]:
        """What ptxas says of each kernel, by its symbol."""
        reports = {}
        for section in self.log.split("Compiling entry function '")[1:]:
            symbol = section.partition("'")[0]
            own = section.partition(f"Function properties for {symbol}\n")[2]
            patterns = (r"Used (\d+) registers", r"(\d+) bytes spill stores", r"(\d+) bytes stack frame")
            reports[symbol] = PtxasReport(*(int(re.findall(pattern, own)[0]) for pattern in patterns))
        return reports

    @property
    def notes(self) -> list[str]:
        """Where ptxas gave up speed, as when it serialises wgmma. The lines that it cites are the PTX's."""
        notes = re.findall(r"\(C75\d\d\).*", self.log)
        return list(
            dict.fromkeys(re.sub(r" (?:in|at|around) (?:around )?line \d+", "", n).strip() for n in notes)
        )


def compile_cuda(source: CudaSource, target: Target | str) -> Binary:
    target = find_target(target)
    return compile_text(source.pinned(), source.headers(), options(target), target, source.origin)[0]


def compile_text(
    text: str,
    headers: Mapping[str, str],
    flags: Sequence[str],
    target: Target,
    origin: Callable[[str, int], Location | None],
    names: Sequence[str] = (),
) -> tuple[Binary, list[str]]:
    """With the symbol of each of `names`, such as "scale<4>". `origin` places an error's file and line."""
    nvrtc, program = _nvrtc_for(target), ctypes.c_void_p()
    included = len(headers), _strings(list(headers.values())), _strings(list(headers))
    nvrtc.call("CreateProgram", ctypes.byref(program), text.encode(), FILE_NAME.encode(), *included)
    try:
        for name in names:
            nvrtc.call("AddNameExpression", program, name.encode())
        status = nvrtc.library.nvrtcCompileProgram(program, len(flags), _strings(flags))
        log = nvrtc.text(program, "ProgramLog")
        if status:
            # Without a real architecture NVRTC stops at the PTX, whose lines ptxas may have cited.
            virtual = [flag.replace("architecture=sm_", "architecture=compute_") for flag in flags]
            to_ptx = functools.partial(compile_text, text, headers, virtual, target, origin, names)
            raise _failure(nvrtc, status, log, origin, target, lambda: to_ptx()[0].ptx)
        binary = Binary(nvrtc.output(program, "CUBIN"), nvrtc.text(program, "PTX"), log)
        return binary, [nvrtc.symbol(program, name) for name in names]
    finally:
        nvrtc.call("DestroyProgram", ctypes.byref(program))


def fingerprint(source: CudaSource, target: Target | str) -> str:
    """A hash of all that the binary depends on."""
    inputs = [source.pinned(), source.headers(), options(target), version(target)]
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def options(target: Target | str) -> list[str]:
    return [
        f"--gpu-architecture={chips.architecture(find_target(target))}",
        "--std=c++17",
        "--minimal",  # without textures and the device runtime, NVRTC's own header is read faster
        "--fmad=false",  # a * b + c rounds twice, as on every other backend, unless the IR says fma
        "--generate-line-info",
        "--ptxas-options=--verbose",
        "--diag-suppress=177,186,550",  # unused variables, and unsigned values compared with zero
        # An answer from NVRTC's cache has no report, and looking there initialises CUDA.
        *(["--no-cache"] if version(target) >= (12, 9) else []),
    ]


def version(target: Target | str | None = None) -> tuple[int, int]:
    """Of the NVRTC that compiles for this target, or of the one that is tried first."""
    return _nvrtc_for(None if target is None else find_target(target)).version


def why_unloadable(target: Target | str) -> str | None:
    """None if there is an NVRTC for this target whose machine code the driver can load."""
    try:
        nvrtc = _nvrtc_for(find_target(target))
    except DeviceError as error:
        return error.message
    if (driver := toolkit.driver_major()) and nvrtc.version[0] > driver:
        return (
            f"the driver is for CUDA {driver}, and cannot load what {nvrtc} compiles for "
            f"{find_target(target).name}: {_install(_majors()[0])}, or update the driver"
        )
    return None


class _Nvrtc:
    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        library.nvrtcGetErrorString.restype = ctypes.c_char_p
        major, minor, count = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        self.call("Version", ctypes.byref(major), ctypes.byref(minor))
        self.call("GetNumSupportedArchs", ctypes.byref(count))
        self.call("GetSupportedArchs", targets := (ctypes.c_int * count.value)())
        self.version, self.targets = (major.value, minor.value), list(targets)

    def __str__(self) -> str:
        return "NVRTC {}.{}".format(*self.version)

    def status_name(self, status: int) -> str:
        return self.library.nvrtcGetErrorString(status).decode()

    def call(self, name: str, *args: Any) -> None:
        if status := getattr(self.library, f"nvrtc{name}")(*args):
            raise DeviceError(f"NVRTC failed with {self.status_name(status)}")

    def output(self, program: ctypes.c_void_p, kind: str) -> bytes:
        self.call(f"Get{kind}Size", program, ctypes.byref(size := ctypes.c_size_t()))
        self.call(f"Get{kind}", program, buffer := ctypes.create_string_buffer(size.value))
        return buffer.raw

    def text(self, program: ctypes.c_void_p, kind: str) -> str:
        return self.output(program, kind).rstrip(b"\0").decode(errors="replace")

    def symbol(self, program: ctypes.c_void_p, name: str) -> str:
        self.call("GetLoweredName", program, name.encode(), ctypes.byref(lowered := ctypes.c_char_p()))
        return (lowered.value or b"").decode()


def _strings(texts: Sequence[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))


def _majors() -> list[int]:
    """Best first. A driver loads machine code of its own major version and of earlier ones."""
    driver = toolkit.driver_major() or max(_WHEELS)
    return sorted(_WHEELS, key=lambda major: major > driver)


@functools.cache
def _load(major: int) -> _Nvrtc | None:
    library = toolkit.load_nvrtc(major)
    return _Nvrtc(library) if library else None


def _installed() -> Iterator[_Nvrtc]:
    return filter(None, map(_load, _majors()))


def _install(major: int) -> str:
    return f"pip install --upgrade {_WHEELS[major]}"


def _nvrtc_for(target: Target | None) -> _Nvrtc:
    for nvrtc in _installed():
        if nvrtc.version >= _OLDEST and (target is None or chips.version(target) in nvrtc.targets):
            return nvrtc
    if (first := next(_installed(), None)) is None:
        raise DeviceError(
            f"PTX, SASS and GPU runs need NVRTC, which did not load: {_install(_majors()[0])} "
            "(Linux and Windows only)"
        )
    if target and first.version >= _OLDEST:
        raise DeviceError(f"{first} does not know {target.name}: {_install(max(_WHEELS))}")
    raise DeviceError(f"{first} is older than {_OLDEST[0]}.{_OLDEST[1]}: {_install(_majors()[0])}")


def _failure(
    nvrtc: _Nvrtc,
    status: int,
    log: str,
    origin: Callable[[str, int], Location | None],
    target: Target,
    ptx: Callable[[], str],
) -> CompileError | DeviceError:
    errors = [line for line in log.splitlines() if re.search(r"\b(error|fatal)\b", line)]
    shown = errors[:_MAX_ERROR_LINES] or [nvrtc.status_name(status)]
    details = "".join(f"\n  {line.strip()}" for line in shown)
    if status != _COMPILATION_ERROR:
        return DeviceError(f"{nvrtc} cannot compile for {target.name}:{details}")
    places = re.findall(r"(\S+)\((\d+)\): (?:catastrophic )?error", log)
    loc = next(filter(None, (origin(file, int(line)) for file, line in places)), None)
    if rows := re.findall(r"ptxas .*, line (\d+); +(?:error|fatal)", log):
        locations = ptx_locations(origin, ptx())
        details = re.sub(r"ptxas .*, line \d+; +\w+ *: ", "", details)
        loc = next(filter(None, (each for row in map(int, rows) for each in locations[row - 1 : row])), None)
        return CompileError(f"ptxas rejected this kernel for {target.name}:{details}", loc)
    return CompileError(f"NVRTC rejected this kernel for {target.name}:{details}", loc)
