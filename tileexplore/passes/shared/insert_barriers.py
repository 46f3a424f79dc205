"""Inserts the barriers, proxy fences and waits that the ops' effects call for.

    tile.store %s, ...                tile.store %s, ...
    %x = tile.load %s, ...     ->     tile.barrier {inserted=true}
                                      %x = tile.load %s, ...

It tracks what the block has touched since its last barrier. TMA rings have mbarriers of their own,
and under sync="manual" the user's buffers are the user's business.

TMA and wgmma reach memory through the asynchronous proxy, which neither a barrier nor an mbarrier orders
with a thread's own accesses. So a proxy fence follows a write that they will read, and a read that TMA
will overwrite:

    %x = tile.load %stage, ...        %x = tile.load %stage, ...
    ring.release %ring         ->     tile.proxy_fence
                                      ring.release %ring
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from tileexplore.ir.core import Constant, Op, Region, Value, definitions, users, walk
from tileexplore.ir.ops import read_from, written_to
from tileexplore.ir.query.memory import (
    WINDOW_OPS,
    accessed,
    changing_storage,
    root_buffer,
    storage,
    window_of,
    written_storage,
)
from tileexplore.passes.context import Context
from tileexplore.passes.layouts.register_layouts import is_replicated
from tileexplore.passes.outline import is_tile_loop

_ATOMICALLY = "atomically"  # owns the flags of signals and waits, which need no barrier among themselves
_COMMUTING = ("read", "add", "min", "max")  # two accesses of one such kind may come in either order
_RELEASING = ("sync.signal", "sync.atomic", "sync.fence")


class Touch(NamedTuple):
    place: Value | int  # a buffer, or the storage of an argument
    kind: str  # "read", "write", or how an atomic combines
    owners: object = None  # equal for two accesses in which each element belongs to the same one thread


class Part(NamedTuple):
    """Index (base + offset) % modulus of a buffer's first axis; or, with no offset, any of the buffer.

    With a `step`, `base` is a loop's index, and this stands for every earlier iteration.
    """

    buffer: Value
    base: Value | None = None
    offset: int | None = None
    modulus: int = 0  # 0 for none
    step: int = 0

    def may_meet(self, earlier: Part) -> bool:
        is_alike = (self.buffer, self.base, self.modulus) == (earlier.buffer, earlier.base, earlier.modulus)
        if self.offset is None or earlier.offset is None or not is_alike:
            return self.buffer is earlier.buffer
        ahead = earlier.offset - self.offset
        if earlier.step:
            return ahead % earlier.step == 0 and ahead // earlier.step > 0
        return ahead % self.modulus == 0 if self.modulus else ahead == 0

    def after_iteration(self, loop: Op) -> Part:
        is_index = loop.name == "scf.for" and self.base is loop.region.params[0] and not self.modulus
        if is_index and isinstance(step := loop.operand("step"), Constant):
            return self._replace(step=step.value)
        return Part(self.buffer) if self.base else self


@dataclass(frozen=True)
class State:
    touched: frozenset[Touch] = frozenset()
    copying: frozenset[Part] = frozenset()  # the targets of copies that no wait has followed
    unfenced: frozenset[Value | int] = frozenset()  # TMA or wgmma must not use these before a proxy fence
    sources: frozenset[Value | int] = frozenset()  # what the user's copies are reading, if it can change

    def __or__(self, other: State) -> State:
        return State(
            self.touched | other.touched,
            self.copying | other.copying,
            self.unfenced | other.unfenced,
            self.sources | other.sources,
        )


def insert_barriers(function: Op, context: Context) -> Op:
    return function.with_body(_Inserter(function, context).run(function.region.ops, State())[0])


class _Inserter:
    def __init__(self, function: Op, context: Context) -> None:
        self.context = context
        # A loop is tried until its state settles, so a nest would otherwise cost twice as much a level.
        self.control = cache(self._control)
        self.defined_by, self.used_by = definitions(function.region.ops), users(function.region.ops)
        self.written = written_storage(function.region.ops)
        self.changing = changing_storage(function)
        ops = list(walk(function.region.ops))
        fills = [op for op in ops if op.name == "tma.load"]
        self.tma_rings: dict[Value | int, Value] = {
            root_buffer(op.operand("buffer"), self.defined_by): op.operand("ring") for op in fills
        }
        self.stored_by_tma = {storage(op.operand("tensor")) for op in ops if op.name == "tma.store"}
        gathers = (op for op in ops if op.name == "tile.cp_gather" and op.attrs["producer"])
        self.gathered = {root_buffer(op.operand("buffer"), self.defined_by) for op in gathers}
        self.skipped = {*self.tma_rings, *self.gathered}
        if function.attrs["sync"] == "manual":
            self.skipped |= {op.result for op in ops if op.attrs.get("user")}
        self.read_by_hardware = {buffer for op in ops for buffer in self.hardware_reads(op)}

    def buffers(self, values: Iterable[Value]) -> list[Value]:
        roots = (root_buffer(value, self.defined_by) for value in values if value.space == "shared")
        return [root for root in roots if root not in self.skipped]

    def hardware_reads(self, op: Op) -> list[Value]:
        return self.buffers(op.args) if op.name in ("tile.mma", "tma.store") else []

    def before_tma(self, op: Op) -> set[Value | int]:
        """What threads touch in this op, and TMA will overwrite."""
        if op.name.startswith("tma."):
            return set()
        tensors = filter(None, (read_from(op), written_to(op)))
        places = (storage(t) if t.is_global else root_buffer(t, self.defined_by) for t in tensors)
        return {place for place in places if place in self.tma_rings or place in self.stored_by_tma}

    def fences(self, op: Op, state: State, has_barrier: bool) -> list[Op]:
        """Those that go before the op, and before its barrier. A release has its own order."""
        shared = has_barrier and not self.read_by_hardware.isdisjoint(state.unfenced)
        if op.name == "ring.release":
            shared = any(self.tma_rings.get(place) is op.operand("ring") for place in state.unfenced)
        fences = [Op("tile.proxy_fence", loc=op.loc)] * shared
        # After a cluster's sum, the store is another block's.
        if op.name in ("tma.store", "cluster.sum") and not self.stored_by_tma.isdisjoint(state.unfenced):
            fences.append(Op("tile.proxy_fence", attrs={"space": "global"}, loc=op.loc))
        return fences

    def touches(self, op: Op) -> list[Touch]:
        if op.name in ("tile.mma", "tile.mma_wait"):
            return [Touch(buffer, "read") for buffer in self.buffers(op.args)]
        found = []
        for tensor, kind in ((read_from(op), "read"), (written_to(op), op.attrs.get("combine", "write"))):
            if tensor is None:
                continue
            places = (
                [storage(tensor)]
                if tensor.is_global and storage(tensor) in self.written
                else self.buffers([tensor])
            )
            found += [Touch(place, kind, _owners(op)) for place in places]
        return found

    def overlap(self, a: Value | int, b: Value | int) -> bool:
        if not (isinstance(a, Value) and isinstance(b, Value) and a.space == b.space == "shared"):
            return a == b
        first, second = sorted(
            (self.defined_by[buffer].attrs for buffer in (a, b)), key=lambda at: at["offset"]
        )
        return second["offset"] < first["offset"] + first["bytes"]

    def needs_barrier(self, op: Op, state: State) -> bool:
        return any(buffer in state.unfenced for buffer in self.hardware_reads(op)) or any(
            self.overlap(new.place, old.place)
            and (new.kind != old.kind or new.kind not in _COMMUTING)
            and (new.owners is None or new.owners != old.owners)
            for new in self.touches(op)
            for old in state.touched
        )

    def part(self, op: Op) -> Part:
        """Of the buffer that a load, store or copy takes first."""
        target, source = accessed(op), self.defined_by[accessed(op)]
        buffer = root_buffer(target, self.defined_by)
        if source.name == "tile.slot" and source.operand("buffer") is buffer:
            index = source.operand("index")
        elif target is buffer and op.name in WINDOW_OPS and 0 not in op.attrs["axes"]:
            index = op.operands("origin")[0]
        else:
            return Part(buffer)
        index, modulus = self.split(index, "arith.mod")
        index, offset = self.split(index, "arith.add")
        if isinstance(index, Constant):
            return Part(buffer, None, index.value + offset, modulus)
        return Part(buffer, index, offset, modulus)

    def split(self, value: Value, name: str) -> tuple[Value, int]:
        op = self.defined_by.get(value)
        if op and op.name == name and isinstance(constant := op.operand("b"), Constant):
            return op.operand("a"), constant.value
        return value, 0

    def needs_wait(self, op: Op, state: State) -> bool:
        """Whether the op uses the buffer of one of the user's copies in flight, or lets its source change."""
        if op.name not in (*WINDOW_OPS, "tile.cp_async") or accessed(op).space != "shared":
            if not state.sources or op.regions:
                return False
            return op.name in _RELEASING or not state.sources.isdisjoint(written_storage([op]))
        own = (part for part in state.copying if self.defined_by[part.buffer].attrs.get("user"))
        return any(map(self.part(op).may_meet, own))

    def needs_barrier_first(self, op: Op, state: State) -> bool:
        """One barrier before a branch or loop that only fills rings serves it, and the code after it."""
        inside = [inner for inner in op.walk() if self.touches(inner)]
        if op.name == "scf.for" and any(inner.name == "tile.take_turn" for inner in op.region.ops):
            # In a warpgroup's turn it would deadlock. Such a loop writes no buffer that its dots read.
            return any(self.needs_barrier(inner, state) for inner in inside if inner.name == "tile.mma")
        if op.regions and not all("ring" in inner.attrs for inner in inside):
            return op.name != "scf.if" and self.reads_earlier_writes(inside, state)
        return any(self.needs_barrier(inner, state) for inner in inside)

    def reads_earlier_writes(self, inside: Sequence[Op], state: State) -> bool:
        """In buffers that a loop only reads. Their barrier would otherwise be repeated in every iteration."""
        written = {touch.place for inner in inside for touch in self.touches(inner) if touch.kind != "read"}
        kept = {buffer for inner in inside for buffer in self.buffers(inner.args)} - written
        earlier = State(
            frozenset(t for t in state.touched if t.place in kept), unfenced=state.unfenced & kept
        )
        return any(self.needs_barrier(inner, earlier) for inner in inside)

    def run(self, ops: Sequence[Op], state: State) -> tuple[list[Op], State]:
        result: list[Op] = []

        def emit(op: Op) -> None:
            nonlocal state
            op, state = self.control(op, state) if op.regions else (op, self.after(op, state))
            result.append(op)

        for op in ops:
            if waits := self.needs_wait(op, state):
                self.context.note(
                    "barrier", "the compiler added a te.wait() here, for a copy still in flight", op
                )
                emit(Op("tile.wait", attrs={"inserted": True}, loc=op.loc))
            has_barrier = self.needs_barrier_first(op, state) or (waits and op.name in _RELEASING)
            for fence in (fences := self.fences(op, state, has_barrier)):
                emit(fence)
            if has_barrier or (fences and op.name != "ring.release"):
                emit(Op("tile.barrier", attrs={"inserted": True}, loc=op.loc))
            if op.name == "tma.store_wait" and (at := _barrier_since_last_store(result)) is not None:
                made = [each for each in result[at:] if each.results and each.results[0] in op.args]
                result[at:] = [*made, op, *(each for each in result[at:] if each not in made)]
                continue
            emit(op)
            if op.name == "ring.wait" and not self.gathered.isdisjoint(self.stages_of(op)):
                emit(Op("tile.proxy_fence", loc=op.loc))  # for what the producer's threads have copied
        return result, state

    def after(self, op: Op, state: State) -> State:
        if op.name == "tile.barrier":
            return replace(state, touched=frozenset())
        if op.name == "tile.proxy_fence":
            in_global = state.unfenced & self.stored_by_tma
            return replace(state, unfenced=state.unfenced - in_global if op.attrs.get("space") else in_global)
        if op.name == "mesh.copy" and not op.attrs["blocking"]:  # the user says when it must be complete
            return state
        touches = set(self.touches(op))
        if op.name in ("tile.cp_async", "tile.cp_gather"):
            reads = {touch for touch in touches if touch.kind == "read"}
            started = {self.part(op)} if self.buffers(op.args) else set()
            sources = (
                {storage(op.operand("tensor"))} & self.changing if started and "ring" not in op.attrs else ()
            )
            return state | State(frozenset(reads), frozenset(started), sources=frozenset(sources))
        if op.name == "tma.store_wait":  # the other threads learn of it at a barrier
            touches = {Touch(buffer, "read") for buffer in self.buffers(op.args)}
        elif op.name == "tile.wait":
            touches = {Touch(part.buffer, "write") for part in state.copying}
            touches |= {Touch(source, "read") for source in state.sources}
            state = replace(state, copying=frozenset(), sources=frozenset())
        elif op.name == "ring.wait":
            touches = {Touch(buffer, "write") for buffer in self.buffers(self.stages_of(op))}
        written = {touch.place for touch in touches if touch.kind != "read"}
        unfenced = written & self.read_by_hardware | self.before_tma(op)
        return state | State(frozenset(touches), unfenced=frozenset(unfenced))

    def stages_of(self, wait: Op) -> list[Value]:
        """The buffers of its ring."""
        return [op.operand("buffer") for op in self.used_by.get(wait.result, ()) if op.name == "tile.slot"]

    def _control(self, op: Op, state: State) -> tuple[Op, State]:
        if op.name == "tile.roles":
            consumer, state = self.run(op.regions[0].ops, state)
            return replace(op, regions=(Region((), tuple(consumer)), op.regions[1])), state
        if op.name == "scf.if":
            (first, one), (second, other) = (self.run(region.ops, state) for region in op.regions)
            return replace(op, regions=(Region((), tuple(first)), Region((), tuple(second)))), one | other
        while True:
            regions, end, exits = [], state, state
            for region in op.regions:
                ops, end = self.run(region.ops, end)
                regions.append(Region(region.params, tuple(ops)))
                exits |= end if op.name == "scf.while" else State()
            wider = state | _next_iteration(end, op)
            if wider == state:
                return replace(op, regions=tuple(regions)), state | exits
            state = wider


def _barrier_since_last_store(ops: Sequence[Op]) -> int | None:
    """A wait for TMA's stores can go before this barrier, and then needs none of its own."""
    for position in reversed(range(len(ops))):
        if ops[position].name == "tile.barrier":
            return position
        if any(inner.name == "tma.store" for inner in ops[position].walk()):
            break
    return None


def _next_iteration(state: State, loop: Op) -> State:
    """Origins differ between iterations, and different tiles of a grid do not share global memory."""
    kept = (t for t in state.touched if not is_tile_loop(loop) or getattr(t.place, "space", None) == "shared")
    copying = frozenset(part.after_iteration(loop) for part in state.copying)
    touched = (touch if touch.owners == _ATOMICALLY else touch._replace(owners=None) for touch in kept)
    return replace(state, touched=frozenset(touched), copying=copying)


def _owners(op: Op) -> object:
    if op.name.startswith("sync."):
        return _ATOMICALLY
    if op.name not in WINDOW_OPS or not (window := window_of(op)).axes or is_replicated(window.tile.layout):
        return None
    if "matrix" in op.attrs["instruction"]:  # lanes move each other's elements
        return None
    return window.tensor, tuple(window.origin), window.axes, window.tile.layout
