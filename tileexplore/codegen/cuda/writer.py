"""The state of one function while it is printed: its lines so far, and where each value is kept."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tileexplore import dtypes
from tileexplore.codegen.cuda.code import (
    Code,
    call,
    converted,
    literal,
    merged,
    number,
    plus,
    strided,
    times,
    type_name,
)
from tileexplore.codegen.cuda.elementwise import expression
from tileexplore.codegen.cuda.names import Names
from tileexplore.codegen.cuda.plan import Plan
from tileexplore.codegen.cuda.source import Line
from tileexplore.errors import CompileError, Location
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.ops import operand_dtype

Printer = Callable[["Writer", Op], None]
PRINTERS: dict[str, Printer] = {}
ZERO = number(0)
LINE_WIDTH = 100


def prints(*names: str) -> Callable[[Printer], Printer]:
    def register(printer: Printer) -> Printer:
        PRINTERS.update(dict.fromkeys(names, printer))
        return printer

    return register


class Writer:
    def __init__(self, function: Op) -> None:
        self.plan = Plan(function)
        groups = (group for op in function.walk() for group in (op.results, *(r.params for r in op.regions)))
        self.names = Names(value.name for group in groups for value in group)
        self.variables: dict[Value, str] = {}
        self.read_only: set[Value] = set()  # values whose variables no other may take over
        self.rows: dict[Value, int] = {}  # how many an ld.unaligned has started
        self.wrappers: dict[str, str] = {}  # definitions that must come before the function, by name
        self.lines: list[Line] = []
        self.loc: Location | None = function.loc
        self._depth = 1
        self._counters = [Code(self.names.claim("", name), dtypes.int32) for name in ("r", "c")]

    def line(self, text: str) -> None:
        self.lines.append(Line("  " * self._depth + text, self.loc))

    def ops(self, region: Region) -> None:
        """Prints a region up to its yield."""
        outer = self.loc
        for op in region.body:
            if op.name not in PRINTERS:
                raise CompileError(f"expected an op that a thread runs, got {op.name}", op.loc)
            if not (op.results and op.results[0] in self.plan.inlined):
                self.loc = op.loc or outer
                PRINTERS[op.name](self, op)
        self.loc = (region.ops[-1].loc if region.yielded else None) or outer

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        if head == "else":
            self.lines[-1] = Line(f"{self.lines[-1].text} else {{")
        else:
            self.line(f"{head} {{")
        self._depth += 1
        with self.names.scope():
            yield
        self._depth -= 1
        self.lines.append(Line("  " * self._depth + "}"))

    def unrolled(self, count: int, statement: Callable[[Code], str], start: int = 0, step: int = 1) -> None:
        """One statement for each register."""
        if start + step < count:
            self._unroll(_loop(self._counters[0], start, count, step), statement(self._counters[0]))
        elif start < count:
            self.line(f"{statement(number(start))};")

    def unrolled_grid(
        self, rows: int, columns: int, statement: Callable[[Code, Code], str], first_column: int = 0
    ) -> None:
        if rows == 1:
            self.unrolled(columns, lambda column: statement(ZERO, column), first_column)
        elif first_column < columns:
            row, column = self._counters
            self.line("#pragma unroll")
            with self.block(_loop(row, 0, rows, 1)):
                self._unroll(_loop(column, first_column, columns, 1), statement(row, column))

    def _unroll(self, head: str, statement: str) -> None:
        self.line("#pragma unroll")
        fits = 2 * self._depth + len(head) + len(statement) < LINE_WIDTH
        for text in [f"{head} {statement};"] if fits else [head, f"  {statement};"]:
            self.line(text)

    def element(self, value: Value, index: Code = ZERO) -> Code:
        """One register of an array, or a scalar whatever the index."""
        if isinstance(value, Constant):
            return literal(value.value, value.dtype)
        if value in self.plan.inlined:
            return self.computed(self.plan.inlined[value], index)
        name = self.variables[value]
        return Code(name if value.is_scalar else f"{name}[{index}]", value.dtype)

    def typed(self, value: Value, index: Code = ZERO) -> Code:
        """The same with exactly the value's type, as a template's argument needs."""
        return converted(self.element(value, index), value.dtype)

    def computed(self, op: Op, index: Code) -> Code:
        """One register of a pure op's result, from its operands."""
        dtype = op.result.dtype
        if op.name == "thread.splat":
            return self.element(op.operand("value"))
        if op.name in ("thread.iota", "thread.view"):
            index = ZERO if op.result.length == 1 else index
            place = strided(index, op.attrs["shape"], op.attrs["strides"], op.attrs["offset"])
            if op.args:
                return self.element(op.operand("array"), place)
            stays_small = dtype is dtypes.int64 and place.dtype is dtypes.int32
            return place if stays_small else expression("cast", [place], place.dtype, dtype)
        operands = [self.element(arg, index) for arg in op.args]
        if op in self.plan.wide_products:
            return call("te::mul_wide", dtype, *(converted(each, dtypes.uint32) for each in operands))
        return expression(op.name, operands, operand_dtype(op), dtype, op.result not in self.plan.addresses)

    def declare(self, value: Value, fallback: str = "") -> str:
        """A new variable for the value, with nothing in it yet."""
        self.line(f"{self.declaration(value, fallback)};")
        return self.variables[value]

    def declaration(self, value: Value, fallback: str = "") -> str:
        name = self.variables[value] = self.names.claim(value.name, fallback)
        if value.is_scalar:
            return f"{type_name(value.dtype)} {name}"
        aligned = "alignas(4) " if value.dtype.itemsize < 4 else ""  # for te::words
        return f"{aligned}{type_name(value.dtype)} {name}[{value.length}]"

    def define(self, value: Value, element: Callable[[Code], Code | str], fallback: str = "") -> None:
        """Fills the value's variable, which is declared first unless it has one."""
        if value not in self.variables and value.is_scalar:
            self.line(f"{self.declaration(value, fallback)} = {element(ZERO)};")
            return
        if value not in self.variables:
            self.declare(value, fallback)
        self.unrolled(value.length, lambda index: f"{self.element(value, index)} = {element(index)}")

    def copy(self, source: Value, name: str = "") -> Value:
        copied = Value(source.type, name or (source.name if source in self.plan.inlined else ""))
        self.define(copied, lambda index: self.element(source, index))
        return copied

    def can_take(self, value: Value, op: Op) -> bool:
        """Whether `op` may overwrite the value's variable."""
        return value in self.plan.dying[op] and value not in self.read_only

    def update(self, op: Op, old: Value, new: Value) -> str:
        """The variable of a result that starts out as `old`: old's own if that is dead, else a copy."""
        in_place = self.can_take(old, op) and self.plan.reads(op.args).count(old) == 1
        self.variables[new] = self.variables[old if in_place else self.copy(old, new.name)]
        return self.variables[new]

    def assign(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        """Assigns all at once, as Python's `a, b = b, a` does."""
        moves: list[tuple[Value, Value]] = []
        for target, source in zip(targets, sources, strict=True):
            if self.variables.get(source) == self.variables[target]:
                continue
            read, shuffled = (
                {self.variables[value] for value in find([source])}
                for find in (self.plan.reads, self.plan.rearranged)
            )
            is_spoilt = self.variables[target] in shuffled or any(self.variables[t] in read for t, _ in moves)
            moves.append((target, self.copy(source) if is_spoilt else source))
        for target, source in moves:
            self.define(target, lambda index, source=source: self.element(source, index))  # type: ignore[misc]

    def runs(self, value: Value, length: int) -> Callable[[Code], str]:
        """Gives a pointer to each run of `length` registers. Scattered ones are first copied together."""
        offset, view = 0, self.plan.inlined.get(value)
        if view and view.name == "thread.view" and view.operand("array") in self.variables:
            in_order = merged(view.attrs["shape"], view.attrs["strides"]) == [(value.length, 1)]
            if in_order and view.attrs["offset"] * value.dtype.itemsize % 4 == 0:
                offset, value = view.attrs["offset"], view.operand("array")
        stored = value if value in self.variables else self.copy(value)
        return lambda run: f"&{self.element(stored, plus(times(run, length), offset))}"


def _loop(counter: Code, start: int, stop: int, step: int) -> str:
    advance = f"++{counter}" if step == 1 else f"{counter} += {step}"
    return f"for (int {counter} = {start}; {counter} < {stop}; {advance})"
