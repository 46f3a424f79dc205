"""A kernel as CUDA Tile IR: its bytecode, its text, and how to launch it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import ClassVar

from tileexplore import dtypes
from tileexplore.codegen.cuda.names import Names
from tileexplore.codegen.cuda.source import Line, comment
from tileexplore.codegen.tileir import atomics, bytecode, control, tools  # noqa: F401  (for their rules)
from tileexplore.codegen.tileir.builder import Var, prune
from tileexplore.codegen.tileir.cubin import Cubin
from tileexplore.codegen.tileir.dialect import Block, Entry, Tile, Token, walk
from tileexplore.codegen.tileir.elementwise import cast
from tileexplore.codegen.tileir.memory import allocate, described
from tileexplore.codegen.tileir.moves import buffer_for
from tileexplore.codegen.tileir.prepare import prepare
from tileexplore.codegen.tileir.writer import RULES, Writer, stored_as
from tileexplore.diagnostics import Diagnostic
from tileexplore.errors import CompileError, Location
from tileexplore.hardware.nvidia import chips
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op
from tileexplore.ir.ops import written_to
from tileexplore.passes.context import Context
from tileexplore.passes.options import Options

_HOSTS_OWN = ("tile.func", "tile.grid", "tile.assert", "scf.yield")
_HINTS = {"warps": ("num_worker_warps_per_cta", (4, 8)), "cluster": ("num_cta_in_cga", (1, 2, 4, 8))}
_OLDEST_WITH_FLOAT8 = 89
_ALIAS = re.compile(r"(#\w+) = (?:loc\(.*:(\d+):\d+\)|#cuda_tile\.di_loc<(#\w+) )")
_PARAMETER = re.compile(r"%arg\d+")
_CITATION = re.compile(r" loc\((#\w+)\)")


@dataclass(frozen=True)
class TileIrSource:
    entries: list[Entry]
    entry_names: dict[str, str]  # the symbol of each function
    launcher: Op
    notes: list[Diagnostic]
    bytecode: bytes
    cited: list[Location | None]  # by the bytecode's lines
    codegen: ClassVar[str] = "tileir"
    suffix: ClassVar[str] = ".tileir"

    def origin(self, file: str, line: int) -> Location | None:
        return self.cited[line - 1] if 0 < line <= len(self.cited) else None

    @cached_property
    def lines(self) -> list[Line]:
        """NVIDIA's disassembly, with a comment wherever the Python line changes."""
        lines, current = list[Line](), None
        for text, loc in self._located(self._named(tools.disassemble(self.bytecode))):
            code = text.lstrip()
            if loc and (line := replace(loc, column=0, end_column=0)) != current and code[0] != "}":
                lines.append(Line(text.removesuffix(code) + comment(loc.text), current := line))
            lines.append(Line(text, loc))
        return lines

    def _named(self, text: str) -> list[str]:
        """Its lines, with the user's names for the parameters, which the bytecode cannot hold."""
        functions, rows, names = iter(self.launcher.region.ops), [], dict[str, str]()
        for row in text.splitlines():
            if row.startswith("entry "):
                own, params = Names(), enumerate(next(functions).region.params)
                names = {f"%arg{k}": "%" + own.claim(f"arg_{param.name}") for k, param in params}
            rows.append(_PARAMETER.sub(lambda found: names.get(found[0], found[0]), row))  # noqa: B023
        return rows

    def _located(self, rows: list[str]) -> list[Line]:
        """An op with regions cites its place where they end."""
        places: dict[str, Location | None] = {}
        lines, opened = list[Line](), list[int]()
        for name, line, other in (found.groups() for row in rows if (found := _ALIAS.match(row))):
            places[name] = self.origin("", int(line)) if line else places.get(other)
        for row in (row for row in rows if row.strip() and not row.startswith("#")):
            text, cited = _CITATION.sub("", row).rstrip(), _CITATION.findall(row)
            loc = places.get(cited[-1]) if cited else None
            if text.strip() == "}":
                first = opened.pop()
                lines[first] = Line(lines[first].text, loc)
            elif text.endswith("{") and not text.lstrip().startswith("}"):
                opened.append(len(lines))
            lines.append(Line(text, loc))
        for k in reversed(range(len(lines) - 1)):  # a reduce's head has a line to itself
            lines[k] = Line(lines[k].text, lines[k].loc or lines[k + 1].loc)
        return lines

    @property
    def text(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines)

    def standalone(self) -> str:
        return self.text

    def findings(self, binary: Cubin, functions: Sequence[str]) -> list[Diagnostic]:
        """What tileiras says that it could not do in these functions, and their spills."""
        found = []
        for entry in (each for each in self.entries if each.symbol in map(self.entry_names.get, functions)):
            if spilled := binary.reports[entry.symbol].spill_bytes:
                message = (
                    f"tileiras gives each thread a stack of {spilled} bytes: use smaller tiles or warps=8"
                )
                found.append(Diagnostic("register-pressure", "warning", message, entry.loc))
            for kind, text, line in binary.remarks(entry.symbol):
                if kind in ("failed", "missed"):
                    found.append(Diagnostic("schedule", "note", f"tileiras: {text}", self.origin("", line)))
        return sorted(dict.fromkeys(found), key=lambda each: (each.line or 0, each.message))


