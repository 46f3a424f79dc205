"""Turns one instruction into steps. Each modifier must be claimed, so none can be ignored by accident."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from tileexplore.errors import CompileError
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.memory import UNITS
from tileexplore.sim.ptx.memory import WINDOWS
from tileexplore.sim.ptx.specials import special
from tileexplore.sim.ptx.state import Batch
from tileexplore.sim.ptx.text.syntax import (
    Address,
    Function,
    Instruction,
    Negated,
    Number,
    Register,
    Special,
    Symbol,
    Variable,
    Vector,
)

Step = Callable[[Batch], None]
Reader = Callable[[Batch], Array]
Writer = Callable[[Batch, Array], None]

INTEGERS = tuple(f"{kind}{bits}" for kind in "us" for bits in (8, 16, 32, 64))
BITS = ("b8", "b16", "b32", "b64")
# Narrow and packed floats are read as their bits.
DTYPES: dict[str, np.dtype[Any]] = {
    **{name: np.dtype(f"{'i' if name[0] == 's' else 'u'}{int(name[1:]) // 8}") for name in INTEGERS + BITS},
    **dict.fromkeys(("f16", "bf16", "e4m3x2", "e5m2x2"), np.dtype(np.uint16)),
    **dict.fromkeys(("f16x2", "bf16x2", "tf32", "u16x2", "s16x2"), np.dtype(np.uint32)),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "b128": np.dtype(UNITS[16]),
    "pred": np.dtype(bool),
}
SPACES = {name: name.partition("::")[0] for name in ("global", "local", "const", "param", "shared")}
SPACES |= {
    "shared::cta": "shared",
    "shared::cluster": "shared",
    "param::entry": "param",
    "param::func": "param",
}
SCOPES = ("cta", "cluster", "gpu", "sys")
_CACHE_HINTS = {
    *(f"L{n}::evict_{how}" for n in (1, 2) for how in ("normal", "unchanged", "first", "last")),
    *("L1::no_allocate", "L2::64B", "L2::128B", "L2::256B", "ca", "cg", "cs", "lu", "wb", "wt"),
}


class Unsupported(CompileError):
    """The simulator does not know an instruction, or this form of it."""

    instruction: str = ""


class Names(Protocol):
    """Where a function's registers and variables are."""

    bound: dict[Any, Reader]  # the readers made so far

    def slot(self, register: Register) -> int: ...

    def is_temporary(self, register: Register) -> bool: ...

    def is_used(self, register: Register) -> bool: ...

    def place(self, target: Variable | Function) -> tuple[str, Reader]:
        """Its space, and its address in that."""


class InFlight:
    """A register that a wgmma is writing. To view it is to use it, which `check` may forbid."""

    dtype = None

    def __init__(self, value: Array, check: Callable[[], None]) -> None:
        self.value = value
        self.check = check

    def view(self, dtype: Any) -> Array:
        self.check()
        return self.value.view(dtype)


def landed(value: Any) -> Array:
    return value.value if type(value) is InFlight else value


def merged(mask: Array, new: Any, old: Any) -> Any:
    if type(new) is InFlight:
        return InFlight(merged(mask, new.value, old), new.check)
    return np.where(mask, new, landed(old).view(new.dtype))


def constant(value: Array) -> Reader:
    return lambda batch: value


def number_as(number: Number, dtype: np.dtype[Any]) -> Array | None:
    """A whole number gives its low bits, whatever the type."""
    size = dtype.itemsize
    if isinstance(number.value, int):
        if dtype.kind == "b":
            return np.array([number.value != 0])
        return np.frombuffer((number.value % 2 ** (8 * size)).to_bytes(size, "little"), dtype)
    if number.bits is not None and number.size == size:
        return np.frombuffer(number.bits.to_bytes(size, "little"), dtype)
    with np.errstate(over="ignore"):
        return np.array([number.value], f"f{size}").view(dtype) if size in (4, 8) else None


