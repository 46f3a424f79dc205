"""Reads operands and initializers, and finds what their names mean."""

from __future__ import annotations

import re
import struct
from typing import Any

from tileexplore.sim.ptx.text.syntax import (
    Address,
    Function,
    Negated,
    Number,
    Pair,
    Register,
    Special,
    Symbol,
    Variable,
    Vector,
)

NAME = r"[A-Za-z_$%][\w$]*+"
MAX_DEPTH = 32  # of scopes, and of brackets

_TOKEN = re.compile(rf"{NAME}(?:\.\w++)?|\d++\.\d*+(?:[eE][-+]?\d++)?|\d++[eE][-+]\d++|\w++|<<|>>|\S", re.A)
_IS_NAME = re.compile(NAME, re.A).match
_is_simple = re.compile(r"(?:[^{}()\[]++|\[[^,\]]*+\])*+", re.A).fullmatch  # each comma parts two operands
_INTEGER = re.compile(r"(0[xX][\da-fA-F]{1,16}|0[bB][01]{1,64}|0[0-7]{0,22}|[1-9]\d{0,19})U?", re.A)
_HEX_FLOAT = re.compile(r"0[fF]([\da-fA-F]{8})|0[dD]([\da-fA-F]{16})", re.A)
_NUMBERED = re.compile(r"(.*\D)(0|[1-9]\d{0,8})", re.A)
_SPECIAL = re.compile(
    r"%((n?(tid|ctaid|clusterid)|cluster_n?ctaid)\.[xyz]|laneid|n?warpid|n?smid|gridid|cluster_n?ctarank"
    r"|lanemask_(eq|l[et]|g[et])|clock(64|_hi)?|globaltimer(_lo|_hi)?|envreg\d+|pm\d(_64)?|\w+_smem_\w+"
    r"|is_explicit_cluster|current_graph_exec)"
)
_COMPONENTS = {"x": 0, "y": 1, "z": 2, "w": 3, "r": 0, "g": 1, "b": 2, "a": 3}
_LEVELS = {"<<": 1, ">>": 1, "+": 2, "-": 2, "*": 3, "/": 3}


class Malformed(Exception):
    """The parser adds the line."""


def shown(text: str) -> str:
    text = " ".join(text[:200].split())
    return f"`{text if len(text) <= 60 else text[:57] + '...'}`" if text else "nothing"


class Scope:
    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.names: dict[str, Any] = {}
        self.operands: dict[str, tuple[Any, ...]] = {}  # by their text
        self.families: dict[str, tuple[str, int]] = {}  # the type and count of each `%r<n>`
        if self.depth > MAX_DEPTH:
            raise Malformed(f"braces are nested more than {MAX_DEPTH} deep")

    def declare(self, name: str, meaning: Any) -> None:
        if self.names.setdefault(name, meaning) is not meaning:
            raise Malformed(f"{shown(name)} is declared twice")

    def find(self, name: str) -> Any:
        if (found := self.names.get(name)) is not None:
            return found
        if self.families and len(name) < 200 and (match := _NUMBERED.fullmatch(name)):
            kind, count = self.families.get(match[1], ("", 0))
            if int(match[2]) < count:
                return self.names.setdefault(name, Register(name, kind))
        return self.parent.find(name) if self.parent else None


def read_operands(text: str, scope: Scope) -> tuple[Any, ...]:
    """Most are simple, and are written many times: those are read once for each scope."""
    if not _is_simple(text):
        return _Reader(text, scope).until("")
    known, found = scope.operands, list[Any]()
    for part in text.split(","):
        if (part := part.strip()) not in known:
            is_register = type(register := scope.find(part)) is Register
            known[part] = (register,) if is_register else _Reader(part, scope).until("")
        if not known[part]:
            return _Reader(text, scope).until("")
        found += known[part]
    return tuple(found)


