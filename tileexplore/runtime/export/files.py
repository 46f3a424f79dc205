"""`compiled.export`: machine code, a launcher, and a description of the launches. See docs/export.md."""

from __future__ import annotations

import hashlib
import json
import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tileexplore.codegen.cuda.names import identifier
from tileexplore.errors import ArgumentError
from tileexplore.files import as_path, read_json, write_whole
from tileexplore.hardware.occupancy import round_up
from tileexplore.ir.core import Op, Value
from tileexplore.ir.host import Launch, Placement, TensorMap, host_function, launches
from tileexplore.ir.printer import to_text
from tileexplore.ir.query.memory import facts_of
from tileexplore.runtime.export.anonymous import without_directory
from tileexplore.runtime.export.launcher import launcher_files

if TYPE_CHECKING:
    from tileexplore.runtime.compiled import CompiledKernel

FORMAT, VERSION = "tileexplore launch", 1
_LONGEST_NAME = 100
_APART = 2**56  # between the addresses that stand for the tensors: no size or stride comes near


def export(compiled: CompiledKernel, directory: str | os.PathLike[str], name: str | None) -> list[Path]:
    folder, source = as_path(directory), compiled.generated
    if compiled.graph.hidden:
        raise ArgumentError(
            f"{compiled.source.name} needs memory or ranks that its calls provide: it cannot be exported"
        )
    if name is None:
        name = re.sub(r"^(?=\d|$)", "kernel", identifier(compiled.source.name))[:_LONGEST_NAME]
    elif not (isinstance(name, str) and re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)) or name[_LONGEST_NAME:]:
        raise ArgumentError(
            f"name must be a letter, then letters, digits or _, {_LONGEST_NAME} at most, got {name!r:.60}"
        )
    compiled.check_runnable()
    if proven := compiled.proven_error(compiled.example):
        raise proven
    made = {source.suffix: source.standalone().encode()}
    is_cuda = compiled.target.family == "nvidia" and not compiled.is_scheduled_elsewhere
    binary = without_directory(compiled.binary) if is_cuda else compiled.binary
    made |= compiled.codegen.files(source, binary, compiled.target)
    if is_cuda:
        made |= launcher_files(compiled, binary, name)
    files, described = {name + suffix: data for suffix, data in made.items()}, f"{name}.launch.json"
    digests = {file: hashlib.sha256(data).hexdigest() for file, data in files.items()}
    files[described] = json.dumps(_description(compiled, digests), indent=2).encode() + b"\n"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = _exported(folder / described)
        for file in (file for file in files if file not in earlier and os.path.lexists(folder / file)):
            raise ArgumentError(
                f"{os.fspath(folder / file)!r} is not of an earlier export, or was edited since. "
                "It is left as it is: remove it, or choose another directory or name"
            )
        for file in earlier - {described}:  # none of them would fit the new description
            (folder / file).unlink()
    except OSError as error:
        raise ArgumentError(f"cannot write to {os.fspath(directory)!r}: {error.strerror}") from None
    for file in reversed(files):  # the description first, so that a second try may replace the rest
        write_whole(folder / file, files[file])
    return [folder / file for file in files]


def _exported(description: Path) -> set[str]:
    """The files that an earlier export of this name wrote there, and that are as it left them."""

    def is_unchanged(file: str, digest: str) -> bool:
        if not re.fullmatch(rf"{description.name.partition('.')[0]}(\.\w+)+", file):
            return False
        path = description.with_name(file)
        return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == digest

    try:
        listed = read_json(description.read_bytes(), FORMAT, VERSION)["files"].items()
    except (FileNotFoundError, ArgumentError, KeyError, AttributeError):
        return set()
    return {description.name, *(file for file, digest in listed if is_unchanged(file, digest))}


def _description(compiled: CompiledKernel, files: dict[str, str]) -> dict[str, Any]:
    module = compiled.launcher
    host = host_function(module)
    return {
        "format": FORMAT,
        "version": VERSION,
        "kernel": compiled.source.name,
        "target": compiled.target.name,
        "caveat": compiled.target.caveat,
        "files": files,
        "parameters": [_parameter(param) for param in host.region.params],
        "functions": [_function(compiled, op) for op in module.region.ops if op.name == "thread.func"],
        "host": to_text(host).splitlines(),
        "example": _example(compiled, module),
    }


def _parameter(param: Value) -> dict[str, Any]:
    tensor = {} if param.is_scalar else {"rank": len(param.shape), "assumes": asdict(facts_of(param))}
    return {"name": param.name, "dtype": param.dtype.name, **tensor}


def _function(compiled: CompiledKernel, function: Op) -> dict[str, Any]:
    attrs, arguments, end = function.attrs, [], 0
    for param in function.region.params:
        type, size = (param.dtype.name, param.dtype.itemsize) if param.is_scalar else ("tensor map", 128)
        offset = round_up(end, min(size, 64))
        arguments.append({"name": param.name, "type": type, "offset": offset})
        end = offset + size
    is_static = compiled.target.family != "nvidia"
    return {
        "name": attrs["name"],
        "symbol": compiled.generated.entry_names[attrs["name"]],
        "threads": attrs["threads"],
        "static_shared_bytes": attrs["shared_bytes"] * is_static,
        "dynamic_shared_bytes": attrs["shared_bytes"] * (not is_static),
        "arguments": arguments,
        "argument_bytes": end,
    }


def _example(compiled: CompiledKernel, module: Op) -> dict[str, Any] | None:
    """The launches for the sizes that it was compiled with."""
    if not (example := compiled.example):
        return None
    names = [param.name for param in host_function(module).region.params]
    given = [
        a._replace(address=_APART * (k + 1)) if isinstance(a, Placement) else a for k, a in enumerate(example)
    ]
    tensors = {a.address: name for name, a in zip(names, given, strict=True) if isinstance(a, Placement)}

    def plain(value: Any) -> Any:
        if isinstance(value, TensorMap):
            return {**value._asdict(), "address": tensors[value.address], "dtype": value.dtype.name}
        if isinstance(value, Placement):
            return {"shape": value.shape, "strides": value.strides}
        number = value.item() if hasattr(value, "item") else value
        if type(number) is int and number in tensors:
            return {"address": tensors[number]}
        return str(number) if number != number or abs(number) == float("inf") else number

    resident = compiled.resources.blocks_per_sm * compiled.target.sms
    steps = [step for step in launches(module, given, lambda _: resident) if isinstance(step, Launch)]
    return {
        "arguments": dict(zip(names, map(plain, given), strict=True)),
        "launches": [
            {"function": function.attrs["name"], "blocks": blocks, "arguments": list(map(plain, arguments))}
            for function, blocks, arguments in steps
        ],
    }
