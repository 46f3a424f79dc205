"""Takes a CUDA file through NVRTC, less its host code, and learns the types of a kernel's parameters."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from tileexplore import dtypes
from tileexplore.codegen.cuda import nvrtc, ptxas
from tileexplore.codegen.cuda.source import FILE_NAME
from tileexplore.dtypes import DType
from tileexplore.errors import ArgumentError, CompileError, Location
from tileexplore.foreign.cuda import headers
from tileexplore.foreign.cuda.text import Array, Function, Text, blanked
from tileexplore.foreign.program import Program, SharedArray, location
from tileexplore.hardware.nvidia import chips
from tileexplore.hardware.target import Target
from tileexplore.records import Source

C_TYPES = {
    dtypes.bool: "bool",
    dtypes.int8: "signed char",
    dtypes.uint8: "unsigned char",
    dtypes.int16: "short",
    dtypes.uint16: "unsigned short",
    dtypes.int32: "int",
    dtypes.uint32: "unsigned",
    dtypes.int64: "long long",
    dtypes.uint64: "unsigned long long",
    dtypes.float16: "__half",
    dtypes.bfloat16: "__nv_bfloat16",
    dtypes.float32: "float",
    dtypes.float64: "double",
    dtypes.float8_e4m3fn: "__nv_fp8_e4m3",
    dtypes.float8_e5m2: "__nv_fp8_e5m2",
}
_ALIASES = {"char": dtypes.int8, "long": dtypes.int64, "unsigned long": dtypes.uint64}
_KNOWN = [*((name, dtype) for dtype, name in C_TYPES.items()), *_ALIASES.items()]
_HEADERS = {"__half": "cuda_fp16.h", "__nv_bfloat16": "cuda_bf16.h", "__nv_fp8": "cuda_fp8.h"}
_POINTER = 100
# The compiler itself tells each parameter's type, through typedefs and templates: as a number in a symbol.
_PROBE = "\n".join(
    [
        "struct __half; struct __nv_bfloat16; struct __nv_fp8_e4m3; struct __nv_fp8_e5m2;",
        "template <class T> struct te_kind { static const int value = 0; };",
        "template <class T> struct te_kind<const T> : te_kind<T> {};",
        "template <class T> struct te_kind<volatile T> : te_kind<T> {};",
        "template <class T> struct te_kind<const volatile T> : te_kind<T> {};",
        "template <class T> struct te_kind<T*> {",
        f"  static const int value = {_POINTER} + (te_kind<T>::value < {_POINTER}) * te_kind<T>::value; }};",
        *(
            f"template <> struct te_kind<{name}> {{ static const int value = {k}; }};"
            for k, (name, _) in enumerate(_KNOWN, 1)
        ),
        "template <int... K> struct te_kinds {};",
        "template <class... A> __device__ te_kinds<te_kind<A>::value...> te_kinds_of(void (*)(A...));",
        "template <class T> __device__ char te_signature;",
    ]
)


class Type(NamedTuple):
    is_pointer: bool
    dtype: DType | None  # of the value or of what it points to; None for void, a vector or a struct


@dataclass(frozen=True, eq=False)
class File:
    """A source. Its text starts with enough empty lines that NVRTC numbers lines as its cell does."""

    text: Text
    label: str
    first_line: int = 1
    folder: Path | None = None
    options: Sequence[str] = ()

    def source(self, name: str, line: int = 1) -> Source:
        text = self.text.text[self.first_line - 1 :]
        return Source(name, self.label, text, self.first_line, max(line, self.first_line), "cuda")

    def text_for(self, kernel: Function | None) -> str:
        """Without host functions, which NVRTC refuses, nor other kernels' bodies, which would cost time.

        A function whose head has a macro may be the device's, and so stays.
        """
        text = self.text.text
        for each in self.text.functions:
            is_marked = re.search(r"__device__|\bconstexpr\b|\b[A-Z][A-Z_\d]{3,}\b", each.head)
            if each.is_kernel and kernel and each.name != kernel.name:
                start, stop = each.body.start + 1, each.body.stop - 1
            elif not each.is_kernel and (not is_marked or "<<<" in self.text.at(each.body)):
                start, stop = each.span
            else:
                continue
            kept = re.sub(
                r"(?m)^(?![ \t]*#).*", lambda found: blanked(found[0]), self.text.with_directives[start:stop]
            )
            text = text[:start] + kept + text[stop:]
        return text


def spelled(name: str, value: Any) -> str:
    """A setting's value in C++."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return repr(value)
    if isinstance(value, str) and not re.search(r"[\n\r\0]|\\$", value):
        return value
    try:
        return C_TYPES[dtypes.as_dtype(value)]
    except ArgumentError:
        raise ArgumentError(f"{name} must be a number, a dtype or a line of C++, got {value!r:.60}") from None


