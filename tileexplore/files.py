"""What our files share: careful reading of JSON, and writing that harms no other file and leaves no half."""

from __future__ import annotations

import json
import os
import re
import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tileexplore.errors import ArgumentError

MAX_DEPTH = 32
PICTURES = ("png", "svg", "pdf", "jpeg")

_SPELLINGS = {"htm": "html", "jpg": "jpeg"}
_HEAD_BYTES = 1024
# How a file of each kind starts. CSV has no mark of its own, so it is any text that is none of the others.
_STARTS = {
    "png": rb"\x89PNG",
    "jpeg": rb"\xff\xd8\xff",
    "pdf": rb"%PDF",
    "html": rb"(?i)\s*<(!doctype html|html)",
    "svg": rb"(?s)\s*(<\?xml.*)?<svg",
    "json": rb"\s*[\[{]",
    "csv": rb"[^\0]*\Z",
}


def as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise ArgumentError(f"expected a file's path, got {path!r:.60}")
    return Path(os.path.expanduser(path))


def check_directory(path: str | os.PathLike[str]) -> None:
    """For a file that is written only after a long wait."""
    if not os.path.isdir(as_path(path).parent):
        raise ArgumentError(f"cannot write {os.fspath(path)!r}: no such directory")


def output_kind(path: str | os.PathLike[str], kinds: Sequence[str]) -> str:
    """Which of `kinds` the extension asks for; with no extension, the first."""
    extension = as_path(path).suffix.removeprefix(".").lower() or kinds[0]
    if (kind := _SPELLINGS.get(extension, extension)) not in kinds:
        listed = " or ".join(", ".join(f".{each}" for each in kinds).rsplit(", ", 1))
        raise ArgumentError(f"cannot write {os.fspath(path)!r}: this is saved as {listed}, not .{extension}")
    return kind


def check_output(path: str | os.PathLike[str], kinds: Sequence[str]) -> str:
    """Gives the `output_kind`, if the path can be written and holds no file of another kind."""
    file = as_path(path)
    try:
        if file.is_dir():
            raise ArgumentError(f"cannot write {os.fspath(path)!r}: it is a directory")
        check_directory(path)
        kind, head = output_kind(path, kinds), b""
        if file.is_file():
            with file.open("rb") as existing:
                head = existing.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise _unwritable(path, error) from None
    found = next((name for name, start in _STARTS.items() if re.match(start, head)), None)
    is_table = os.path.realpath(file).lower().endswith(".csv") or head.startswith(b"kernel,problem,")
    if found == "csv" and not is_table:
        found = None
    if head and found != kind:
        holds = found.upper() if found else "something else"
        raise ArgumentError(
            f"cannot write {kind.upper()} to {os.fspath(path)!r}, which holds {holds}. "
            "It is left as it is: remove it, or choose another name"
        )
    return kind


def _unwritable(path: str | os.PathLike[str], error: OSError) -> ArgumentError:
    return ArgumentError(f"cannot write {os.fspath(path)!r}: {str(error.strerror).lower()}")


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """The file holds its old bytes or its new ones, whenever the writer dies."""
    file = as_path(path)
    try:
        if file.exists() and not file.is_file():  # such as /dev/stdout, which must stay what it is
            file.write_bytes(data)
            return
        file = Path(os.path.realpath(file))
        unfinished = file.with_name(f".{secrets.token_hex(8)}.unfinished")
        try:
            unfinished.write_bytes(data)
            with suppress(OSError):  # a private file stays private
                shutil.copymode(file, unfinished)
            os.replace(unfinished, file)
        finally:
            unfinished.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from None


def read_json(data: bytes, format: str, newest: int) -> dict[str, Any]:
    """The object in one of our files. It raises ArgumentError with the cause alone."""
    if not data.strip():
        raise ArgumentError("the file is empty")
    try:
        document = json.loads(data, object_pairs_hook=_without_repeats)
        document = _sound(document, 0)
    except json.JSONDecodeError as error:
        is_cut = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        where = f"{error.msg.removesuffix(' at').lower()} at line {error.lineno}, column {error.colno}"
        raise ArgumentError("the file is cut short" if is_cut else f"it is not valid JSON: {where}") from None
    except (ValueError, RecursionError):
        raise ArgumentError("it is not JSON text in UTF-8, UTF-16 or UTF-32") from None
    if type(document) is not dict or document.get("format") != format:
        raise ArgumentError(f'it is not a file of ours: it lacks "format": "{format}"')
    if type(version := document.get("version")) is not int or version < 1:
        raise ArgumentError(f"its version must be a whole number from 1 up, got {version!r:.60}")
    if version > newest:
        raise ArgumentError(
            f"it is of version {version!r:.60}, and this tileexplore reads up to {newest}: upgrade it"
        )
    return document


def _sound(value: Any, depth: int) -> Any:
    """JSON can nest more deeply than our code can follow, and can spell text that nothing can encode."""
    if depth > MAX_DEPTH:
        raise ArgumentError(f"it is damaged: its brackets nest more than {MAX_DEPTH} deep")
    if type(value) is dict:
        return {_sound(name, depth): _sound(item, depth + 1) for name, item in value.items()}
    if type(value) is list:
        return [_sound(item, depth + 1) for item in value]
    return value.encode(errors="backslashreplace").decode() if type(value) is str else value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ArgumentError(f"it is damaged: one object has {name!r:.60} twice")
        found[name] = value
    return found
