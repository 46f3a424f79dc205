"""What every lowering rule works with: the thread's identity, its arguments, and the lowered values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from tileexplore import dtypes
from tileexplore.errors import CompileError
from tileexplore.hardware.target import Target
from tileexplore.ir.builder import Builder
from tileexplore.ir.core import Constant, Op, Region, Value, definitions
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.expr import Expr, unwrap
from tileexplore.ir.query.memory import facts_of
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.rewriter import Rewriter
from tileexplore.ir.types import BOOL, I32, I64, ArrayType, HandleType, Type
from tileexplore.linear.digits import LANE, REG, WARP, Axis, Layout
from tileexplore.passes.outline import is_tile_loop

TRUE = Constant(True, dtypes.bool)
Rule = Callable[["Emitter", Op], Value | None]  # gives the op's result, if it has one
RULES: dict[tuple[str, str | None], Rule] = {}


def lowers(*names: str, family: str | None = None) -> Callable[[Rule], Rule]:
    """A rule with no family serves every target whose family has none of its own."""

    def register(rule: Rule) -> Rule:
        RULES.update({(name, family): rule for name in names})
        return rule

    return register


def i32(number: int) -> Constant:
    return Constant(number, dtypes.int32)


def thread_type(value: Value) -> Type:
    return ArrayType(value.layout.size(REG), value.dtype) if value.is_tile else value.type


class Peer(NamedTuple):
    """Another rank's copy of a symmetric tensor."""

    own: Value  # this rank's
    rank: Value
    exists: Value
    address: Value


class View(NamedTuple):
    """A slice of an argument, or a choice among several, or both."""

    arguments: dict[Value, Value]  # each, with the condition under which it is the one
    exists: Value  # one of those holds
    address: Value
    sizes: tuple[Value, ...]
    strides: tuple[Value, ...]
    starts: dict[int, Value]  # of each axis that is sliced


def _idles_tensor_cores(op: Op) -> bool:
    """Whether it is a counted loop whose one dot is over before each iteration ends."""
    body = op.region.ops if op.name == "scf.for" else ()
    return [inner.attrs["pending"] for inner in body if inner.name == "tile.mma_wait"] == [0]


