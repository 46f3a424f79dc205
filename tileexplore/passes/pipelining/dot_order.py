"""Orders straight-line code so that each asynchronous dot starts early, and is waited for late.

It is list scheduling, driven by demand. A dot starts as soon as it needs no wait. When none can, the next
effect in program order pulls in what it needs, up to the first wait; and then the dots are tried again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product

from tileexplore.ir.core import Op, Value, free_values, walk
from tileexplore.ir.ops import OPS, is_removable, read_from, written_to
from tileexplore.ir.query.memory import has_mbarriers, ring_of, root_buffer, step_of, storage
from tileexplore.ir.query.uses import SHAPE_OPS, is_global_read
from tileexplore.linear.digits import REG
from tileexplore.passes.schedule.matrix import is_async

VIEW_OPS = ("tile.slot", "tile.shared.view")
WORKING_REGISTERS = 20  # that a thread needs beside its tiles
_EVERYTHING, _COPIES = "everything", "copies"  # places that stand for what ops cannot be moved across


def is_start(op: Op) -> bool:
    return op.name == "tile.mma" and is_async(op)


def tile_registers(tile: Value) -> int:
    return -(-tile.layout.size(REG) * tile.dtype.itemsize // 4) if tile.is_tile else 0


def with_pending(ops: Iterable[Op]) -> list[Op]:
    """Each wait lets the dots that have started since its own run on."""
    started: list[Value] = []
    result = []
    for op in ops:
        started += op.results if is_start(op) else ()
        if op.name == "tile.mma_wait" and op.operand("acc") in started:
            op = op.with_attrs(pending=len(started) - 1 - started.index(op.operand("acc")))
        result.append(op)
    return result


def chained(ops: Sequence[Op], used_by: Mapping[Value, list[Op]]) -> list[Op]:
    """Drops each wait whose result only the next dot adds to: the tensor cores keep that order themselves.

    That dot's operands must be ready, since ptxas would wait for the first at any wait between the two.
    A chain reads its stages until its last wait, so releases are put off until then.
    """
    computed = {result for op in ops if op.name not in VIEW_OPS for result in op.results}
    result: list[Op] = []
    dropped: dict[Value, Op] = {}
    running: set[Value] = set()  # the latest dot of each chain that has not been waited for
    releases: list[Op] = []
    for op in ops:
        if is_start(op) and (wait := dropped.get(op.operand("acc"))):
            op = op.with_operand("acc", wait.operand("acc"))
            running ^= {wait.operand("acc"), op.result}
        elif op.name == "tile.mma_wait" and not op.operands("buffers"):
            user, *others = used_by.get(op.result) or [op]
            goes_on = not others and is_start(user) and user.operand("acc") is op.result and user in ops
            if goes_on and computed.isdisjoint(user.operands("a", "b")):
                dropped[op.result] = op
                running.add(op.operand("acc"))
                continue
        (releases if op.name == "ring.release" else result).append(op)
        running.difference_update(op.args if op.name == "tile.mma_wait" else ())
        if not running:
            result += releases
            releases.clear()
    return result


def _turns(ops: Sequence[Op], defined_by: Mapping[Value, Op]) -> dict[Op, Op]:
    """The wait that each wait and release belongs to, if the producer has as many stages again to fill."""
    steps: dict[Value, list[Op]] = {}
    for op in walk(ops):
        if op.name.startswith("ring.") and op.name != "ring.new":
            steps.setdefault(op.operand("ring"), []).append(op)
    turns = {}
    for ring, own in steps.items():
        in_turn = [op.name for op in own if op in ops] == ["ring.wait", "ring.release"] * (len(own) // 2)
        if (
            in_turn
            and defined_by[ring].attrs["producer"]
            and 2 < len(own) <= defined_by[ring].attrs["stages"]
        ):
            turns.update({op: own[place // 2 * 2] for place, op in enumerate(own)})
    return turns


class Dependences:
    """What must come before each op: through values, through memory, and through rings."""

    def __init__(self, ops: Sequence[Op], defined_by: Mapping[Value, Op]) -> None:
        self.defined_by = defined_by
        # By buffer, since a loop may hand on a stage's number, which then no longer names its ring.
        slots = (op.result for op in defined_by.values() if op.name == "tile.slot")
        self.rings = {root_buffer(s, defined_by): ring for s in slots if (ring := ring_of(s, defined_by))}
        self.turns = _turns(ops, defined_by)
        self.before: dict[Op, set[Op]] = {}
        made_by = {result: op for op in ops for result in op.results}
        writers: dict[object, Op] = {}
        readers: dict[object, list[Op]] = {}
        self.reads: dict[Op, set[object]] = {}
        for op in ops:
            reads, writes = self.effects(op)
            if op.name == "tile.mma_wait":  # a dot reads its operands until it is waited for
                reads |= self.reads.get(made_by.get(op.operand("acc"), op), set())
            elif is_start(op) and (earlier := made_by.get(op.operand("acc"))) and is_start(earlier):
                reads |= self.reads[earlier]
            self.reads[op] = reads
            needed = {made_by[value] for value in free_values([op]) if value in made_by}
            if is_start(op) and not op.attrs.get("fresh"):  # it overwrites its accumulator's registers
                needed.update(each for each in self.before if op.operand("acc") in free_values([each]))
            needed.update(writers[place] for place in reads | writes if place in writers)
            for place in writes:
                needed.update(readers.pop(place, ()))
                writers[place] = op
            for place in reads - writes:
                readers.setdefault(place, []).append(op)
            self.before[op] = needed

    def place(self, memory: Value) -> object:
        """A stage stands for its ring, unless it has a turn of its own."""
        if memory.is_global:
            return storage(memory)
        if (wait := step_of(memory, self.defined_by)) in self.turns:
            return wait
        buffer = root_buffer(memory, self.defined_by)
        return self.rings[buffer].result if buffer in self.rings else buffer

    def effects(self, top: Op) -> tuple[set[object], set[object]]:
        reads: set[object] = set()
        writes: set[object] = set()
        for op in top.walk():
            if op.name in ("tile.mma", "tile.mma_wait"):
                reads.update(self.place(arg) for arg in op.args if arg.space == "shared")
                writes.update([_EVERYTHING] if op is not top else ())
            elif op in self.turns:
                writes.update([self.turns[op], (op.operand("ring"), op.name)])
            elif op.name.startswith("ring.") and op.name != "ring.new":
                ring = self.defined_by[op.operand("ring")]
                writes.update([ring.result] if ring.attrs["producer"] else [ring.result, _COPIES])
                writes.update([_EVERYTHING] if op is not top and has_mbarriers(ring) else ())
            elif OPS[op.name].ordered and op.name != "tile.shared.alloc":
                writes.add(_EVERYTHING)
            reads.update(map(self.place, filter(None, [read_from(op)])))
            writes.update(map(self.place, filter(None, [written_to(op)])))
            writes.update([_COPIES] if "ring" in op.attrs or op.name == "tma.load" else ())
        return reads | {_EVERYTHING} if reads or writes else reads, writes


class _Order:
    def __init__(
        self, ops: Sequence[Op], before: Mapping[Op, set[Op]], may_start: Callable[..., bool], is_bold: bool
    ) -> None:
        self.before, self.may_start, self.is_bold = before, may_start, is_bold
        self.position = {op: position for position, op in enumerate(ops)}
        self.left, self.done = dict.fromkeys(ops), list[Op]()
        self.wait_of = {op.operand("acc"): op for op in ops if op.name == "tile.mma_wait"}
        read = {value for op in ops for value in free_values([op])}
        self.is_urgent = {op: self.feeds_work(op, read) for op in ops if is_start(op)}

    def feeds_work(self, start: Op, read: set[Value]) -> bool:
        return start.result not in self.wait_of or self.wait_of[start.result].result in read

    def needs(self, op: Op) -> list[Op]:
        """It and all that it still needs, in program order."""
        found, waiting = {op}, [op]
        while waiting:
            fresh = {each for each in self.before[waiting.pop()] if each in self.left} - found
            found |= fresh
            waiting += fresh
        return sorted(found, key=self.position.__getitem__)

    def is_ready(self, op: Op) -> bool:
        return not any(each in self.left and each is not op for each in self.before[op])

    def emit(self, op: Op) -> None:
        if op.name == "tile.mma_wait":  # dots end in order, so those that started earlier have ended too
            start = next(each for each in self.done if op.operand("acc") in each.results)
            for earlier in filter(is_start, self.done[: self.done.index(start)]):
                if (wait := self.wait_of.get(earlier.result)) in self.left and self.is_ready(wait):
                    self.take(wait)
        self.take(op)
        for release in [each for each in self.left if each.name == "ring.release"]:
            if self.is_ready(release):
                self.take(release)

    def take(self, op: Op) -> None:
        if op in self.left:
            del self.left[op]
            self.done.append(op)

    def startable(self) -> list[Op] | None:
        """A dot whose result is worked on goes first, so that the work falls under the others."""
        for start in sorted(filter(is_start, self.left), key=lambda start: not self.is_urgent[start]):
            needed = self.needs(start)
            if not any(op.name == "tile.mma_wait" for op in needed) and self.may_start(self, start):
                return needed
        return None

    def read_carried_accumulators(self) -> None:
        """With a dot in flight, ptxas would wait before such a read, as it cannot tell which dot that is."""
        made = {result for op in self.left for result in op.results}
        sums = {op.result.type for op in self.left if is_start(op)}
        carried = {arg for op in self.left for arg in op.args if arg.type in sums} - made
        for reader in [op for op in self.left if not is_start(op) and not carried.isdisjoint(op.args)]:
            if reader in self.left and not any(map(is_start, needed := self.needs(reader))):
                for op in needed:
                    self.emit(op)

    def run(self) -> list[Op]:
        self.read_carried_accumulators()
        while self.left:
            goals = (op for op in self.left if op.name not in ("tile.mma_wait", "ring.release"))
            goals = (op for op in goals if is_start(op) or not is_removable(op) or self.is_final(op))
            for op in self.startable() or self.loads_first(self.needs(next(goals, next(iter(self.left))))):
                self.emit(op)
                if op.name == "tile.mma_wait":
                    break
        return self.done

    def loads_first(self, ops: list[Op]) -> list[Op]:
        """A read of global memory takes as long as a dot, so it starts before the dot is waited for."""
        needed = map(self.needs, filter(is_global_read, ops) if self.is_bold else ())
        early = [op for each in needed if not any(op.name == "tile.mma_wait" for op in each) for op in each]
        return list(dict.fromkeys([*early, *ops]))

    def is_final(self, op: Op) -> bool:
        return not any(op in needed for needed in self.before.values())


def peak_registers(ops: Sequence[Op], live_after: Iterable[Value], cheap: set[Value]) -> int:
    """Of tiles, where a dot starts or ends. A dot in flight holds its operand too."""
    held = {op.result: op.operand("a") for op in ops if is_start(op)}
    broadcast = {op.result: op.operand("tile") for op in walk(ops) if op.name in SHAPE_OPS}
    live, peak = set(live_after), 0
    for op in reversed(ops):
        if op.name in ("tile.mma", "tile.mma_wait"):
            tiles = {broadcast.get(tile, tile) for tile in live} - cheap
            peak = max(peak, sum(map(tile_registers, tiles)))
        live = live.difference(op.results).union(free_values([op]))
        live.update(
            [held[op.operand("acc")]] if op.name == "tile.mma_wait" and op.operand("acc") in held else ()
        )
    return peak


def overlapped(
    ops: Sequence[Op], defined_by: Mapping[Value, Op], fits: Callable[[Sequence[Op]], bool]
) -> list[Op] | None:
    """The boldest order that `fits` in registers, if any does."""

    def in_order(order: _Order, start: Op) -> bool:
        return start is next(filter(is_start, order.left))

    def one_ahead(order: _Order, start: Op) -> bool:
        """At most one dot that needs registers of its own runs under other work."""
        running = (op for op in order.done if is_start(op) and order.wait_of.get(op.result) in order.left)
        return in_order(order, start) and not (
            start.attrs.get("fresh") and any(op.attrs.get("fresh") for op in running)
        )

    before = Dependences(ops, defined_by).before
    for may_start, is_bold in product((lambda *_: True, in_order, one_ahead), (True, False)):
        if fits(found := _Order(ops, before, may_start, is_bold).run()):
            return with_pending(found)
    return None