def emit(module: Op, target: Target, options: Options) -> TileIrSource:
    """`module` is Graph IR."""
    context, symbols = Context(options, target), Names()
    _check(module, context)
    functions, launcher, guarded = prepare(module, context)
    stem = module.region.ops[0].attrs["name"].removesuffix("_kernel")
    names = (function.attrs["name"] for function in functions)
    entry_names = {
        name: symbols.claim(f"{stem}_guarded_kernel" if name in guarded else f"{stem}_kernel")
        for name in names
    }
    entries = [_entry(each, entry_names[each.attrs["name"]], context) for each in functions]
    return TileIrSource(entries, entry_names, launcher, context.notes, *bytecode.encode(entries))


def _check(module: Op, context: Context) -> None:
    (kernel,), target = module.region.ops, context.target
    instead = 'use codegen="cuda"'
    for op in kernel.walk():
        if op.name not in RULES and op.name not in _HOSTS_OWN:
            raise CompileError(f'codegen="tileir" cannot compile {op.name}: {instead}', op.loc)
        narrow = [v.dtype for v in (*op.args, *op.results) if v.dtype.is_float and v.dtype.itemsize == 1]
        if narrow and chips.version(target) < _OLDEST_WITH_FLOAT8:
            raise CompileError(
                f"CUDA Tile IR has no {op.name} of {narrow[0]} on {target.name}: {instead}", op.loc
            )
        if op.name == "tile.pin":
            context.note("schedule", "tileiras chooses every layout, so this distribution has no effect", op)
    if kernel.attrs.get("mesh"):
        raise CompileError(f'codegen="tileir" cannot compile a kernel on a mesh: {instead}', kernel.loc)


def _hints(body: Block, function: Op, context: Context) -> dict[str, int]:
    """A cluster is for dots. In one, tileiras 13.5's buffers fault, and it fails on compare-and-swap."""
    hints, unused = {}, []
    names = {node.name for node in walk(body.nodes)}
    stays_alone = names & {"alloca", "atomic_cas_tko"} or not names & {"mmaf", "mmai"}
    for field in fields(context.options):
        value, (hint, accepted) = getattr(context.options, field.name), _HINTS.get(field.name, ("", ()))
        if value in accepted and not (field.name == "cluster" and stays_alone):
            hints[hint] = value
        elif value != field.default and field.name not in ("order", "codegen"):
            unused.append(f"{field.name}={value!r}")
    if unused:
        message = f"tileiras makes its own schedule, and here takes no hint of {', '.join(unused)}"
        context.note("schedule", message, function)
    return hints


def _entry(function: Op, symbol: str, context: Context) -> Entry:
    out, types = Writer(function, context.target), []
    for param in function.region.params:
        sizes = [Tile(dtypes.int64)] * (2 * len(param.shape))
        types += (
            [Tile(stored_as(param.dtype))] if param.is_scalar else [out.pointer_type(param.dtype), *sizes]
        )

    def body(*params: Var) -> list[Var]:
        given = iter(params)
        for param in function.region.params:
            first = next(given)
            shape, strides = ([next(given) for _ in param.shape] for _ in range(2))
            out.values[param] = (
                cast(first, param.dtype) if param.is_scalar else described(out, param, first, shape, strides)
            )
        (start,) = out.emit("make_token", [Token()])
        for op in function.walk():
            if held := buffer_for(op):
                out.buffers[op], out.tokens[op] = allocate(out, held.shape, held.dtype, op), start
            if tensor := written_to(op):
                out.tokens[out.key(tensor)] = start
        out.write(function.region.ops)
        return []

    out.loc = function.loc
    block = out.block(types, body, "return")
    prune(block, set())
    return Entry(symbol, block, function.loc, _hints(block, function, context))