class Emitter(Rewriter):
    def __init__(self, function: Op, target: Target, host: Builder, passed: Sequence[Value]) -> None:
        super().__init__()
        self.function, self.loc = function, function.loc
        self.target, self.lanes = target, target.lanes
        self.warps: int = function.attrs["warps"]
        self.threads: int = function.attrs["threads"]
        self.ranges = Ranges([function])
        self.defined_by = definitions([function])
        self.state: dict[Value, Any] = {}  # what rules keep about a ring
        self.barrier_id = 0
        self.trace: Any = None  # what the rules of a traced twin keep
        self.peers: dict[Value, Peer] = {}
        self.views: dict[Value, View] = {}

        self._host = host
        self._on_host = dict(zip(function.region.params, passed, strict=True))
        self.arguments: dict[object, tuple[Value, Value]] = {}  # each parameter, and what the host passes
        for param in function.region.params:
            if param.is_scalar:
                self.arguments[param] = (param, self._on_host[param])

        self.thread = self.value("thread.id", I32, called="thread")
        self.lane = self.arith("rem", self.thread, self.lanes, called="lane")
        self.warp = self.arith("quot", self.thread, self.lanes, called="warp")
        self.uniform_warp = self.value("thread.warp_id", I32, called="uniform_warp")
        self.shared_base = self.value("thread.shared_base", I32, called="shared")
        self.elected: Value = self.arith("eq", self.lane, 0)  # true in one lane of each warp
        self.leader: Value = self.arith("eq", self.thread, 0)  # true in the one thread that issues TMA

    def elect(self) -> None:
        """Chooses by elect.sync, so that ptxas knows that one lane issues, and uses uniform registers."""
        self.elected = self.value("thread.elect", BOOL, called="elected")
        self.leader = self.arith("and", self.elected, self.arith("eq", self.uniform_warp, 0), called="leader")

    def _argument(self, tensor: Value, called: str, type: Type, op: str, **attrs: Any) -> Value:
        key = (tensor, op, *attrs.values())
        if key not in self.arguments:
            passed = self._host.value(op, type, self._on_host[tensor], called=called, **attrs)
            if op == "host.stride":
                passed = self._host.arith("mul", passed, tensor.dtype.itemsize)
            self.arguments[key] = (Value(type, called), passed)
        return self.arguments[key][0]

    def address_of(self, tensor: Value) -> Value:
        if other := self.peers.get(tensor) or self.views.get(tensor):
            return other.address
        return self._argument(tensor, tensor.name, I64, "host.address")

    def peer_table(self, tensor: Value) -> Value:
        return self._argument(tensor, f"{tensor.name}_peers", I64, "host.peers")

    def size_of(self, tensor: Value, axis: int) -> Value:
        if view := self.views.get(tensor):
            return view.sizes[axis]
        if peer := self.peers.get(tensor):
            return self.arith("select", peer.exists, self.size_of(peer.own, axis), 0)
        type = I64 if facts_of(tensor).huge else I32
        return self._argument(tensor, f"{tensor.name}_size{axis}", type, "tile.dim", axis=axis)

    def stride_of(self, tensor: Value, axis: int) -> Value:
        """In bytes."""
        if view := self.views.get(tensor):
            return view.strides[axis]
        if peer := self.peers.get(tensor):
            return self.stride_of(peer.own, axis)
        if axis == facts_of(tensor).contiguous:
            return Constant(tensor.dtype.itemsize, dtypes.int64)
        return self._argument(tensor, f"{tensor.name}_step{axis}", I64, "host.stride", axis=axis)

    def tensor_map(self, tensor: Value, **fields: Any) -> Value:
        return self._argument(
            tensor, f"{tensor.name}_map", HandleType("tensor_map"), "host.tensor_map", **fields
        )

    def expr(self, value: Value) -> Expr:
        return Expr(self, value, natural=True)

    def apply(self, layout: Layout, inputs: dict[Any, Value], target: Axis) -> Value:
        """A layout's output for int32 inputs that are not negative."""
        return unwrap(
            layout.apply({axis: self.expr(value) for axis, value in inputs.items()}, target), dtypes.int32
        )

    def first_element(self, layout: Layout, axis: int) -> Value:
        """Where along an axis this thread's register 0 is."""
        return self.apply(layout, {LANE: self.lane, WARP: self.warp}, axis)

    def all_of(self, conditions: Sequence[Value]) -> Value:
        result: Value = TRUE
        for condition in sorted(conditions, key=lambda condition: not condition.is_scalar):
            result = self.arith("and", result, condition)
        return result

    @contextmanager
    def only(self, condition: Value) -> Iterator[None]:
        """Like `when`, but it carries on the branch before if that has the same condition."""
        count = len(self.ops)
        with self.when(condition):
            yield
        if 0 < count < len(self.ops) and all(
            op.name == "scf.if" and op.operand("condition") is condition for op in self.ops[-2:]
        ):
            before, after = self.ops[-2:]
            joined = Region((), before.regions[0].ops + after.regions[0].ops)
            self.ops[-2:] = [replace(before, regions=(joined, before.regions[1]))]

    def settled(self, number: Value, called: str = "") -> Value:
        is_free = isinstance(number, Constant) or number.type != I32
        return number if is_free else self.value("thread.settle", I32, number, called=called)

    def fresh(self, values: Sequence[Value]) -> tuple[Value, ...]:
        self.replace(values, [Value(thread_type(value), value.name) for value in values])
        return tuple(map(self.new, values))

    def visit_region(self, region: Region) -> Region:
        self.fresh(region.params)
        return super().visit_region(region)

    def rule_for(self, op: Op) -> Rule:
        if rule := RULES.get((op.name, self.target.family)) or RULES.get((op.name, None)):
            return rule
        raise CompileError(f"{op.name} cannot be compiled for {self.target.name}", op.loc)

    def visit(self, op: Op) -> None:
        if (op.name in ELEMENTWISE and (op.name, None) not in RULES) or op.name.startswith("scf."):
            args, regions = self.args(op), tuple(map(self.visit_region, op.regions))
            if _idles_tensor_cores(op):  # its bound would be worked out again in each iteration
                args = (args[0], self.settled(args[1], "stop"), *args[2:])
            attrs = {"persistent": True} if is_tile_loop(op) else {}
            self.append(Op(op.name, args, self.fresh(op.results), attrs, regions, op.loc))
        elif (result := self.rule_for(op)(self, op)) is not None:
            if not isinstance(result, Constant):
                result.name = result.name or op.result.name
            self.replaced[op.result] = result