class _Reader:
    def __init__(self, text: str, scope: Scope) -> None:
        self.tokens = ["", *reversed(_TOKEN.findall(text))]  # the next is last, and "" is the end
        self.scope = scope
        self.depth = 0

    def take(self, token: str) -> bool:
        if self.tokens[-1] != token:
            return False
        if token:
            self.tokens.pop()
        return True

    def unexpected(self, wanted: str) -> Malformed:
        return Malformed(f"expected {wanted}, got {shown(self.tokens[-1])}")

    def need(self, token: str) -> None:
        if not self.take(token):
            raise self.unexpected(f"`{token}`" if token else "`,` or `;`")

    def until(self, end: str) -> tuple[Any, ...]:
        if self.take(end):
            return ()
        self.descend()
        items = [self.operand()]
        while self.take(","):
            items.append(self.operand())
        self.need(end)
        self.depth -= 1
        return tuple(items)

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise Malformed(f"an operand is nested more than {MAX_DEPTH} deep")

    def operand(self) -> Any:
        token = self.tokens[-1]
        if _IS_NAME(token) and token != "WARP_SZ":
            first = self.named()
            return Pair(first, self.named()) if self.take("|") else first
        if self.take("["):
            return self.address()
        if self.take("{"):
            return Vector(self.until("}"))
        if self.take("!"):
            if not isinstance(predicate := self.named(), Register):
                raise Malformed("`!` needs a predicate register")
            return Negated(predicate)
        if token == "(" and (self.tokens[-2] == ")" or _IS_NAME(self.tokens[-2])):
            self.take("(")
            return Vector(self.until(")"))
        number = self.expression()
        if self.take("("):  # a mask, which picks one byte of an address
            symbol, masks = self.until(")"), [0xFF << 8 * byte for byte in range(8)]
            if len(symbol) != 1 or type(symbol[0]) is not Symbol or number.value not in masks:
                raise Malformed("a mask must pick one byte of an address")
            return symbol[0]._replace(byte=masks.index(number.value))  # type: ignore[arg-type]
        return number

    def named(self) -> Any:
        if not _IS_NAME(self.tokens[-1]):
            raise self.unexpected("a name")
        name = self.tokens.pop()
        found = self.scope.find(name)
        if type(found) is Register:
            return found
        if isinstance(found, Variable | Function):
            return Symbol(found, self.offset())
        if found is not None or name == "_":
            return found
        if name == "generic" and self.take("("):
            inner = self.until(")")
            if len(inner) != 1 or type(inner[0]) is not Symbol:
                raise Malformed("generic() needs a variable")
            return Symbol(inner[0].target, inner[0].offset + self.offset(), is_generic=True)
        stem, _, component = name.partition(".")
        vector = self.scope.find(stem)
        if type(vector) is Vector and _COMPONENTS.get(component, 4) < len(vector.items):
            return vector.items[_COMPONENTS[component]]
        if _SPECIAL.fullmatch(name[:100]):
            return Special(name)
        raise Malformed(f"{shown(name)} is not declared")

    def offset(self) -> int:
        return self.integer(self.expression()) if self.tokens[-1] in ("+", "-") else 0

    def address(self) -> Address:
        base = self.named() if _IS_NAME(self.tokens[-1]) else self.expression()
        if type(base) is Register:
            found = Address(base, self.offset())
        elif type(base) is Symbol and isinstance(base.target, Variable):
            found = Address(base.target, base.offset)
        elif type(base) is Number:
            found = Address(None, self.integer(base))
        else:
            raise Malformed("an address needs a register, a variable or a number")
        if self.take(","):
            rest = self.until("]")
            is_box = len(rest) == 1 and type(rest[0]) is Vector
            return found._replace(coordinates=rest[0].items if is_box else rest)
        self.need("]")
        return found

    def integer(self, number: Number) -> int:
        if not isinstance(number.value, int):
            raise Malformed(f"expected a whole number, got {number.value}")
        return number.value

    def expression(self, above: int = 0) -> Number:
        left = self.factor()
        while (level := _LEVELS.get(self.tokens[-1], 0)) > above:
            sign, a, b = self.tokens.pop(), self.integer(left), self.integer(self.expression(level))
            if sign == "/" and b == 0:
                raise Malformed("a constant is divided by 0")
            quotient = abs(a) // abs(b or 1) * (1 if (a < 0) == (b < 0) else -1)
            results = {
                "+": a + b,
                "-": a - b,
                "*": a * b,
                "/": quotient,
                "<<": a << b % 64,
                ">>": a >> b % 64,
            }
            left = Number((results[sign] + 2**63) % 2**64 - 2**63)
        return left

    def factor(self) -> Number:
        token = self.tokens[-1]
        if token not in ("(", "+", "-", "~"):
            if (number := _number(token)) is None:
                raise self.unexpected("an operand")
            self.tokens.pop()
            return number
        self.tokens.pop()
        self.descend()
        inner = self.expression() if token == "(" else self.factor()
        self.depth -= 1
        if token == "(":
            self.need(")")
        if token == "-":
            bits = None if inner.bits is None else inner.bits ^ 1 << 8 * inner.size - 1
            return Number(-inner.value, bits, inner.size)
        return Number(~self.integer(inner)) if token == "~" else inner


def _number(token: str) -> Number | None:
    if match := _INTEGER.fullmatch(token):
        is_octal = token[0] == "0" and match[1].isdigit()
        value = int(match[1], 8 if is_octal else 0)
        return Number(value) if value < 2**64 else None
    if match := _HEX_FLOAT.fullmatch(token):
        raw = bytes.fromhex(match[1] or match[2])
        return Number(struct.unpack(">f" if match[1] else ">d", raw)[0], int.from_bytes(raw), len(raw))
    if token == "WARP_SZ":
        return Number(32)
    if re.fullmatch(r"\d++(\.\d*+|(\.\d*+)?[eE][-+]?\d++)", token, re.A):
        return Number(float(token))
    return None
