"""Values, ops and regions. Nothing here is ever changed: a pass builds new ops and keeps the old."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tileexplore.dtypes import DType
from tileexplore.errors import Location
from tileexplore.ir.types import ArrayType, HandleType, ScalarType, TensorType, Type
from tileexplore.linear.digits import Layout

Number = bool | int | float
# For each op, where each of its operands is. The op table fills it in.
OPERAND_PLACES: dict[str, dict[str, int | slice]] = {}


@dataclass(eq=False, slots=True)
class Value:
    """An SSA value, equal only to itself. `name` is the user's variable, where there is one."""

    type: Type
    name: str = ""

    @property
    def dtype(self) -> DType:
        assert not isinstance(self.type, HandleType)
        return self.type.dtype

    @property
    def tensor(self) -> TensorType:
        assert isinstance(self.type, TensorType), self.type
        return self.type

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape if isinstance(self.type, TensorType) else ()

    @property
    def layout(self) -> Layout:
        assert self.tensor.layout is not None
        return self.tensor.layout

    @property
    def length(self) -> int:
        """Registers in an array; 1 for a scalar."""
        return self.type.length if isinstance(self.type, ArrayType) else 1

    @property
    def space(self) -> str | None:
        return self.type.space if isinstance(self.type, TensorType) else None

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.type, ScalarType)

    @property
    def is_tile(self) -> bool:
        return self.space == "reg"

    @property
    def is_global(self) -> bool:
        """A tensor in global memory. One in the mesh space has a copy there on every rank."""
        return self.space in ("global", "mesh")


class Constant(Value):
    """A scalar literal. It is written where it is used, and no op defines it."""

    __slots__ = ("value",)

    def __init__(self, value: Number, dtype: DType) -> None:
        super().__init__(ScalarType(dtype))
        self.value: Any = float(value) if dtype.is_float else int(value) if dtype.is_integer else bool(value)

    def __eq__(self, other: object) -> bool:
        # By repr, so that NaN equals NaN and 0.0 differs from -0.0.
        return isinstance(other, Constant) and (self.type, repr(self.value)) == (
            other.type,
            repr(other.value),
        )

    def __hash__(self) -> int:
        return hash(repr(self.value))

    def __repr__(self) -> str:
        return f"Constant({self.value!r}, {self.dtype})"


@dataclass(frozen=True, eq=False, slots=True)
class Region:
    """A block of ops. If it hands values back, its last op is an `scf.yield`."""

    params: tuple[Value, ...]
    ops: tuple[Op, ...]

    @property
    def yielded(self) -> tuple[Value, ...]:
        return self.ops[-1].args if self.ops and self.ops[-1].name == "scf.yield" else ()

    @property
    def body(self) -> tuple[Op, ...]:
        """The ops before the yield."""
        return self.ops[:-1] if self.ops and self.ops[-1].name == "scf.yield" else self.ops


@dataclass(frozen=True, eq=False, slots=True)
class Op:
    """Attributes are None, bools, numbers, strings, dtypes, layouts, or tuples of those."""

    name: str
    args: tuple[Value, ...] = ()
    results: tuple[Value, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)
    regions: tuple[Region, ...] = ()
    loc: Location | None = None

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def region(self) -> Region:
        (region,) = self.regions
        return region

    def operand(self, name: str) -> Value:
        """By the name that the op table gives it."""
        return self.args[OPERAND_PLACES[self.name][name]]  # type: ignore[return-value]

    def operands(self, *names: str) -> tuple[Value, ...]:
        """An operand that repeats, or several in a row."""
        places, found = OPERAND_PLACES[self.name], tuple[Value, ...]()
        for name in names:
            found += self.args[at] if isinstance(at := places[name], slice) else (self.args[at],)
        return found

    def with_operand(self, name: str, value: Value) -> Op:
        args = list(self.args)
        args[OPERAND_PLACES[self.name][name]] = value  # type: ignore[index]
        return replace(self, args=tuple(args))

    def with_attrs(self, **attrs: Any) -> Op:
        return replace(self, attrs={**self.attrs, **attrs})

    def with_body(self, ops: Iterable[Op]) -> Op:
        return replace(self, regions=(Region(self.region.params, tuple(ops)),))

    def walk(self) -> Iterator[Op]:
        """This op and all inside it, in program order."""
        yield self
        for region in self.regions:
            yield from walk(region.ops)


def walk(ops: Iterable[Op]) -> Iterator[Op]:
    for op in ops:
        yield op
        for region in op.regions:
            yield from walk(region.ops)


def definitions(ops: Iterable[Op]) -> dict[Value, Op]:
    """The op behind each result, at any depth."""
    return {result: op for op in walk(ops) for result in op.results}


def users(ops: Iterable[Op]) -> dict[Value, list[Op]]:
    """The ops that take each value, once for each time that they take it."""
    found: dict[Value, list[Op]] = {}
    for op in walk(ops):
        for arg in op.args:
            found.setdefault(arg, []).append(op)
    return found


def free_values(ops: Iterable[Op]) -> list[Value]:
    """Values that these ops use and do not define, in order of first use."""
    defined: set[Value] = set()
    free: dict[Value, None] = {}
    for op in walk(ops):
        free.update((a, None) for a in op.args if a not in defined and not isinstance(a, Constant))
        defined.update(op.results, *(region.params for region in op.regions))
    return list(free)
