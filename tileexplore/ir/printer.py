"""IR as text, in MLIR's style. `parser.py` reads it back.

    %sum = scf.for 0, %n, 1, 0.0:f32 : tile.scalar<f32> (%k: tile.scalar<i64>, %sum_1: tile.scalar<f32>) {
      ...
    }

An op is its results, name, @symbol, operands, {attributes}, result types and regions. A literal is
int64 or bool unless it carries a dtype. Layouts are named once, at the top.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import fields
from itertools import count
from typing import Any, NamedTuple

from tileexplore import dtypes
from tileexplore.dtypes import DType
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.types import ArrayType, Facts, HandleType, ScalarType, Type
from tileexplore.linear.digits import OFFSET, Layout

_SYMBOL = r"[^\W\d]\w*"


class Line(NamedTuple):
    text: str
    op: Op | None  # the op that it starts, whose `loc` ties it to the source


def to_lines(op: Op) -> list[Line]:
    printer = _Printer()
    body = list(printer.op(op, ""))
    aliases = [Line(f"{name} = {layout}", None) for layout, name in printer.layouts.items()]
    return aliases + body


def to_text(op: Op) -> str:
    return "".join(f"{line.text}\n" for line in to_lines(op))


def shape_text(shape: tuple[int, ...]) -> str:
    return "x".join("?" if extent < 0 else str(extent) for extent in shape) or "()"


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name)


def _quoted(text: str) -> str:
    """As in JSON. Letters of any script stay, but nothing that breaks a line or cannot be encoded."""
    letters = json.dumps(text, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in letters)


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}
        self.taken: set[str] = set()
        self.next_suffix: dict[str, int] = {}
        self.layouts: dict[Layout, str] = {}
        self.layout_numbers = {"shared": count(), "reg": count()}

    def op(self, op: Op, indent: str) -> Iterator[Line]:
        if op.name.endswith(".func"):
            self.taken, self.next_suffix = set(), {}
        attrs = dict(op.attrs)
        words = [f"{', '.join(map(self.value, op.results))} =", op.name] if op.results else [op.name]
        if isinstance(attrs.get("name"), str):
            name = attrs.pop("name")  # launches refer to it, so it must come back as it is
            words.append(f"@{name if re.fullmatch(_SYMBOL, name) else _quoted(name)}")
        if op.args:
            words.append(", ".join(map(self.value, op.args)))
        if attrs:
            words.append("{" + ", ".join(f"{key}={self.attr(value)}" for key, value in attrs.items()) + "}")
        if op.results:
            words.append(": " + ", ".join(self.type(result.type) for result in op.results))
        text, owner = indent + " ".join(words), op
        for region in op.regions:
            params = [f"{self.value(param)}: {self.type(param.type)}" for param in region.params]
            if op.name.endswith(".func") and params:
                yield Line(f"{text} (", owner)
                yield from (Line(f"{indent}    {param},", None) for param in params)
                yield Line(f"{indent}) {{", None)
            else:
                yield Line(f"{text} ({', '.join(params)}) {{" if params else f"{text} {{", owner)
            for child in region.ops:
                yield from self.op(child, indent + "  ")
            text = indent + "}"
        yield Line(text, None if op.regions else op)

    def value(self, value: Value) -> str:
        if isinstance(value, Constant):
            bare = value.dtype in (dtypes.int64, dtypes.bool)
            return self.attr(value.value) + ("" if bare else f":{value.dtype.short}")
        if value not in self.names:
            name = stem = _identifier(value.name)
            while not name or name in self.taken:
                suffix = self.next_suffix.get(stem, 1 if stem else 0)
                self.next_suffix[stem] = suffix + 1
                name = f"{stem}_{suffix}" if stem else str(suffix)
            self.taken.add(name)
            self.names[value] = f"%{name}"
        return self.names[value]

    def attr(self, value: Any) -> str:
        if isinstance(value, Layout):
            if value not in self.layouts:
                kind = "shared" if any(digit.target == OFFSET for digit in value.digits) else "reg"
                self.layouts[value] = f"#{kind}{next(self.layout_numbers[kind])}"
            return self.layouts[value]
        if isinstance(value, tuple):
            return f"[{', '.join(map(self.attr, value))}]"
        if isinstance(value, DType):
            return value.short
        if isinstance(value, str):
            return _quoted(value)
        return str(value).lower()

    def type(self, type: Type) -> str:
        if isinstance(type, ScalarType):
            return f"tile.scalar<{type.dtype.short}>"
        if isinstance(type, ArrayType):
            return f"thread.array<{type.length}, {type.dtype.short}>"
        if isinstance(type, HandleType):
            return f"tile.handle<{type.kind}>"
        parts = [shape_text(type.shape), type.dtype.short, f"space={type.space}"]
        if type.layout is not None:
            parts.append(self.attr(type.layout))
        if type.facts:
            known = ((f.name, getattr(type.facts, f.name), f.default) for f in fields(Facts))
            parts += [f"{name}={self.attr(value)}" for name, value, default in known if value != default]
        return f"tile.tensor<{', '.join(parts)}>"