def build(
    file: File, name: str, function: Function | None, values: Mapping[str, Any], target: Target
) -> Program:
    """`values` are for the template's parameters, the file's own constants, and other macros."""
    template = function.template if function and "<" not in name else ()
    rest = {key: spelled(key, value) for key, value in values.items()}
    arguments = [rest.pop(each.name, each.default or "") for each in template]
    while template and template[len(arguments) - 1].name not in values and arguments:
        arguments.pop()  # its default may name another parameter
    scope = function.scope if function and "::" not in name else ""
    expression = scope + name + f"<{', '.join(arguments)} >" * bool(template)
    seen = Text(file.text_for(function))
    text, constants = seen.text, seen.constants
    written = [(span, rest.pop(key)) for key in list(rest) for span in constants.get(key, [])[:1]]
    for (start, stop), value in sorted(written, reverse=True):
        text = text[:start] + value + text[stop:]
    own = [*filter(None, [file.folder]), *(Path(each[2:]) for each in file.options if each.startswith("-I"))]
    folders = [*own, *headers.folders(target)]
    flags = [
        f"--gpu-architecture={chips.architecture(target)}",
        *["--std=c++17"] * (not any("std=" in each for each in file.options)),
        "--device-as-default-execution-space",
        "--generate-line-info",
        "--ptxas-options=--verbose",
        *["--no-cache"] * (nvrtc.version(target) >= (12, 9)),  # an answer from its cache has no report
        *(f"--include-path={folder}" for folder in folders),
        *(f"--define-macro={key}={value}" for key, value in rest.items()),
        *(f"--pre-include={header}" for kind, header in _HEADERS.items() if kind in f"{arguments} {rest}"),
        *file.options,
    ]
    lines = _Lines(file, name, function, own)
    names = [expression, f"&te_signature<decltype(te_kinds_of(&{expression}))>"]
    stand_ins = headers.stand_ins(text, folders)
    try:
        binary, (symbol, kinds) = nvrtc.compile_text(
            f"{text}\n\n{_PROBE}\n", stand_ins, flags, target, lines.at, names
        )
    except CompileError as error:
        kept = [line for line in error.message.split("\n") if "name_map" not in line]
        message = error.message if len(kept) == 1 else "\n".join(kept)
        if re.search(r'open source file "(cuda|coop|mma|crt|nv/)', message):
            message += "\nNVIDIA's headers come with: pip install 'tileexplore[cuda]'"
        elif "is undefined" in message and (
            absent := [each for each in headers.missing(text, folders) if "." in each]
        ):
            message += (
                f"\nNot found, and so left out: {', '.join(absent)}. Name their folder with options=['-I...']"
            )
        raise CompileError(
            message.replace(f"{FILE_NAME}(", "line ").replace("): ", ": "), error.loc
        ) from None
    for included in re.findall(r'(?m)^\s*\.file\s+\d+ "(.*?)"', binary.ptx):
        lines.at(included, 1)
    codes = map(int, re.findall(r"Li(\d+)E", kinds))
    return Program(
        name=name,
        symbol=symbol,
        target=target,
        binary=binary,
        locate=lines.locate,
        sources=list(lines.sources.values()),
        report=binary.reports[symbol],
        static_shared_bytes=ptxas.static_shared_bytes(binary, symbol),
        arrays=_arrays(seen, function, values, binary.ptx),
        details=[
            Type(code >= _POINTER, _KNOWN[code % _POINTER - 1][1] if code % _POINTER else None)
            for code in codes
        ],
    )


class _Lines:
    """It knows the file and the user's own headers. A line of another header counts as its caller's."""

    def __init__(self, file: File, name: str, function: Function | None, folders: Sequence[Path]) -> None:
        self._text, self._folders = file.text, [folder.resolve() for folder in folders]
        self.sources = {
            FILE_NAME: file.source(name, file.text.line_of(function.span.start) if function else 1)
        }

    def at(self, file: str, line: int) -> Location | None:
        if PurePath(file).name == FILE_NAME:
            function = self._text.function_at(self._text.line_span(line).stop - 1)
            return location(self.sources[FILE_NAME], line, None, function.name if function else "")
        path = Path(file).resolve()
        if file not in self.sources and path.is_file() and any(map(path.is_relative_to, self._folders)):
            self.sources[file] = Source(path.name, file, path.read_text("utf-8", "replace"), language="cuda")
        return location(self.sources[file], line) if file in self.sources else None

    def locate(self, loc: Location) -> Location | None:
        own, caller = self.at(loc.file, loc.line), loc.caller and self.locate(loc.caller)
        return replace(own, caller=caller) if own else caller


def array_named(text: Text, function: Function | None, name: str) -> Array | None:
    """The kernel's own, if several functions have one of this name."""
    found = [each for each in text.arrays if each.name == name]
    return next(
        (each for each in found if function and function.span.holds(each.position)),
        found[0] if found else None,
    )


def _arrays(
    text: Text, function: Function | None, values: Mapping[str, Any], ptx: str
) -> dict[str, SharedArray]:
    found = {}
    for symbol in re.findall(r"\.shared\b[^;\n]*?([\w$]+)(?:\[\d*\])?;", ptx):
        for name in {each.name for each in text.arrays}:
            array = array_named(text, function, name)
            if array and re.fullmatch(rf"{name}|.*\D{len(name)}{name}(E|_\d+)?", symbol):
                shape = [text.value(text.at(extent), values) or 0 for extent in array.extents]
                found[symbol] = SharedArray(name, tuple(shape) if all(shape) else ())
    return found