class Decoding:
    def __init__(self, site: Instruction, names: Names) -> None:
        self.site = site
        self.names = names
        self.opcode, *self.modifiers = site.name.split(".")
        self.given = site.operands
        self.note_access: Step | None = None  # of a load: it only adds to the trace

    def unsupported(self, why: str = "") -> Unsupported:
        site = self.site
        message = f"the simulator cannot run `{site.name[:200]}` (line {site.line} of the PTX)"
        error = Unsupported(f"{message}: {why}" if why else message, site.loc)
        error.instruction = site.name
        return error

    def malformed(self, problem: str) -> CompileError:
        site = self.site
        return CompileError(f"malformed PTX: `{site.name[:200]}` {problem} (line {site.line})", site.loc)

    def flag(self, *names: str) -> bool:
        return bool(self.option(names))

    def option(self, names: Collection[str], default: str = "") -> str:
        """Claims the first modifier that is one of these."""
        for index, modifier in enumerate(self.modifiers):
            if modifier in names:
                return self.modifiers.pop(index)
        return default

    def choice(self, names: Collection[str]) -> str:
        if not (found := self.option(names)):
            raise self.unsupported(f"it knows this instruction only with one of .{' .'.join(names)}")
        return found

    def space(self) -> str | None:
        return SPACES.get(self.option(SPACES))

    def cache_hints(self) -> None:
        """Caches are not modelled. A cache policy is the last operand."""
        while self.option(_CACHE_HINTS):
            pass
        if self.flag("L2::cache_hint"):
            self.given = self.given[:-1]

    def operands(self, least: int, most: int = 0) -> Sequence[Any]:
        """Padded with None up to `most`."""
        if not least <= len(self.given) <= max(least, most):
            raise self.malformed(
                f"needs {least}{f' to {most}' if most else ''} operands, got {len(self.given)}"
            )
        return (*self.given, *[None] * (most - len(self.given)))

    def items(self, operand: Any, count: int) -> Sequence[Any]:
        items = operand.items if type(operand) is Vector else (operand,)
        if len(items) != count:
            raise self.malformed(f"needs a vector of {count}, got {len(items)}")
        return items

    def immediate(self, operand: Any) -> int:
        if type(operand) is not Number or not isinstance(operand.value, int):
            raise self.malformed("needs a whole number as a constant")
        return operand.value

    def register(self, operand: Any, kind: str, may_be_wider: bool = False) -> tuple[Register, int]:
        """A register that can hold a type, and its size."""
        if type(operand) is Vector and len(operand.items) == 1:
            (operand,) = operand.items
        if type(operand) is not Register:
            raise self.malformed(f"needs a .{kind} register")
        size, wanted = DTYPES[operand.type].itemsize, DTYPES[kind].itemsize
        fits = size == wanted or (may_be_wider and wanted < size <= 8)
        if not fits or (operand.type == "pred") != (kind == "pred"):
            raise self.malformed(f"needs a .{kind} register, but {operand.name[:60]} is .{operand.type}")
        return operand, size

    def reader(self, operand: Any, kind: str, may_be_wider: bool = False) -> Reader:
        if type(operand) is not Register:
            return self._reader(operand, kind, may_be_wider)
        if (key := (operand, kind, may_be_wider)) not in self.names.bound:
            self.names.bound[key] = self._reader(operand, kind, may_be_wider)
        return self.names.bound[key]

    def _reader(self, operand: Any, kind: str, may_be_wider: bool) -> Reader:
        dtype = DTYPES[kind]
        if type(operand) is Vector and len(operand.items) == 1:
            (operand,) = operand.items
        if type(operand) is Number and (value := number_as(operand, dtype)) is not None:
            return constant(value)
        if type(operand) is Negated and kind == "pred":
            inner = self.reader(operand.predicate, kind)
            return lambda batch: ~inner(batch)
        if type(operand) in (Special, Symbol) and dtype.kind in "iub":
            number = self.symbol(operand) if type(operand) is Symbol else special(operand.name)
            if number is None:
                raise self.unsupported(f"it does not know the register {operand.name}")
            return lambda batch: number(batch).astype(dtype)
        register, size = self.register(operand, kind, may_be_wider)
        slot, whole, low = self.names.slot(register), UNITS[size], UNITS[dtype.itemsize]
        if size != dtype.itemsize:
            return lambda batch: batch.registers[slot].view(whole).astype(low).view(dtype)

        def read(batch: Batch) -> Array:
            value = batch.registers[slot]
            return value if value.dtype is dtype else value.view(dtype)

        return read

    def symbol(self, symbol: Symbol) -> Reader:
        space, address = self.names.place(symbol.target)
        offset = np.int64(_wrapped(symbol.offset + symbol.is_generic * WINDOWS.get(space, 0)))
        return lambda batch: address(batch) + offset

    def writer(self, operand: Any, kind: str, may_be_wider: bool = False) -> Writer:
        """It takes any dtype of the type's size. A wider register gets a signed type's sign."""
        if operand is None:
            return lambda batch, value: None
        register, size = self.register(operand, kind, may_be_wider)
        slot, dtype = self.names.slot(register), DTYPES[kind]

        def write(batch: Batch, value: Array) -> None:
            registers = batch.registers
            registers[slot] = merged(batch.mask, value, registers[slot]) if batch.keeps else value

        def write_temporary(batch: Batch, value: Array) -> None:
            registers = batch.registers
            registers[slot] = merged(batch.mask, value, registers[slot]) if batch.keeps_temporaries else value

        put = write_temporary if self.names.is_temporary(register) else write
        if size == dtype.itemsize:
            return put
        narrow = dtype if dtype.kind == "i" else UNITS[dtype.itemsize]
        return lambda batch, value: put(batch, value.view(narrow).astype(UNITS[size]))

    def address(self, operand: Any, space: str | None) -> tuple[str | None, Reader]:
        """The space, which a variable may settle, and each lane's address in it as int64."""
        if type(operand) is not Address:
            raise self.malformed("needs an address in brackets")
        base, offset = operand.base, _wrapped(operand.offset)
        if type(base) is Variable:
            if space not in (None, base.space):
                raise self.malformed(f"cannot address the .{base.space} variable {base.name[:60]}")
            return self.names.place(base)[0], self.symbol(Symbol(base, offset))
        space = "const" if space == "param" else space
        if base is None:
            return space, constant(np.array([offset]))
        if space in (None, "global"):
            wide, step = self.reader(base, "s64"), np.array([offset])
            return space, (lambda batch: wide(batch) + step) if offset else wide
        narrow, small = self.reader(base, "u32", may_be_wider=True), np.array([offset % 2**32], np.uint32)
        return space, lambda batch: (narrow(batch) + small if offset else narrow(batch)).astype(np.int64)

    def pure(self, function: Callable[..., Array], result: str, *kinds: str, wide: bool = False) -> Step:
        """The first operand becomes a function of the others."""
        target, *sources = self.operands(1 + len(kinds))
        write = self.writer(target, result, wide)
        readers = [self.reader(source, kind, wide) for source, kind in zip(sources, kinds, strict=True)]
        if len(readers) == 1:
            (a,) = readers
            return lambda batch: write(batch, function(a(batch)))
        if len(readers) == 2:
            a, b = readers
            return lambda batch: write(batch, function(a(batch), b(batch)))
        if len(readers) == 3:
            a, b, c = readers
            return lambda batch: write(batch, function(a(batch), b(batch), c(batch)))
        return lambda batch: write(batch, function(*[read(batch) for read in readers]))


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


