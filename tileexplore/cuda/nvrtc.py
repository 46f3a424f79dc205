"""Compiles CUDA text to PTX and a cubin with NVRTC, which needs neither a GPU nor a driver."""

from __future__ import annotations

import functools
import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from tileexplore.cuda.source import FILE_NAME, CudaSource
from tileexplore.errors import CompileError, DeviceError
from tileexplore.hardware.targets import Target, find_target

_INSTALL = 'pip install "cuda-bindings>=13,<14" "nvidia-cuda-nvrtc>=13,<14" (Linux and Windows only)'
_MAX_ERROR_LINES = 8


class PtxasReport(NamedTuple):
    registers: int  # a thread's, at entry: setmaxnreg may change them later
    spill_bytes: int  # stored
    stack_bytes: int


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
        """Where ptxas succeeded only by giving up speed, as when it serialises wgmma."""
        return list(dict.fromkeys(note.strip() for note in re.findall(r"\(C75\d\d\).*", self.log)))


def compile_cuda(source: CudaSource, target: Target | str) -> Binary:
    nvrtc, headers = _nvrtc(), source.headers()
    texts, names = [text.encode() for text in headers.values()], [name.encode() for name in headers]
    text = source.pinned().encode()
    program = _checked(nvrtc.nvrtcCreateProgram(text, FILE_NAME.encode(), len(names), texts, names))
    try:
        flags = [option.encode() for option in options(target)]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        log = _output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise _failure(status, log, source, find_target(target))
        return Binary(_output(program, "CUBIN"), _output(program, "PTX").rstrip(b"\0").decode(), log)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def fingerprint(source: CudaSource, target: Target | str) -> str:
    """A hash of all that the binary depends on."""
    inputs = [source.pinned(), source.headers(), options(target), version()]
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def options(target: Target | str) -> list[str]:
    return [
        f"--gpu-architecture={find_target(target).architecture}",
        "--std=c++17",
        "--minimal",  # without textures and the device runtime, NVRTC's own header is read faster
        "--fmad=false",  # a * b + c rounds twice, as on every other backend, unless the IR says fma
        "--generate-line-info",
        "--ptxas-options=--verbose",
        "--diag-suppress=177,186,550",  # unused variables, and unsigned values compared with zero
        *(["--no-cache"] if version() >= (12, 9) else []),  # an answer from NVRTC's cache has no report
    ]


@functools.cache
def version() -> tuple[int, int]:
    _, major, minor = _nvrtc().nvrtcVersion()
    return major, minor


@functools.cache
def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # the library itself loads at the first call
    except (ImportError, RuntimeError, OSError) as error:
        raise DeviceError(f"PTX, SASS and GPU runs need NVRTC, which did not load: {_INSTALL}") from error
    return nvrtc


def _checked(answer: tuple[Any, ...]) -> Any:
    if answer[0] != _nvrtc().nvrtcResult.NVRTC_SUCCESS:
        raise DeviceError(f"NVRTC failed with {answer[0].name}")
    return answer[-1]


def _output(program: Any, kind: str) -> bytes:
    buffer = bytearray(_checked(getattr(_nvrtc(), f"nvrtcGet{kind}Size")(program)))
    _checked(getattr(_nvrtc(), f"nvrtcGet{kind}")(program, buffer))
    return bytes(buffer)


def _failure(status: Any, log: str, source: CudaSource, target: Target) -> CompileError | DeviceError:
    errors = [line for line in log.splitlines() if re.search(r"\b(error|fatal)\b", line)] or [status.name]
    details = "".join(f"\n  {line.strip()}" for line in errors[:_MAX_ERROR_LINES])
    if status != _nvrtc().nvrtcResult.NVRTC_ERROR_COMPILATION:
        return DeviceError(
            f"NVRTC {'.'.join(map(str, version()))} cannot compile for {target.name}:{details}"
        )
    places = re.findall(r"(\S+)\((\d+)\): error", log)
    loc = next(filter(None, (source.origin(file, int(line)) for file, line in places)), None)
    return CompileError(f"NVRTC rejected this kernel for {target.name}:{details}", loc)
