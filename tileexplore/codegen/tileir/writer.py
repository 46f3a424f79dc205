"""The state in which one function is lowered, and the table of rules that do it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from tileexplore import dtypes
from tileexplore.codegen.tileir.builder import Builder, Var
from tileexplore.codegen.tileir.dialect import Tile, Token, Type
from tileexplore.dtypes import DType
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Constant, Op, Value, definitions, walk
from tileexplore.ir.ops import read_from, written_to
from tileexplore.ir.query.memory import root_buffer, storage

Rule = TypeVar("Rule", bound=Callable[..., Any])
# By our op's name. A rule takes the writer, the op and its operands, and gives its result or a list of them.
RULES: dict[str, Callable[..., Any]] = {}


def lowers(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


class Memory(NamedTuple):
    """A tensor, or a buffer of the block's own."""

    dtype: DType
    base: Var
    shape: Sequence[Var]
    strides: Sequence[Var]
    key: Hashable  # equal for those that may overlap


def stored_as(dtype: DType) -> DType:
    return dtypes.uint8 if dtype is dtypes.bool else dtype


class Writer(Builder):
    """A tile is padded to powers of two. The padding holds anything, so whatever would read it masks it."""

    def __init__(self, function: Op, target: Target) -> None:
        super().__init__()
        self.target, self.defined_by = target, definitions([function])
        self.has_dots = any(op.name == "tile.dot" for op in function.walk())
        self.values: dict[Value, Any] = {}
        self.buffers: dict[Op, Memory] = {}  # all are made at the entry, for the ops that need one
        self.tokens: dict[Hashable, Var] = {}  # of the latest access to each memory that the function writes

    def __getitem__(self, value: Value) -> Any:
        return self.constant(value.value, value.dtype) if isinstance(value, Constant) else self.values[value]

    def write(self, ops: Iterable[Op]) -> None:
        for op in ops:
            self.loc = op.loc or self.loc
            made = RULES[op.name](self, op, *(self[arg] for arg in op.args))
            if op.results:
                self.values.update(zip(op.results, made if isinstance(made, list) else [made], strict=True))

    def key(self, tensor: Value) -> Hashable:
        return storage(tensor) if tensor.is_global else self.defined_by[root_buffer(tensor, self.defined_by)]

    def ordered_in(self, op: Op) -> list[Hashable]:
        """The keys of the tokens that pass through this op."""
        ops = list(walk([op]))
        touched = {self.key(each) for op in ops for each in (read_from(op), written_to(op)) if each}
        return [key for key in self.tokens if key in touched or key in ops]

    def access(self, name: str, memory: Memory, types: Sequence[Type], *operands: Var, **fields: Any) -> Any:
        """A memory op, which follows the last on that memory if any writes it. It gives its tile, if any."""
        *tiles, token = self.emit(
            name, [*types, Token()], *operands, token=self.tokens.get(memory.key), **fields
        )
        if memory.key in self.tokens:
            self.tokens[memory.key] = token
        return tiles[0] if tiles else None

    def threading(
        self, keys: Sequence[Hashable], body: Callable[..., Sequence[Var]]
    ) -> Callable[..., list[Var]]:
        """A loop's body that also carries these tokens, after its other values."""

        def carrying(*params: Var) -> list[Var]:
            return [*body(*self.resume(keys, params)), *self.latest(keys)]

        return carrying

    def latest(self, keys: Sequence[Hashable]) -> list[Var]:
        return [self.tokens[key] for key in keys]

    def resume(self, keys: Sequence[Hashable], values: Sequence[Var]) -> list[Var]:
        """Takes these tokens off the end of the values."""
        count = len(values) - len(keys)
        self.tokens.update(zip(keys, values[count:], strict=True))
        return list(values[:count])

    def choose(
        self, condition: Var, keys: Sequence[Hashable], *arms: Callable[[], Sequence[Var]]
    ) -> list[Var]:
        """A branch whose arms access the memory of these keys."""
        before = self.latest(keys)

        def carrying(arm: Callable[[], Sequence[Var]]) -> Callable[[], Sequence[Var]]:
            return lambda: self.threading(keys, arm)(*before)

        return self.resume(keys, self.branch(condition, *map(carrying, arms)))

    def index(self, number: Var | int) -> Var:
        wide = dtypes.int64
        return self.constant(number, wide) if isinstance(number, int) else self.resized(number, wide)

    def offset(self, pointers: Var, elements: Var) -> Var:
        if elements.number == 0 and not elements.shape:
            return pointers
        pointers, elements = self.alike(pointers, elements)
        return self.value("offset", pointers.type, pointers, elements)

    def pointer_type(self, dtype: DType) -> Tile:
        return Tile(stored_as(dtype), is_pointer=True)
