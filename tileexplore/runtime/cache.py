"""Keeps machine code on disk. The cache only ever saves time: no fault of it reaches the user.

An entry is a line with the format's version, the SHA-256 of its key and body, and the body: zlib of JSON.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import sys
import tempfile
import zlib
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from tileexplore.codegen.cuda.nvrtc import Binary
from tileexplore.codegen.generators import Generated, codegen_for
from tileexplore.hardware.target import Target

MAX_BYTES = 512 * 2**20
_HEADER = b"tileexplore binary 1\n"
_SUFFIX = ".tebin"


def cached_binary(source: Generated, target: Target) -> Any:
    codegen = codegen_for(target, source.codegen)
    key = codegen.fingerprint(source, target)
    if (binary := read(key, codegen.binary)) is None:
        binary = codegen.build(source, target)
        write(key, binary)
    return binary


def directory() -> Path:
    if chosen := os.environ.get("TILEEXPLORE_CACHE"):
        return Path(os.path.expanduser(chosen))
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(base or os.path.expanduser(usual)) / "tileexplore"


def entries() -> list[Path]:
    """Our files, with any that a killed writer left unfinished. The directory may hold others."""
    return list(directory().glob(f"*{_SUFFIX}"))


def read(key: str, kind: type = Binary) -> Any:
    path = directory() / f"{key}{_SUFFIX}"
    try:
        data = path.read_bytes()
        body = data[len(_HEADER) + hashlib.sha256().digest_size :]
        if data != _entry(key, body):
            return None
        held = json.loads(zlib.decompress(body))
        binary = kind(
            *(base64.b64decode(held[f.name]) if f.type == "bytes" else held[f.name] for f in fields(kind))
        )
    except (OSError, ValueError, KeyError, TypeError, zlib.error):
        return None
    with suppress(OSError):
        os.utime(path)  # entries leave in the order of their last use
    return binary


def write(key: str, binary: Any) -> None:
    text = json.dumps(vars(binary), default=lambda data: base64.b64encode(data).decode())
    data = _entry(key, zlib.compress(text.encode(), 1))
    with suppress(OSError):
        directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, unfinished = tempfile.mkstemp(_SUFFIX, "unfinished-", directory())
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(data)
            os.replace(unfinished, directory() / f"{key}{_SUFFIX}")
        finally:
            Path(unfinished).unlink(missing_ok=True)
        _trim()


def _entry(key: str, body: bytes) -> bytes:
    return _HEADER + hashlib.sha256(key.encode() + body).digest() + body


def _trim() -> None:
    found = []
    for path in entries():
        with suppress(OSError):  # another process may be trimming too
            status = path.stat()
            found.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(found, reverse=True):
        total += size
        if total > MAX_BYTES:
            with suppress(OSError):
                path.unlink()
