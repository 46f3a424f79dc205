"""Builds the text of one LLVM function, on typed registers that take Python's operators.

    y = b.select(x < 0, -x, x * 2)        %1 = fcmp olt float %x, 0.0   ...

Signedness is the register's dtype. 16-bit and 8-bit floats are held as their bits.
"""

from __future__ import annotations

import re
import struct
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tileexplore import dtypes
from tileexplore.codegen.cuda.names import identifier
from tileexplore.codegen.cuda.source import Line
from tileexplore.dtypes import DType
from tileexplore.errors import Location

UNSIGNED = {1: dtypes.uint8, 2: dtypes.uint16, 4: dtypes.uint32, 8: dtypes.uint64}
SIGNED = {1: dtypes.int8, 2: dtypes.int16, 4: dtypes.int32, 8: dtypes.int64}
LOOP_HINT = '!0 = distinct !{!0, !1}\n!1 = !{!"llvm.loop.unroll.disable"}'
_NAME = re.compile(r"%[\w.]+")
_FLOATS = {dtypes.float32: "float", dtypes.float64: "double"}
_SUFFIXES = {"float": "f32", "double": "f64"}


def type_of(dtype: DType) -> str:
    return "i1" if dtype is dtypes.bool else _FLOATS.get(dtype, f"i{8 * dtype.itemsize}")


def quoted(data: bytes) -> str:
    """A string of LLVM's, which no byte of the data can end."""
    return '"' + "".join(chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in data) + '"'


def _operator(signed: str, unsigned: str, real: str = "", reflected: bool = False) -> Callable[..., Reg]:
    def apply(self: Reg, other: Reg | float) -> Reg:
        other = other if isinstance(other, Reg) else self.like(other)
        left, right = (other, self) if reflected else (self, other)
        name = real if self.dtype.is_float else signed if self.dtype.kind == "int" else unsigned
        if name in ("add", "sub", "shl", "lshr", "ashr") and right.text == "0":
            return left
        result = dtypes.bool if "cmp" in name else self.dtype
        return self.builder.value(result, f"{name} {left}, {right.text}")

    return apply


