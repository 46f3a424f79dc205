"""Prints a module's host function as C++. ir/host.py defines its meaning.

    %0 = tile.dim %X {axis=0}                  const auto t0 = int64_t(X_.shape[0]);
    %1 = arith.cdiv %0, 128             ->     const auto t1 = int64_t(te::cdiv(t0, int64_t(128)));
    host.launch %1, %2, %factor                call.launch(0, t1, t2, factor_);

A name of the user's ends in an underscore, which keeps it clear of keywords, macros and our own names.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tileexplore import dtypes
from tileexplore.codegen.cuda.names import Names, identifier
from tileexplore.dtypes import DType
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.host import SLICE_SPAN, host_function
from tileexplore.runtime.cuda.launch import SWIZZLES, element_type

_OWN = "add sub mul floordiv mod cdiv mulhi pow fma neg abs min max shl shr"  # in arithmetic.h
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPERATORS = {"div": "/", "and": "&", "or": "|", "xor": "^", **_COMPARISONS}
_FORMULAS = {
    **{
        name: f"std::{name.removeprefix('math.')}({{all}})"
        for name in ELEMENTWISE
        if name.startswith("math.")
    },
    **{f"arith.{name}": f"te::{name}({{all}})" for name in _OWN.split()},
    **{f"arith.{name}": f"{{0}} {sign} {{1}}" for name, sign in _OPERATORS.items()},
    "arith.quot": "te::floordiv({all})",
    "arith.rem": "te::mod({all})",
    "arith.not": "~{0}",
    "arith.select": "{0} ? {1} : {2}",
    "arith.cast": "{0}",
    "math.exp2": "te::exp2({0})",
    "math.rsqrt": "1 / std::sqrt({0})",
    "math.erf": "std::erf(double({0}))",
}
_TYPES = {dtypes.bool: "bool", dtypes.float32: "float", dtypes.float64: "double"}


def c_type(dtype: DType) -> str:
    return f"te::{dtype.name}" if dtype.is_narrow_float else _TYPES.get(dtype, f"{dtype.name}_t")


def c_string(text: str) -> str:
    """No text can end it, or make a trigraph."""
    data = text.encode(errors="backslashreplace").replace(b"\0", b" ")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in data) + '"'


def _literal(constant: Constant) -> str:
    dtype, array = constant.dtype, np.asarray(constant.value, constant.dtype.dtype)
    if dtype is dtypes.bool:
        return "true" if array else "false"
    if dtype.is_narrow_float or not np.isfinite(array) or abs(array.item()) >= 2**63:
        bits = f"uint{8 * dtype.itemsize}_t({array.view(f'u{dtype.itemsize}').item():#x}u)"
        return f"te::bitcast<{c_type(dtype)}>({bits})"
    return f"{c_type(dtype)}({array.item()!r})"


class HostWriter:
    def __init__(self, module: Op) -> None:
        self.host = host_function(module)
        self.functions = [op for op in module.region.ops if op.name == "thread.func"]
        self.lines: list[str] = []
        self._numbers = {function.attrs["name"]: k for k, function in enumerate(self.functions)}
        self._names, self._depth = Names(), 0
        self._variables: dict[Value, str] = {}

    def name(self, value: Value) -> str:
        if isinstance(value, Constant):
            return _literal(value)
        if value not in self._variables:
            self._variables[value] = self._names.claim(value.name).rstrip("_") + "_" * bool(
                identifier(value.name)
            )
        return self._variables[value]

    def emit(self, line: str) -> None:
        self.lines.append("  " * self._depth + line)

    @contextmanager
    def _block(self, header: str) -> Iterator[None]:
        self.emit(f"{header} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.emit("}")

    def write(self, region: Region) -> None:
        statements = {
            "scf.if": self._if,
            "scf.for": self._for,
            "scf.while": self._while,
            "tile.assert": self._assert,
            "host.launch": self._launch,
            "host.tensor_map": self._tensor_map,
        }
        for op in region.body:
            statements.get(op.name, self._number)(op)

    def _declare(self, variables: Sequence[Value], values: Sequence[Value] = ()) -> None:
        for k, variable in enumerate(variables):
            value = self.name(values[k]) if values else "{}"
            self.emit(f"{c_type(variable.dtype)} {self.name(variable)} = {value};")

    def _assign(self, variables: Sequence[Value], values: Sequence[Value]) -> None:
        """All at once, since a loop may swap two."""
        left, right = (", ".join(map(self.name, side)) for side in (variables, values))
        if variables:
            self.emit(
                f"std::tie({left}) = std::make_tuple({right});" if variables[1:] else f"{left} = {right};"
            )

    def _if(self, op: Op) -> None:
        self._declare(op.results)
        for header, region in zip(
            (f"if ({self.name(op.operand('condition'))})", "else"), op.regions, strict=True
        ):
            if header != "else" or region.body or op.results:
                with self._block(header):
                    self.write(region)
                    self._assign(op.results, region.yielded)

    def _for(self, op: Op) -> None:
        index, *carried = op.region.params
        start, stop, step = (
            f"te::wide({self.name(value)})" for value in op.operands("start", "stop", "step")
        )
        at, type = self._names.claim(""), c_type(index.dtype)
        self._declare(carried, op.operands("initial"))
        goes_on = f"{step} > 0 ? {at} < {stop} : {step} < 0 && {at} > {stop}"
        with self._block(f"for (auto {at} = {start}; {goes_on}; {at} += {step})"):
            self.emit(f"const {type} {self.name(index)} = {type}({at});")
            self.write(op.region)
            self._assign(carried, op.region.yielded)
        self._declare(op.results, carried)

    def _while(self, op: Op) -> None:
        test, body = op.regions
        self._declare(test.params, op.args)
        with self._block("while (true)"):
            self.write(test)
            self.emit(f"if (!{self.name(test.yielded[0])}) break;")
            self._declare(body.params, test.params)
            self.write(body)
            self._assign(test.params, body.yielded)
        self._declare(op.results, test.params)

    def _assert(self, op: Op) -> None:
        first, *rest = op.attrs["parts"]
        pieces = [f"std::string({c_string(f'assertion failed: {first}')})"]
        for value, part in zip(op.args[len(op.args) - len(rest) :], rest, strict=True):
            pieces += [f"te::text({self._widened(value)})", *[c_string(part)] * bool(part)]
        self.emit(f"if (!{self.name(op.operand('holds'))}) te::refuse({' + '.join(pieces)});")

    def _launch(self, op: Op) -> None:
        arguments = ", ".join(map(self.name, (op.operand("blocks"), *op.operands("arguments"))))
        self.emit(f"call.launch({self._numbers[op.attrs['function']]}, {arguments});")

    def _tensor_map(self, op: Op) -> None:
        tensor, axes, sliced = op.operand("tensor"), op.attrs["axes"], op.attrs.get("sliced")
        name, box = self.name(tensor), list(op.attrs["box"])
        sizes = [SLICE_SPAN if axis in (sliced or ()) else f"{name}.shape[{axis}]" for axis in axes]
        # An axis of one element can have any stride, but the driver checks it all the same.
        strides = [
            f"{name}.shape[{a}] > 1 ? {name}.strides[{a}] * {tensor.dtype.itemsize} : 16" for a in axes[1:]
        ]
        if sliced is not None:
            sizes, strides, box = (
                sizes + [SLICE_SPAN] * 2,
                [*strides, "16", str(16 * SLICE_SPAN)],
                [*box, 1, 1],
            )
        kind, swizzle = element_type(tensor.dtype, "flushes" in op.attrs), SWIZZLES[op.attrs["swizzle"]]
        lists = ", ".join(f"{{{', '.join(map(str, each))}}}" for each in (sizes, strides, box))
        self.emit(f"const CUtensorMap {self.name(op.result)} = call.tensor_map({name}, {kind}, {swizzle},")
        self.emit(f"    {lists});")

    def _number(self, op: Op) -> None:
        type = c_type(op.result.dtype)
        self.emit(f"const auto {self.name(op.result)} = {type}({self._expression(op)});")

    def _widened(self, value: Value) -> str:
        return f"float({self.name(value)})" if value.dtype.is_narrow_float else self.name(value)

    def _expression(self, op: Op) -> str:
        if op.name == "host.resident_blocks":
            return f"call.resident_blocks({self._numbers[op.attrs['function']]})"
        if op.name not in ELEMENTWISE:
            member = {
                "tile.dim": "shape[{axis}]",
                "host.stride": "strides[{axis}]",
                "host.address": "address()",
            }
            return f"{self.name(op.operand('tensor'))}.{member[op.name].format(**op.attrs)}"
        a, dtype, operands = op.operand("a"), op.result.dtype, list(map(self._widened, op.args))
        if op.name == "arith.bitcast":
            return f"te::bitcast<{c_type(dtype)}>({self.name(a)})"
        if op.name == "arith.cast" and dtype.is_integer and a.dtype.is_float:
            return f"te::to_integer<{c_type(dtype)}>({operands[0]})"
        if op.name == "arith.not" and dtype is dtypes.bool:
            return f"!{operands[0]}"
        return _FORMULAS[op.name].format(*operands, all=", ".join(operands))
