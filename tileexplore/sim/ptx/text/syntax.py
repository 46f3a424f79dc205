"""A PTX module as records, with every name resolved. They say nothing of what an instruction does."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tileexplore.errors import ArgumentError, Location

# The bytes of each type that a register or variable can be declared with.
SIZES = {f"{kind}{bits}": bits // 8 for kind in "bus" for bits in (8, 16, 32, 64)}
SIZES |= {"b128": 16, "f16": 2, "bf16": 2, "f16x2": 4, "bf16x2": 4, "f32": 4, "f64": 8, "pred": 1}


@dataclass(eq=False, slots=True)
class Register:
    name: str
    type: str


@dataclass(eq=False)
class Variable:
    name: str
    space: str  # "global", "const", "shared", "local" or "param"
    type: str
    size: int  # in bytes; 0 for an array of unstated length
    align: int
    is_extern: bool = False
    initial: list[Any] = field(default_factory=list)  # a Number or Symbol for each element


@dataclass(eq=False)
class Label:
    name: str
    position: int = 0  # in its function's body
    targets: tuple[Label, ...] = ()  # if it names a list of .branchtargets


@dataclass(eq=False)
class Function:
    name: str
    is_kernel: bool = False
    params: list[Variable] = field(default_factory=list)
    results: list[Variable] = field(default_factory=list)
    directives: dict[str, tuple[int, ...]] = field(default_factory=dict)
    body: list[Instruction] | None = field(default=None, repr=False)  # None if it is only declared
    variables: list[Variable] = field(default_factory=list, repr=False)


class Number(NamedTuple):
    value: int | float
    bits: int | None = None  # of a float written in hexadecimal
    size: int = 0  # of those bits, in bytes


class Special(NamedTuple):
    """A name such as %tid.x that nothing declares."""

    name: str


class Symbol(NamedTuple):
    """The address of a variable or function."""

    target: Variable | Function
    offset: int = 0
    is_generic: bool = False
    byte: int | None = None  # in an initializer, the one byte of the address that is wanted


class Address(NamedTuple):
    base: Register | Variable | None
    offset: int = 0
    coordinates: tuple[Any, ...] = ()  # of a TMA box


class Vector(NamedTuple):
    """Operands in braces, or a call's in parentheses. None stands for the sink `_`."""

    items: tuple[Any, ...]


class Negated(NamedTuple):
    predicate: Register


class Pair(NamedTuple):
    """Two results, written `a|b`."""

    first: Any
    second: Any


@dataclass(eq=False, slots=True)
class Instruction:
    id: int  # its place in `Module.instructions`
    name: str  # the opcode and its modifiers
    operands: tuple[Any, ...]
    guard: Register | Negated | None
    line: int  # of the PTX
    loc: Location
    function: str

    @property
    def opcode(self) -> str:
        return self.name.partition(".")[0]

    @property
    def modifiers(self) -> list[str]:
        return self.name.split(".")[1:]


@dataclass(eq=False)
class Module:
    target: str = ""
    functions: dict[str, Function] = field(default_factory=dict)
    variables: list[Variable] = field(default_factory=list, repr=False)
    instructions: list[Instruction] = field(default_factory=list, repr=False)
    programs: dict[str, Any] = field(default_factory=dict, repr=False)  # decoded kernels, kept for reuse

    @property
    def kernels(self) -> dict[str, Function]:
        return {name: f for name, f in self.functions.items() if f.is_kernel and f.body is not None}

    def kernel(self, name: str | None = None) -> Function:
        kernels = self.kernels
        if name is None and len(kernels) == 1:
            (name,) = kernels
        if name not in kernels:
            problem = "name the kernel to run" if name is None else f"there is no kernel `{name}`"
            raise ArgumentError(f"{problem}: the PTX has {', '.join(kernels) or 'none'}")
        return kernels[name]


def leaves(operand: Any) -> list[Any]:
    """The registers, variables and other simple operands within one."""
    kind = type(operand)
    if kind is Address:
        operand = operand.base, *operand.coordinates
    elif kind is Vector:
        operand = operand.items
    elif kind is not Pair and kind is not Negated:
        return [operand.target if kind is Symbol else operand]
    return [leaf for item in operand for leaf in ((item,) if type(item) is Register else leaves(item))]
