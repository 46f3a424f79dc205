"""The body of `tileexplore report`."""

from __future__ import annotations

import argparse
import ast
import itertools
import json
import re
import sys
import traceback
from contextlib import redirect_stdout
from math import prod
from types import FunctionType, ModuleType
from typing import Any

from tileexplore.analysis.explorable import Explorable, ExplorableKernel
from tileexplore.errors import ArgumentError, TileError
from tileexplore.files import as_path, check_output
from tileexplore.foreign.cuda.kernel import from_cuda
from tileexplore.foreign.ptx import from_ptx
from tileexplore.foreign.triton.kernel import from_triton, is_triton
from tileexplore.kernels.registry import find_entry
from tileexplore.runtime.arguments.spec import spec
from tileexplore.runtime.kernel import Kernel
from tileexplore.views.checks import checked_integer
from tileexplore.views.explorer import export
from tileexplore.views.explorer.opening import explore
from tileexplore.views.words import counted


def report(args: argparse.Namespace) -> int:
    limit = checked_integer("--limit", args.limit, 1, 4096)
    if args.output:
        check_output(args.output, ["html"])
    kernel, arguments = subject(args)
    options = {name: values if len(values) > 1 else values[0] for name, values in args.option}
    options |= {name: tuple(given) for name in ("grid", "block") if (given := getattr(args, name))}
    lists = {name: values for name, values in options.items() if isinstance(values, list)}
    if (total := prod(map(len, lists.values()))) > limit and (args.strict or args.json or not args.output):
        raise ArgumentError(f"the options make {total} configurations, but --limit is {limit}: raise it")
    explorer = explore(kernel, *arguments, **options)
    if args.output:
        explorer.save(args.output, limit)
        print(f"Wrote {args.output}", file=sys.stderr)
    records = []
    for values in itertools.islice(itertools.product(*lists.values()), limit):
        explorer.set(**dict(zip(lists, values, strict=True)))
        records.append(explorer.record())
        if not args.json and not args.output:
            print(export.as_text(records[-1]), flush=True)
        elif not args.json and not args.strict and records[-1]["resources"]:
            break  # the page is written, and the status asks only whether anything compiles
    if args.json:
        print(json.dumps({"format": export.FORMAT, "version": export.VERSION, "reports": records}, indent=2))
    serious = [found for record in records for found in record["findings"] if found["severity"] != "note"]
    if not any(record["resources"] for record in records):
        print(f"{records[0]['kernel']} does not compile: {serious[0]['message']}", file=sys.stderr)
        return 1
    if args.strict and serious:
        print(f"--strict: {counted(len(serious), 'finding')} of warning or worse", file=sys.stderr)
        return 1
    return 0


def subject(args: argparse.Namespace) -> tuple[Any, list[Any]]:
    given = [_argument(text) for text in args.argument]
    if _is_python(args.kernel):
        raise ArgumentError(f"expected file.py:name, but {args.kernel!r} names no kernel")
    if found := re.fullmatch(r"(.*\.(cu|cuh|ptx))(?::(.+))?", args.kernel):
        return (from_ptx if found[2] == "ptx" else from_cuda)(as_path(found[1]), found[3]), given
    if ":" not in args.kernel:
        entry = find_entry(args.kernel)
        if given and (args.shape or args.dtype):
            raise ArgumentError("give either --argument, or --shape and --dtype")
        return entry.kernel, given or entry.specs(args.shape, args.dtype)
    if args.shape or args.dtype:
        raise ArgumentError("--shape and --dtype are for library kernels: use --argument 1024x1024:float16")
    kernel = _load(*args.kernel.rsplit(":", 1))
    if not isinstance(kernel, Kernel):
        return kernel, given
    try:
        return kernel, given or ([] if kernel.latest else kernel.example_arguments())
    except ArgumentError:
        raise ArgumentError(
            f"nothing says what the arguments of {kernel.source.name} are: annotate them with te.spec, "
            "or give --argument for each, as in --argument 1024x1024:float16 --argument 0.5"
        ) from None


def _argument(text: str) -> Any:
    if found := re.fullmatch(r"(\d+(?:x\d+)*):(\w+)", text):
        return spec(map(int, found[1].split("x")), found[2])
    try:
        if isinstance(number := ast.literal_eval(text), int | float):
            return number
    except (ValueError, SyntaxError):
        pass
    raise ArgumentError(f"--argument must be a tensor such as 1024x1024:float16, or a number, got {text!r}")


def _is_python(file: str) -> bool:
    return file.lower().endswith((".py", ".pyw"))


def _is_kernel(value: Any) -> bool:
    return isinstance(value, Kernel | Explorable | ExplorableKernel) and not isinstance(value, type)


def _load(file: str, name: str) -> Any:
    """Runs the file as a module, so code under `if __name__ == "__main__"` does not run."""
    path = as_path(file).absolute()
    if not _is_python(file) or not path.is_file():
        raise ArgumentError(f"expected a Python file, got {file!r}")
    if b"\0" in (text := path.read_bytes()):
        raise ArgumentError(
            f"{file} holds null bytes, as UTF-16 does, which Python refuses: save it as UTF-8"
        )
    module = sys.modules["__kernels__"] = ModuleType("__kernels__")
    module.__file__ = str(path)
    sys.path.insert(0, str(path.resolve().parent))
    try:
        with redirect_stdout(sys.stderr):  # what the file prints must not spoil --json
            exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    except TileError:
        raise
    except (Exception, SystemExit) as error:  # a script that exits must not pass --strict
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        where = f", at line {lines[-1]}" if lines else ""
        raise TileError(f"{file} did not import{where}: {type(error).__name__}: {error}") from None
    kernel = getattr(module, name, None)
    if is_triton(kernel):
        return from_triton(kernel)
    if isinstance(kernel, FunctionType):
        return Kernel(kernel, {})
    if not _is_kernel(kernel):
        known = [key for key, value in vars(module).items() if _is_kernel(value) or is_triton(value)]
        raise ArgumentError(f"{file} has no kernel {name!r}. Its kernels are: {', '.join(known) or 'none'}")
    return kernel
