"""What each op's printer works with, and what a family of chip must add to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar

from tileexplore import dtypes
from tileexplore.codegen.cuda.source import MAX_THREAD_CELLS, too_many_elements
from tileexplore.codegen.llvm import narrow_floats
from tileexplore.codegen.llvm.builder import Builder, Reg
from tileexplore.dtypes import DType
from tileexplore.errors import CompileError
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Constant, Op, Region, Value, definitions

Printer = Callable[["Writer", Op], Sequence[Reg] | None]  # gives the op's result, if it has one
_PRINTERS: dict[tuple[str, str | None], Printer] = {}
SPACES = {"global": 1, "shared": 3}  # NVPTX, AMDGPU and SPIR-V agree on these


def prints(*names: str, family: str | None = None) -> Callable[[Printer], Printer]:
    """A printer with no family serves every target whose family has none of its own."""

    def register(printer: Printer) -> Printer:
        _PRINTERS.update({(name, family): printer for name in names})
        return printer

    return register


class Family:
    """What LLVM spells in another way for each family. Thread IR's own intrinsics go by `prints`."""

    triple: ClassVar[str]
    convention: ClassVar[str]  # that makes a function a kernel
    scopes: ClassVar[dict[str, str]]  # the syncscope of block, gpu and system; "" is LLVM's widest
    takes_pointers: ClassVar[bool] = False  # its runtime must be told which arguments are addresses
    least_swap_bytes: ClassVar[int] = 1  # that a cmpxchg may have

    def attributes(self, function: Op, target: Target) -> str:
        """Of a kernel."""
        raise NotImplementedError

    def identity(self, w: Writer, name: str) -> Reg:
        """The int32 of one of `IDENTITIES` in `registers.py`, such as thread.id."""
        raise NotImplementedError

    def shuffle(self, w: Writer, word: Reg, lane: Reg, mode: str) -> Reg:
        """A shfl.sync of one uint32."""
        raise NotImplementedError

    def pointer(self, w: Writer, space: str, address: Reg) -> Reg:
        type = f"ptr addrspace({SPACES[space]})"
        return w.value(address.dtype, f"inttoptr {address} to {type}", type)

    def carried_together(self, source: Op) -> int:
        """How many words of an op's result should go round a loop as one vector."""
        return 1

    def quick(self, b: Builder, name: str, *operands: Reg) -> Reg | None:
        """The chip's own float32 div, exp2 or rsqrt, within 2 ulp. Its exp2 gives 0 for a subnormal."""
        return None

    def elementwise(self, b: Builder, name: str, *operands: Reg) -> Reg | None:
        """An op whose usual spelling its back end gets wrong, or does not take."""
        return None

    def rounded(self, b: Builder, values: Sequence[Reg], dtype: DType) -> list[Reg]:
        """From float32 to a narrower float."""
        return narrow_floats.rounded(b, values, dtype)

    def atomic(self, w: Writer, how: str, pointer: Reg, value: Reg, order: str, scope: str) -> Reg | None:
        """What the element held, where LLVM's atomicrmw does not serve."""
        return None


class Writer(Builder):
    """A value of Thread IR is a list of registers here, so each op's loop over them is unrolled."""

    def __init__(
        self, function: Op, target: Target, family: Family, symbol: str, globals: dict[str, str]
    ) -> None:
        super().__init__(globals)
        self.function, self.target, self.family, self.symbol = function, target, family, symbol
        self.loc, self.defined_by = function.loc, definitions([function])
        self.values: dict[Value, Sequence[Reg]] = {}
        self.identities: dict[str, Reg] = {}

    def __getitem__(self, value: Value) -> Sequence[Reg]:
        return (
            [self.constant(value.value, value.dtype)] if isinstance(value, Constant) else self.values[value]
        )

    def scalar(self, value: Value) -> Reg:
        (only,) = self[value]
        return only

    def spread(self, value: Value, count: int) -> Sequence[Reg]:
        """A scalar stands for an array that is full of it."""
        return [*self[value]] * count if value.is_scalar else self[value]

    def i32(self, number: int) -> Reg:
        return self.constant(number, dtypes.int32)

    def in_shared_array(self, stem: str, offset: Reg) -> Reg:
        """For a family whose kernels declare their shared memory."""
        name, size = f"{stem}.{self.symbol}", self.function.attrs["shared_bytes"]
        self.globals[name] = f"@{name} = internal addrspace(3) global [{size} x i8] poison, align 1024"
        text = f"getelementptr inbounds i8, ptr addrspace(3) @{name}, {offset}"
        return self.value(offset.dtype, text, "ptr addrspace(3)")

    def ops(self, region: Region) -> None:
        outer = self.loc
        for op in region.body:
            self.loc, self.hint = op.loc or outer, op.results[0].name if op.results else ""
            if (most := max((each.length for each in op.results), default=0)) > MAX_THREAD_CELLS:
                raise too_many_elements(most, op.loc)
            printer = _PRINTERS.get((op.name, self.target.family)) or _PRINTERS.get((op.name, None))
            if printer is None:
                raise self.refusal(op)
            if (result := printer(self, op)) is not None:
                self.values[op.result] = result
        self.loc = outer

    def refusal(self, op: Op) -> CompileError:
        message = f"{op.name} has no machine code on {self.target.name}, though the simulator runs it"
        return CompileError(message, op.loc)


def general_printer(name: str) -> Printer:
    """For a family's printer that takes only some forms of an op."""
    return _PRINTERS[name, None]
