"""`compiled.export`: machine code, and a description of its launches. docs/targets.md has the format."""

from __future__ import annotations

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

if TYPE_CHECKING:
    from tileexplore.runtime.compiled import CompiledKernel

FORMAT, VERSION = "tileexplore launch", 1
_APART = 2**56  # between the addresses that stand for the tensors: no size or stride comes near


def export(compiled: CompiledKernel, directory: str | os.PathLike[str]) -> list[Path]:
    folder, source = as_path(directory), compiled.generated
    if compiled.graph.hidden:
        raise ArgumentError(
            f"{compiled.source.name} needs memory or ranks that its calls provide: it cannot be exported"
        )
    compiled.check_runnable()
    name = identifier(compiled.source.name) or "kernel"
    made = compiled.codegen.files(source, compiled.binary, compiled.target)
    files = {
        name + suffix: data for suffix, data in {source.suffix: source.standalone().encode(), **made}.items()
    }
    described = f"{name}.launch.json"
    files[described] = json.dumps(_description(compiled, list(files)), indent=2).encode() + b"\n"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = _exported(folder / described)
        for file in (file for file in files if file not in earlier and (folder / file).exists()):
            raise ArgumentError(
                f"{os.fspath(folder / file)!r} is not of an earlier export, and is left as it is: "
                "remove it, or choose another directory"
            )
        for file in earlier - files.keys():  # machine code that the new description would not fit
            (folder / file).unlink(missing_ok=True)
    except OSError as error:
        raise ArgumentError(f"cannot write to {os.fspath(directory)!r}: {error.strerror}") from None
    for file in reversed(files):  # the description first, so that a second try may replace the rest
        write_whole(folder / file, files[file])
    return [folder / file for file in files]


def _exported(description: Path) -> set[str]:
    """The files that an earlier export of this kernel wrote there."""
    try:
        listed = read_json(description.read_bytes(), FORMAT, VERSION)["files"]
        stem = description.name.partition(".")[0]
        return {description.name, *(file for file in listed if re.fullmatch(rf"{stem}\.\w+", file))}
    except (FileNotFoundError, ArgumentError, KeyError, TypeError):
        return set()


def _description(compiled: CompiledKernel, files: list[str]) -> dict[str, Any]:
    module = compiled.module("thread")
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
