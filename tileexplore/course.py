"""Copies the course to a folder of the user's, and keeps the copy up to date without losing an edit.

A record in the folder holds the SHA-256 of each file as it was copied. A file that still has it is ours to
refresh. Files are written whole and the record last, so a copy that is cut short is finished the next time.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tileexplore.errors import ArgumentError
from tileexplore.files import read_json, write_whole

FOLDER = "tileexplore-course"
RECORD = ".tileexplore-course.json"
FORMAT, VERSION = "tileexplore course", 1


@dataclass
class Update:
    added: list[str] = field(default_factory=list)
    refreshed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # edited, though the course has a newer one


def source() -> Path:
    """notebooks/ is inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parent
    return package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"


def folder_in(directory: Path) -> Path:
    """Where the course is for someone who works in this directory. A checkout has its own."""
    if (directory / RECORD).exists():
        return directory
    is_checkout = directory.resolve() in (source(), source().parent)
    return directory / source().relative_to(directory.resolve()) if is_checkout else directory / FOLDER


def first_notebook(folder: Path) -> Path | None:
    first = folder / min(path.name for path in source().glob("[0-9]*.ipynb"))
    return first if first.is_file() else None


def update(folder: Path) -> Update:
    """Adds what is missing and refreshes what is untouched. It deletes nothing, and follows no link."""
    done = Update()
    if os.path.realpath(folder) == str(source()):  # Path.resolve raises RuntimeError on a loop of links
        return done
    try:
        before = _recorded(folder / RECORD)
        after = dict(before)
        for name, data in _files(source()):
            path, newest = folder / name, _digest(data)
            present = _digest_of(path)
            if present == newest:
                after[name] = newest
            elif present is None or present == before.get(name):
                path.parent.mkdir(parents=True, exist_ok=True)
                write_whole(path, data)
                (done.refreshed if present else done.added).append(name)
                after[name] = newest
            elif before.get(name) != newest:
                done.kept.append(name)
        if after != before:
            record = {"format": FORMAT, "version": VERSION, "files": after}
            write_whole(folder / RECORD, json.dumps(record, indent=1).encode())
    except OSError as error:
        raise ArgumentError(f"cannot write to {str(folder)!r}: {str(error.strerror).lower()}") from None
    return done


def _files(top: Path) -> Iterator[tuple[str, bytes]]:
    for path in sorted(top.rglob("*")):
        name = path.relative_to(top)
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
            yield name.as_posix(), path.read_bytes()


def _recorded(path: Path) -> dict[str, object]:
    """Nothing, if the record is damaged: each file that differs from the course then counts as edited."""
    with suppress(OSError, ArgumentError):
        if type(files := read_json(path.read_bytes(), FORMAT, VERSION).get("files")) is dict:
            return files
    return {}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _digest_of(path: Path) -> str | None:
    """None if nothing is there. A link or a folder is the user's doing, and matches no digest."""
    if path.is_symlink() or (path.exists() and not path.is_file()):
        return "not a file"
    return _digest(path.read_bytes()) if path.exists() else None
