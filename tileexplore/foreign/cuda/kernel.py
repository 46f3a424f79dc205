"""`te.from_cuda`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

from tileexplore.diagnostics import Diagnostic, Fix, SourceEdit
from tileexplore.errors import ArgumentError, CompileError
from tileexplore.foreign import launched
from tileexplore.foreign.call import Call, check_complete, match
from tileexplore.foreign.compiled import CompiledForeign
from tileexplore.foreign.cuda import compiling, edits
from tileexplore.foreign.cuda.compiling import File, Type
from tileexplore.foreign.cuda.text import Text
from tileexplore.foreign.kernel import ForeignKernel
from tileexplore.foreign.memory import Pointer
from tileexplore.foreign.program import Dispatch, Program
from tileexplore.hardware.targets import spellings
from tileexplore.records import Source
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.keys import value_key

_VARIABLE = re.compile(r"\b__(?:constant|device)__\b[^;(){}=\[]*?(\w+)\s*[\[;=]")


def from_cuda(
    source: str | os.PathLike[str], name: str | None = None, *, options: Sequence[str] = ()
) -> CudaKernel:
    """A `__global__` function of CUDA C++, from text or a path, for the simulator and the explorer.

        k = te.from_cuda("transpose.cu")
        te.explore(k, x, y, n, grid=(4, 4), block=(32, 8), PAD=[0, 1])

    `name` chooses among several. A call's other keywords set a template's parameters, macros and integer
    constants. Host code is left out. `options` go to NVRTC, as in `["--use_fast_math", "-Iinclude"]`.
    """
    with pointing_at_caller():
        if not isinstance(options, list | tuple) or not all(isinstance(each, str) for each in options):
            raise ArgumentError(f"options must be a list of strings, got {options!r:.60}")
        text, path = launched.read_source(source, "CUDA source")
        folder = path and path.absolute().parent
        return CudaKernel(File(Text(text), str(path or "<cuda>"), 1, folder, tuple(options)), name)


def kernels_of_cell(cell: str, label: str, first_line: int) -> list[CudaKernel]:
    file = File(Text("\n" * (first_line - 1) + cell), label, first_line, Path.cwd())
    if not (names := kernels_in(file.text)):
        raise CompileError(
            "%%cuda makes a kernel of each __global__ function in its cell, but the cell has none"
        )
    return [CudaKernel(file, name) for name in names]


def kernels_in(text: Text) -> list[str]:
    return list(dict.fromkeys(each.name for each in text.functions if each.is_kernel))


class CudaKernel(ForeignKernel):
    language, stages, main_stage = "CUDA", ("PTX", "SASS"), "PTX"

    def __init__(self, file: File, name: str | None) -> None:
        known = kernels_in(file.text)
        if name is None and len(known) != 1:
            has = (
                f"the kernels {', '.join(known)}: choose one" if known else "no __global__ function: name one"
            )
            raise ArgumentError(f"this source has {has} with name=")
        name = known[0] if name is None else name
        if not isinstance(name, str) or not (parts := re.fullmatch(r"(?:\w+::)*(\w+)(<.*>)?", name)):
            raise ArgumentError(
                f'name must be that of a kernel, such as "scale" or "scale<4>", got {name!r:.60}'
            )
        self.file = file
        self.function = next((f for f in file.text.functions if f.is_kernel and f.name == parts[1]), None)
        if not self.function and not self._may_hide(parts[1]):
            raise ArgumentError(
                f"this source has no kernel {parts[1]}. Its kernels are: {', '.join(known) or 'none'}"
            )
        self._template = self.function.template if self.function and not parts[2] else ()
        super().__init__(name)

    def _may_hide(self, name: str) -> bool:
        """Whether a macro or a header of the user's may have this name, or the text itself."""
        text = self.file.text
        return bool(
            re.search(rf"\b{re.escape(name)}\b", text.with_directives)
            or re.search(r'#\s*include\s*"', text.text)
        )

    def sources(self) -> list[Source]:
        return [
            self.file.source(
                self.name, self.file.text.line_of(self.function.span.start) if self.function else 1
            )
        ]

    @cached_property
    def _seen(self) -> Text:
        return Text(self.file.text_for(self.function))

    def _is_read(self, name: str, position: int) -> bool:
        """Whether a constant is the kernel's to set: not a helper's own, nor only the host's."""
        inside = self._seen.function_at(position)
        return (not inside or inside.is_kernel) and len(
            re.findall(rf"\b{name}\b", self._seen.with_directives)
        ) > 1

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        """The whole numbers that the source gives to the template's parameters, and to its constants."""
        text = self._seen
        written = {
            name: text.with_directives[spans[0].start : spans[0].stop]
            for name, spans in text.constants.items()
            if len(spans) == 1 and self._is_read(name, spans[0].start)
            if not any(re.match(rf"-(D|-define-macro=){name}\b", option) for option in self.file.options)
        }
        written |= {each.name: each.default or "" for each in self._template}
        flags = {"true": True, "false": False}
        return {
            name: flags[value] if value in flags else int(value)
            for name, value in written.items()
            if re.fullmatch(r"0|[1-9]\d{0,8}|true|false", value)
        }

    def take_arguments(self, args: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        """After the parameters come any contents for the file's `__constant__` and `__device__` variables."""
        names = [f"argument {k}" for k in range(len(self.function.parameters if self.function else args))]
        for k, each in enumerate(self.function.parameters if self.function else ()):
            names[k] = each.name if each.type else names[k]
        check_complete(self.name, names, given := match(self.name, names, args, keywords))
        return given | {name: keywords.pop(name) for name in self._variables if name in keywords}

    @cached_property
    def _variables(self) -> list[str]:
        own = [each.name for each in self.function.parameters] if self.function else []
        return [name for name in _VARIABLE.findall(self._seen.code) if name not in own]

    def make_call(self, given: dict[str, Any], keywords: dict[str, Any]) -> Call:
        for name, value in keywords.items():
            self.check(name, value)
        call = launched.make_call(given, self._defaults | keywords)
        types = {each.name for each in self._template if each.type in ("typename", "class")}
        for parameter in self.function.parameters if self.function else ():  # a type follows its tensors
            pointer = call.memory.pointers.get(parameter.name)
            for name in (types & set(re.findall(r"\w+", parameter.type))) - call.settings.keys():
                call = call.changed({name: pointer.dtype} if pointer else {})
        check_complete(
            self.name, [each.name for each in self._template if each.default is None], call.settings
        )
        return call

    def check(self, name: str, value: Any) -> None:
        super().check(name, value)
        if name in ("target", *launched.GEOMETRY):
            return launched.check_geometry(name, value)
        if self.function and name in (each.name for each in self.function.parameters):
            raise ArgumentError(f"{self.name} got two values for {name}")
        if not name.isidentifier() or not self._may_hide(name):
            raise ArgumentError(
                f"the source of {self.name} has no template parameter, macro or constant {name}"
            )
        plain = len(self._seen.constants.get(name, ()))
        is_other = len(re.findall(rf"#\s*define\s+{name}\b", self._seen.with_directives)) > plain
        if (plain > 1 or is_other) and name not in (each.name for each in self._template):
            raise ArgumentError(f"a call can set {name} only if the source gives it one value, on one line")
        compiling.spelled(name, value)

    def program(self, call: Call) -> Program:
        values = {n: v for n, v in call.settings.items() if n not in ("target", *launched.GEOMETRY)}
        target = call.target
        return self.remembered(
            (value_key(values), target),
            lambda: compiling.build(self.file, self.name, self.function, values, target),
        )

    def dispatch(self, call: Call, program: Program) -> Dispatch:
        values = {name: call.memory.pointers.get(name, value) for name, value in call.arguments.items()}
        contents = {name: values.pop(name) for name in self._variables if name in values}
        declared = program.module.kernels[program.symbol].params
        if len(declared) != len(values):
            raise ArgumentError(f"{self.name} takes {len(declared)} arguments, got {len(values)}")
        parameters = [
            _parameter(name, value, kind, variable.size)
            for (name, value), kind, variable in zip(values.items(), program.details, declared, strict=True)
        ]
        variables = dict(_variable(name, value, program) for name, value in contents.items())
        return replace(launched.dispatch(call, program, parameters), variables=variables)

    def choices(self, call: Call) -> dict[str, list[Any]]:
        """Only switches and paddings: the grid and the block may rest on any other number."""
        switches = {name: [False, True] for name, value in call.settings.items() if isinstance(value, bool)}
        pads = {name: [0, 1, 2, 4, 8] for name in call.settings if "PAD" in name.upper()}
        return {**pads, **switches, "target": spellings("nvidia")}

    def candidates(self, compiled: CompiledForeign, found: Diagnostic) -> Iterable[Fix]:
        return edits.candidates(self.file, self.function, compiled, found)

    def edited(self, edit: SourceEdit) -> CudaKernel:
        lines = self.file.text.text.split("\n")
        lines[edit.line - 1 : edit.line - 1 + len(edit.old)] = edit.new
        return CudaKernel(replace(self.file, text=Text("\n".join(lines))), self.name)


def _variable(name: str, value: Any, program: Program) -> tuple[str, Pointer]:
    symbols = (
        each for each in program.module.variables if re.fullmatch(rf"{name}|_ZN.*\d{name}E", each.name)
    )
    if not (variable := next(symbols, None)):
        raise ArgumentError(f"{name} is not in the compiled code, so it cannot be set")
    if isinstance(value, Pointer) and prod(value.shape) * value.dtype.itemsize == variable.size:
        dense = [prod(value.shape[k + 1 :]) * (extent > 1) for k, extent in enumerate(value.shape)]
        if list(value.strides) == dense:
            return variable.name, value
    raise ArgumentError(f"{name} must be a contiguous tensor of {variable.size} bytes")


def _parameter(name: str, value: Any, kind: Type, size: int) -> Pointer | bytes:
    wanted = kind.dtype
    if not kind.is_pointer:
        if isinstance(value, Pointer):
            raise ArgumentError(f"{name} is no pointer, but got a tensor")
        return launched.scalar(name, value, wanted) if wanted else launched.struct(name, value, size)
    if value is None:
        return bytes(size)
    if not isinstance(value, Pointer):
        raise ArgumentError(f"{name} is a pointer, and must be a tensor or None, got {type(value).__name__}")
    got = value.dtype
    # Bytes may stand for anything, and integers for the bits of a narrow float.
    is_bits = (
        wanted
        and got.itemsize == wanted.itemsize
        and not any(d.is_float and d.itemsize > 2 for d in (got, wanted))
    )
    if (
        wanted
        and got is not wanted
        and not (wanted.is_integer and wanted.itemsize == 1)
        and (not is_bits or (got.is_float and wanted.is_float))
    ):
        raise ArgumentError(
            f"{name} points to {compiling.C_TYPES[wanted]}, so it must be of {wanted}, got {got}"
        )
    return value
