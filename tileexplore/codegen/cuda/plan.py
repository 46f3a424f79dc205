"""Decides, before anything is printed, which values get a variable and when a variable is free again.

A value with no variable is *inlined*: it is spelt out wherever it is used, so the variables that it reads
stay live until then. A variable is overwritten only once its value is dead, so inlining is always safe.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tileexplore import dtypes
from tileexplore.codegen.cuda.source import same_line
from tileexplore.ir.core import Constant, Op, Region, Value, walk
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops import OPS

MAX_INLINED_OPS = 7  # in one expression, to keep it to about a line
_REARRANGING = ("thread.iota", "thread.splat", "thread.view")
_RING = ("arith.add", "arith.sub", "arith.mul")
_ADDRESS_OPERANDS = {"ld": 1, "st": 1, "red": 1, "ldmatrix": 1, "stmatrix": 1, "mbarrier": 1, "cp": 1}


class _Place(NamedTuple):
    loops: int  # how many surround it
    stretch: object  # shared by a run of ops with no control flow or synchronisation among them


def rounds_in_pairs(op: Op) -> bool:
    """Whether this cast can use the instruction that rounds two floats at once."""
    return (
        op.name == "arith.cast"
        and op.operand("a").dtype is dtypes.float32
        and op.result.dtype in (dtypes.float16, dtypes.bfloat16)
        and op.result.length % 2 == 0
    )


class Plan:
    def __init__(self, function: Op) -> None:
        self.inlined: dict[Value, Op] = {}
        self.dying: dict[Op, set[Value]] = {}  # values that nothing reads once this op has
        self.addresses: set[Value] = set()  # used only to address memory, so overflow cannot matter
        self.wgmma_runs: dict[Op, list[Op]] = {}  # by their first: adjacent steps on the same registers
        self.wide_products = _wide_products(function)
        self._uses: dict[Value, list[tuple[Op, _Place]]] = {}
        self._definitions: list[tuple[Op, _Place]] = []
        self._indices: set[Value] = set()  # arrays made from scalars and constants alone
        self._free: set[Value] = set()  # inlined values that cost no instruction
        self._sizes: dict[Value, int] = {}
        self._survey(function.region, 0)
        for op, place in self._definitions:
            self._decide(op, place)
        for op, _ in reversed(self._definitions):
            if all(self._is_address(op.result, user) for user, _ in self._uses.get(op.result, ())):
                self.addresses.add(op.result)
        self._live_before(function.region, set())
        for region in (region for op in function.walk() for region in op.regions):
            self._find_wgmma_runs(region)

    def reads(self, values: Sequence[Value]) -> list[Value]:
        """The values with variables that spelling these out reads, once for each time."""
        found: list[Value] = []
        for value in values:
            if value in self.inlined:
                found += self.reads(self.inlined[value].args)
            elif not isinstance(value, Constant):
                found.append(value)
        return found

    def rearranged(self, values: Sequence[Value]) -> list[Value]:
        """Those of the reads that go through a view, and so may be of another register than is written."""
        found: list[Value] = []
        for op in (self.inlined[value] for value in values if value in self.inlined):
            found += self.reads(op.args) if op.name == "thread.view" else self.rearranged(op.args)
        return found

    def is_accumulator(self, value: Value) -> bool:
        return any(user.name.startswith(("mma.", "wgmma.")) for user, _ in self._uses.get(value, ()))

    def needs_pin(self, initial: Value, result: Value) -> bool:
        """Whether a loop ends with a wgmma in flight on an accumulator that may have begun as loaded words.

        NVVM would carry it as integers, and ptxas runs wgmma one at a time if a conversion precedes the wait.
        """
        is_in_flight = any(user.name == "wgmma.wait" for user, _ in self._uses.get(result, ()))
        return is_in_flight and not any(
            op.result is initial and op.name == "thread.splat" for op, _ in self._definitions
        )

    def _survey(self, region: Region, loops: int) -> None:
        place = _Place(loops, object())
        for op in region.ops:
            for arg in op.args:
                self._uses.setdefault(arg, []).append((op, place))
            if op.name in ELEMENTWISE or op.name in _REARRANGING:
                self._definitions.append((op, place))
            for inner in op.regions:
                self._survey(inner, loops + (op.name != "scf.if"))
            if op.regions or (OPS[op.name].ordered and op.name != "wgmma.mma"):
                place = _Place(loops, object())

    def _decide(self, op: Op, place: _Place) -> None:
        result, uses = op.result, self._uses.get(op.result, [])
        arrays = [arg for arg in op.args if not arg.is_scalar]
        is_index = not result.is_scalar and not result.dtype.is_float and self._indices.issuperset(arrays)
        if is_index:
            self._indices.add(result)
        size = 1 + sum(self._sizes.get(arg, 0) for arg in op.args)
        costs_nothing = all(arg in self._free or arg not in self.inlined for arg in op.args)
        if op.name in _REARRANGING and costs_nothing and size <= MAX_INLINED_OPS:
            self._free.add(result)
        elif result.name or size > MAX_INLINED_OPS or rounds_in_pairs(op):
            return
        elif op.name == "arith.div" and not result.is_scalar:
            return  # under a select it would become a branch, and repeat the work on a shared divisor
        elif is_index:
            if any(used.loops > place.loops for _, used in uses) and not self._is_offset(op):
                return
        elif len(uses) != 1 or uses[0][1] != place or not _can_absorb(uses[0][0], op):
            return
        self.inlined[result], self._sizes[result] = op, size

    def _find_wgmma_runs(self, region: Region) -> None:
        run: list[Op] = []
        for op in region.ops:
            if op.name == "wgmma.mma":
                if not (run and _continues(run[-1], op) and len(self._uses[run[-1].result]) == 1):
                    run = self.wgmma_runs[op] = []
                run.append(op)
            elif not (op.results and op.results[0] in self.inlined):
                run = []

    def _is_offset(self, op: Op) -> bool:
        """Whether it adds constants to a scalar, which a memory instruction does for nothing."""
        sources = [self.inlined[arg].name for arg in op.args if arg in self.inlined]
        return op.name == "arith.add" and sources == ["thread.iota"] and any(a.is_scalar for a in op.args)

    def _is_address(self, value: Value, user: Op) -> bool:
        if user.name in _RING or user.name in _REARRANGING:
            return user.result in self.addresses
        leading = 2 if user.name == "cp.async" else _ADDRESS_OPERANDS.get(user.name.partition(".")[0], 0)
        return value not in user.args[leading:]

    def _live_before(self, region: Region, live_after: set[Value]) -> set[Value]:
        live = set(live_after)
        for op in reversed(region.ops):
            if op.results and op.results[0] in self.inlined:
                continue
            live.difference_update(op.results)
            needed = set(self.reads(op.args))
            if op.name == "scf.if":
                needed.update(*(self._live_before(branch, live) for branch in op.regions))
            elif op.regions:
                live |= self._read_by_every_iteration(op)
                for inner in op.regions:
                    is_test = op.name == "scf.while" and inner is op.regions[0]
                    self._live_before(inner, live | set(inner.params) if is_test else live)
            self.dying[op] = needed - live
            live |= needed
        return live

    def _read_by_every_iteration(self, loop: Op) -> set[Value]:
        read = set(self.reads(loop.operands("stop", "step") if loop.name == "scf.for" else ()))
        defined: set[Value] = set()
        for region in loop.regions:
            defined.update(region.params)
            for op in walk(region.ops):
                read.update(self.reads(op.args))
                defined.update(op.results, *(inner.params for inner in op.regions))
        return read - defined


def _wide_products(function: Op) -> set[Op]:
    """The uint64 products of a uint32 and a 32-bit constant, as in hashes and random numbers."""
    ops = [op for op in function.walk() if op.name in ("arith.cast", "arith.mul")]
    ops = [op for op in ops if op.result.dtype is dtypes.uint64]
    words = {op.result for op in ops if op.operand("a").dtype is dtypes.uint32}
    by_constant = (op for op in ops if op.name == "arith.mul" and op.operand("a") in words)
    return {op for op in by_constant if isinstance(b := op.operand("b"), Constant) and b.value < 2**32}


def _continues(last: Op, step: Op) -> bool:
    is_alike = {**last.attrs, "overwrite": False} == {"overwrite": False, **step.attrs}
    return (
        is_alike and step.operand("acc") is last.result and step.operand("a").type == last.operand("a").type
    )


def _can_absorb(user: Op, op: Op) -> bool:
    """Whether `op` can be spelt out inside its one user, and still run once and keep its Python line."""
    if user.name == "scf.for" and op.result in user.operands("stop", "step"):
        return False
    if op.result.dtype.is_float and user.name != "scf.yield" and not same_line(op.loc, user.loc):
        return False
    if op.result.is_scalar:
        is_one_statement = user.name.startswith(("scf.", "wgmma."))
        return is_one_statement or all(value.length == 1 for value in (*user.args, *user.results))
    return user.name not in ("thread.view", "thread.reduce", "thread.scan")
