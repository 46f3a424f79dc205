"""Runs LLVM, in a process of its own.

LLVM aborts the process when it cannot select an instruction, cannot be interrupted, and has options that are
global, which Numba would share. None of that may reach a notebook's kernel.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tileexplore.codegen.llvm.source import LlvmSource
from tileexplore.errors import CompileError, DeviceError

INSTALL = "pip install 'tileexplore[llvm]'"
_OLDEST = (0, 50)
_CHILD = Path(__file__).with_name("child.py")


class Machine(NamedTuple):
    triple: str
    cpu: str
    features: str = ""
    options: tuple[str, ...] = ()  # of llc
    optimises: bool = True


@functools.cache
def version() -> str:
    """Of llvmlite."""
    import importlib.metadata  # slow, and most programs never come here

    try:
        found = importlib.metadata.version("llvmlite")
    except importlib.metadata.PackageNotFoundError:
        raise DeviceError(f"machine code through LLVM needs llvmlite: {INSTALL}") from None
    if tuple(map(int, re.findall(r"\d+", found)[:2])) < _OLDEST:
        raise DeviceError(f"llvmlite {found} is older than {_OLDEST[0]}.{_OLDEST[1]}: {INSTALL}")
    return found


def fingerprint(source: LlvmSource, machine: Machine, *others: object) -> str:
    inputs = [source.pinned(), machine, version(), _CHILD.read_text(encoding="utf-8"), others]
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def compiled(source: LlvmSource, machine: Machine, kind: str = "assembly") -> bytes:
    """As "assembly" or as an "object"."""
    version()
    level = "3" if machine.optimises else "0"
    command = [sys.executable, "-P", str(_CHILD), *machine[:3], kind, level, *machine.options]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    done = subprocess.run(command, input=source.pinned().encode(), capture_output=True, env=environment)
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        said = next((k for k, line in enumerate(lines) if re.search(r"(?i)error", line)), 0)
        details = "".join(f"\n  {line.strip()[:200]}" for line in lines[said : said + 6])
        place = re.search(r"kernel\.ll:(\d+)", details)
        loc = source.origin("", int(place[1])) if place else None
        raise CompileError(f"LLVM rejected this kernel for {machine.cpu or machine.triple}:{details}", loc)
    return done.stdout