Decoder = Callable[[Decoding], Step | Sequence[Step]]
DECODERS: dict[str, Decoder] = {}  # by an opcode and any leading modifiers
FLOAT_DECODERS: dict[str, Decoder] = {}  # these come first, if the last modifier is a float type
_FLOATS = ("f16", "f16x2", "bf16", "bf16x2", "f32", "f64")


def decodes(*names: str, table: dict[str, Decoder] = DECODERS) -> Callable[[Decoder], Decoder]:
    def register(decoder: Decoder) -> Decoder:
        table.update(dict.fromkeys(names, decoder))
        return decoder

    return register


@lru_cache(maxsize=1024)
def _decoder(name: str) -> tuple[Any, ...] | None:
    """The decoder, its name, and the modifiers that are left."""
    words = name.split(".")
    if words[0] in FLOAT_DECODERS and any(word in _FLOATS for word in words[-2:]):
        return FLOAT_DECODERS[words[0]], *words
    for count in range(min(len(words), 5), 0, -1):
        if (opcode := ".".join(words[:count])) in DECODERS:
            return DECODERS[opcode], opcode, *words[count:]
    return None


def decode(decoding: Decoding) -> Sequence[Step]:
    """`decoding.opcode` becomes the longest name in the table that the instruction starts with."""
    if (found := _decoder(decoding.site.name)) is None:
        raise decoding.unsupported()
    decoder, decoding.opcode, *decoding.modifiers = found
    try:
        steps = decoder(decoding)
    except Unsupported:
        raise
    except CompileError:
        # A modifier that is not known may well change what the operands should be.
        if not decoding.modifiers:
            raise
    if decoding.modifiers:
        raise decoding.unsupported(f"it does not know .{decoding.modifiers[0][:60]} here")
    return [steps] if callable(steps) else steps