@dataclass(frozen=True, slots=True, eq=False)
class Reg:
    """An SSA name or a literal. It prints as an operand, with its type."""

    builder: Builder
    text: str
    type: str
    dtype: DType  # of its elements, if it is a vector

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def like(self, number: float) -> Reg:
        return self.builder.constant(number, self.dtype)

    @property
    def suffix(self) -> str:
        """Its type in the name of an intrinsic."""
        return _SUFFIXES.get(self.type, self.type)

    __add__ = __radd__ = _operator("add", "add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "sub", "fsub"), _operator("sub", "sub", "fsub", True)
    __truediv__, __rtruediv__ = _operator("sdiv", "udiv", "fdiv"), _operator("sdiv", "udiv", "fdiv", True)
    __mod__ = _operator("srem", "urem")  # as in C, like the division
    __and__, __or__, __xor__ = _operator("and", "and"), _operator("or", "or"), _operator("xor", "xor")
    __lshift__, __rshift__ = _operator("shl", "shl"), _operator("ashr", "lshr")
    __lt__ = _operator("icmp slt", "icmp ult", "fcmp olt")
    __le__ = _operator("icmp sle", "icmp ule", "fcmp ole")
    __gt__ = _operator("icmp sgt", "icmp ugt", "fcmp ogt")
    __ge__ = _operator("icmp sge", "icmp uge", "fcmp oge")
    eq, ne = _operator("icmp eq", "icmp eq", "fcmp oeq"), _operator("icmp ne", "icmp ne", "fcmp une")

    def __neg__(self) -> Reg:
        return self.builder.value(self.dtype, f"fneg {self}") if self.dtype.is_float else 0 - self

    def __invert__(self) -> Reg:
        return self ^ -1

    def to(self, dtype: DType) -> Reg:
        """C's conversion, among bools, integers, float32 and float64."""
        if dtype is dtypes.bool:
            return self if self.dtype is dtype else self.ne(0)
        if self.type == type_of(dtype):
            return replace(self, dtype=dtype)
        grows = self.dtype is dtypes.bool or dtype.itemsize > self.dtype.itemsize
        signed = self.dtype.kind == "int"
        if self.dtype.is_float and dtype.is_float:
            name = "fpext" if grows else "fptrunc"
        elif self.dtype.is_float:
            name = "fptosi" if dtype.kind == "int" else "fptoui"
        elif dtype.is_float:
            name = "sitofp" if signed else "uitofp"
        else:
            name = "trunc" if not grows else "sext" if signed else "zext"
        return self.builder.value(dtype, f"{name} {self} to {type_of(dtype)}")

    def bitcast(self, dtype: DType, type: str = "") -> Reg:
        type, before = type or type_of(dtype), self.builder.bitcast_from
        source = before.get(self.text, self)
        if type in (self.type, source.type):
            return replace(self if type == self.type else source, dtype=dtype)
        result = self.builder.value(dtype, f"bitcast {source} to {type}", type)
        before[result.text] = source
        return result

    @property
    def bits(self) -> Reg:
        """As an unsigned integer of its size in memory."""
        unsigned = UNSIGNED[self.dtype.itemsize]
        return self.to(unsigned) if self.dtype is dtypes.bool else self.bitcast(unsigned)


@dataclass(slots=True)
class _Statement:
    name: str  # of its result, if it has one
    text: str
    loc: Location | None
    is_pure: bool = False


class Builder:
    def __init__(self, globals: dict[str, str]) -> None:
        self.globals = globals  # the module's declarations and helper functions, by name
        self.loc: Location | None = None
        self.hint = ""  # for the names of new registers
        self.bitcast_from: dict[str, Reg] = {}
        self._element_of: dict[str, tuple[Reg, int]] = {}
        self._statements: list[_Statement] = []
        self._locals: list[Line] = []
        self._known: ChainMap[str, str] = ChainMap()  # pure instructions that dominate this point
        self._counts: Counter[str] = Counter()
        self._start(self.name("entry"))

    def name(self, hint: str) -> str:
        stem = identifier(hint) or "t"
        stem = f"t{stem}" if stem[0].isdigit() else stem
        self._counts[stem] += 1
        return f"%{stem}.{self._counts[stem] - 1}" if self._counts[stem] > 1 else f"%{stem}"

    def parameter(self, hint: str, dtype: DType, type: str = "") -> Reg:
        return Reg(self, self.name(hint), type or type_of(dtype), dtype)

    def constant(self, number: Any, dtype: DType) -> Reg:
        if dtype is dtypes.bool:
            text = "true" if number else "false"
        elif dtype.is_integer:
            half = 1 << 8 * dtype.itemsize - 1
            text = str((int(number) + half) % (2 * half) - half)
        else:
            with np.errstate(all="ignore"):
                held = np.asarray(number, np.float32 if dtype.is_narrow_float else dtype.dtype)
                held = held.astype(dtype.dtype)
            if dtype.is_narrow_float:
                text = str(held.view(SIGNED[dtype.itemsize].dtype))
            elif abs(real := float(held)) < 2**24 and (256 * real).is_integer():
                text = repr(real)
            else:  # LLVM takes a decimal only if it is exact
                text = f"0x{struct.pack('>d', real).hex().upper()}"
        return Reg(self, text, type_of(dtype), dtype)

    def value(self, dtype: DType, text: str, type: str = "", is_pure: bool = True) -> Reg:
        """An instruction with a result. A pure one is made once, and dropped if nothing uses it."""
        if not is_pure or not (name := self._known.get(text)):
            name = self.name(self.hint)
            self._statements.append(_Statement(name, text, self.loc, is_pure))
            if is_pure:
                self._known[text] = name
        return Reg(self, name, type or type_of(dtype), dtype)

    def local(self, type: str) -> Reg:
        """A pointer to memory of the thread's own. Made in the entry block, it may become registers."""
        name = self.name("local")
        self._locals.append(Line(f"  {name} = alloca {type}"))
        return Reg(self, name, "ptr", dtypes.uint64)

    def effect(self, text: str) -> None:
        self._statements.append(_Statement("", text, self.loc))

    def declare(self, function: str, returns: str, operands: Sequence[Reg]) -> str:
        """Gives the text of a call."""
        types = ", ".join(each.type for each in operands)
        self.globals.setdefault(function, f"declare {returns} @{function}({types})")
        return f"call {returns} @{function}({', '.join(map(str, operands))})"

    def call(self, function: str, dtype: DType, *operands: Reg, type: str = "", is_pure: bool = True) -> Reg:
        return self.value(dtype, self.declare(function, type or type_of(dtype), operands), type, is_pure)

    def intrinsic(self, name: str, *operands: Reg | float) -> Reg:
        """One whose operands and result all have one type, such as fma."""
        like = next(each for each in operands if isinstance(each, Reg))
        given = (each if isinstance(each, Reg) else like.like(each) for each in operands)
        return self.call(f"llvm.{name}.{like.suffix}", like.dtype, *given)

    def select(self, condition: Reg, yes: Reg | float, no: Reg | float) -> Reg:
        like = yes if isinstance(yes, Reg) else no
        assert isinstance(like, Reg)
        yes, no = (each if isinstance(each, Reg) else like.like(each) for each in (yes, no))
        return self.value(like.dtype, f"select {condition}, {yes}, {no}", like.type)

    def vector(self, elements: Sequence[Reg]) -> Reg:
        first, type = elements[0], f"<{len(elements)} x {elements[0].type}>"
        places = [self._element_of.get(each.text) for each in elements]
        whole = places[0] and places[0][0]
        if whole and whole.type == type and places == [(whole, k) for k in range(len(places))]:
            return replace(whole, dtype=first.dtype)
        whole = Reg(self, "poison", type, first.dtype)
        for k, each in enumerate(elements):
            whole = self.value(first.dtype, f"insertelement {whole}, {each}, i32 {k}", type)
        return whole

    def elements(self, vector: Reg) -> list[Reg]:
        count, type = vector.type.strip("<>").split(" x ")
        found = [
            self.value(vector.dtype, f"extractelement {vector}, i32 {k}", type) for k in range(int(count))
        ]
        self._element_of.update({each.text: (vector, k) for k, each in enumerate(found)})
        return found

    def pack(self, elements: Sequence[Reg]) -> Reg:
        """Up to 4 bytes as one integer, the first element lowest."""
        if len(elements) == 1:
            return elements[0].bits
        size = len(elements) * elements[0].dtype.itemsize
        return self.vector([each.bits for each in elements]).bitcast(UNSIGNED[size])

    def unpack(self, word: Reg, dtype: DType) -> list[Reg]:
        unsigned, count = UNSIGNED[dtype.itemsize], word.dtype.itemsize // dtype.itemsize
        parts = [word]
        if count > 1:
            parts = self.elements(word.bitcast(unsigned, f"<{count} x {type_of(unsigned)}>"))
        return [part.to(dtype) if dtype is dtypes.bool else part.bitcast(dtype) for part in parts]

    def words(self, elements: Sequence[Reg]) -> list[Reg]:
        """The 32-bit registers that hold them."""
        if (size := elements[0].dtype.itemsize) == 8:
            return [word for each in elements for word in self.unpack(each.bits, dtypes.uint32)]
        return [self.pack(run) for run in runs(elements, 4 // size)]

    def from_words(self, words: Sequence[Reg], dtype: DType) -> list[Reg]:
        if dtype.itemsize == 8:
            return [self.vector(pair).bitcast(dtype) for pair in runs(words, 2)]
        return [each for word in words for each in self.unpack(word, dtype)]

    def _start(self, label: str) -> None:
        self._statements.append(_Statement("", f"{label[1:]}:", None))
        self._block = label

    def _arm(self, label: str, make: Callable[[], Sequence[Reg] | None]) -> Sequence[Reg]:
        self._start(label)
        self._known = self._known.new_child()
        found = make() or ()
        self._known = self._known.parents
        return found

    def _phi(self, like: Reg, sources: str) -> Reg:
        name = self.name(self.hint)
        self._statements.append(_Statement(name, f"phi {like.type} {sources}", self.loc, True))
        return replace(like, text=name)

    def branch(
        self,
        condition: Reg,
        then: Callable[[], Sequence[Reg] | None],
        otherwise: Callable[[], Sequence[Reg] | None] | Sequence[Reg] = (),
    ) -> list[Reg]:
        """Gives the values of the side that ran. `otherwise` may be just its values."""
        if condition.text == "true":
            return list(then() or ())
        yes, after, hint = self.name("then"), self.name("endif"), self.hint
        no = self.name("else") if callable(otherwise) else after
        self.effect(f"br {condition}, label {yes}, label {no}")
        arms = []
        for label, side, origin in ((yes, then, ""), (no, otherwise, self._block)):
            if callable(side):
                arms.append((self._arm(label, side), self._block))
                self.effect(f"br label {after}")
            else:
                arms.append((side, origin))
        self._start(after)
        self.hint = hint
        (first, one), (second, other) = arms
        pairs = zip(first, second, strict=True)
        return [self._phi(a, f"[{a.text}, {one}], [{b.text}, {other}]") for a, b in pairs]

    def loop(
        self,
        initial: Sequence[Reg],
        test: Callable[..., Reg],
        body: Callable[..., Sequence[Reg]],
        hints: Sequence[str] = (),
    ) -> list[Reg]:
        """`while test(*carried): carried = body(*carried)`"""
        head, inside, after = map(self.name, ("loop", "body", "endloop"))
        self.effect(f"br label {head}")
        before, carried = self._block, []
        self._start(head)
        first = len(self._statements)
        for k, each in enumerate(initial):
            self.hint = hints[k] if hints else self.hint
            carried.append(self._phi(each, f"[{each.text}, {before}]"))
        self.effect(f"br {test(*carried)}, label {inside}, label {after}")
        following = self._arm(inside, lambda: body(*carried))
        for phi, each in zip(self._statements[first : first + len(initial)], following, strict=True):
            phi.text += f", [{each.text}, {self._block}]"
        self.effect(f"br label {head}, !llvm.loop !0")
        self._start(after)
        return carried

    def lines(self) -> Iterator[Line]:
        """The body, without the instructions that nothing uses."""
        unused = {each.name: each for each in self._statements if each.is_pure}
        pending = [each for each in self._statements if not each.is_pure]
        while pending:
            pending += [unused.pop(name) for name in _NAME.findall(pending.pop().text) if name in unused]
        for each in self._statements:
            if each.text.endswith(":"):
                yield from [Line(each.text), *(self._locals if each is self._statements[0] else ())]
            elif each.name not in unused:
                yield Line(f"  {each.name} = {each.text}" if each.name else f"  {each.text}", each.loc)


def runs(items: Sequence[Reg], length: int) -> list[Sequence[Reg]]:
    return [items[start : start + length] for start in range(0, len(items), length)]
