"""Runs a batch. Lanes at the same place form a group, and the earliest group that can run goes next.

A place is the chain of calls, then a basic block, then a step. A loop that polls, and sees nothing change,
stands aside until no other group can run: so the lane that holds a lock gets to release it.
"""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.faults import Deadlock, Fault, Party
from tileexplore.sim.ptx.decoding import landed
from tileexplore.sim.ptx.instructions.wgmma import TooEarly
from tileexplore.sim.ptx.memory import MAX_LOCAL
from tileexplore.sim.ptx.programs import Piece, Program, accepts
from tileexplore.sim.ptx.state import Batch, Blocked, Frame
from tileexplore.sim.ptx.text.syntax import Function, Instruction, Variable

MAX_CALL_DEPTH = 256
_IN_CALL = 2**31  # as a step's number, it sorts after every step of the calling block
_PATIENCE = 16  # rounds in which nothing changes, before the lanes are looked at for a deadlock

Place = tuple[int, ...]


class Spinning(Deadlock):
    """Loops wait for flags that none of the batch's lanes will change."""


@dataclass(slots=True)
class Group:
    frame: Frame
    mask: Array
    count: int
    blocked: Blocked | None = None  # why it could not run, if no group has run since
    is_spinning: bool = False


class Scheduler:
    def __init__(self, program: Program, batch: Batch) -> None:
        self.program, self.batch = program, batch
        self.groups: dict[Place, Group] = {}
        self.put(Frame(program.codes[program.kernel]), 0, 0, batch.live, batch.live_count)
        self.seen: dict[Place, int] = {}  # `batch.changes`, when each loop last polled
        self.idle = (0, 0)  # `batch.changes`, and the rounds that it has stood for
        self.snapshot: list[object] = []

    def run(self) -> None:
        groups = self.groups
        while groups:
            ready = [place for place, group in groups.items() if not (group.blocked or group.is_spinning)]
            if ready:
                place = min(ready)
                self.advance(place, groups.pop(place))
            else:
                self.stalled()

    def put(self, frame: Frame, block: int, step: int, mask: Array, count: int) -> Group:
        place = (*frame.path, block, step)
        if other := self.groups.get(place):
            mask, count = mask | other.mask, count + other.count
        self.groups[place] = group = Group(frame, mask, count)
        return group

    def advance(self, place: Place, group: Group) -> None:
        """To the end of the basic block, or to where other lanes wait in it."""
        batch, frame, (block, start) = self.batch, group.frame, place[-2:]
        piece = frame.code.pieces[block]
        steps = piece.steps
        end = min((p[-1] for p in self.groups if p[:-1] == place[:-1] and p[-1] > start), default=len(steps))
        batch.frame, batch.registers = frame, frame.registers
        batch.stacks.reach(frame.top)
        batch.activate(group.mask, group.count)
        batch.keeps_temporaries = any(other[-1] for other in self.groups)
        at = start
        try:
            for at in range(start, end):
                steps[at](batch)
        except Blocked as blocked:
            self.count(piece, group, start, at)
            self.wait(group, block, at, blocked.with_traceback(None), at > start)
            return
        except TooEarly as use:
            raise use.fault(batch, piece.sites[at]) from None
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"The kernel was at:\n{piece.sites[at].loc.underlined()}")
            raise
        self.count(piece, group, start, end + (end == len(steps)))
        self.wake()
        if end < len(steps):
            self.put(frame, block, end, group.mask, group.count)
        else:
            self.jump(place, piece, frame, group.mask, group.count)

    def count(self, piece: Piece, group: Group, start: int, end: int) -> None:
        batch = self.batch
        batch.launch.steps += end - start
        if batch.launch.trace and end > start:
            warps = group.mask.reshape(len(batch.blocks), -1, 32).any(axis=2).sum(axis=1) @ batch.weights
            batch.launch.trace.count((id(piece), start, end), lambda: piece.begun(start, end), float(warps))

    def wake(self) -> None:
        self.batch.gives_up = False
        for group in self.groups.values():
            group.blocked = None

    def wait(self, group: Group, block: int, at: int, blocked: Blocked, has_moved: bool) -> None:
        if has_moved:
            self.wake()
        count = int(np.count_nonzero(blocked.lanes))
        if count == group.count:
            if (joined := self.put(group.frame, block, at, group.mask, count)).count == count:
                joined.blocked = blocked
            return
        self.put(group.frame, block, at, blocked.lanes, count)
        rest = Group(group.frame, group.mask & ~blocked.lanes, group.count - count)
        self.advance((*group.frame.path, block, at), rest)

    def jump(self, place: Place, piece: Piece, frame: Frame, mask: Array, count: int) -> None:
        batch = self.batch
        if piece.guard:
            taken: Any = piece.guard(batch)
            taken = taken & mask if len(taken) > 1 else mask if taken[0] else None
            jumping = 0 if taken is None else count if taken is mask else int(np.count_nonzero(taken))
            if jumping < count:
                self.put(frame, piece.targets[-1], 0, mask & ~taken if jumping else mask, count - jumping)
                if taken is None or not jumping:
                    return
                mask, count = taken, jumping
                batch.activate(mask, count)
        if piece.is_latch:
            self.go_round(place, piece, self.put(frame, piece.targets[0], 0, mask, count))
        elif piece.action in ("", "bra"):
            self.put(frame, piece.targets[0], 0, mask, count)
        elif piece.action == "brx":
            self.switch(piece, frame)
        elif piece.action == "call":
            self.call(place[-2], piece, frame)
        elif piece.action == "ret" and (caller := frame.caller):
            origin = caller.code.pieces[frame.path[-3]]
            assert origin.call
            for source, target in zip(frame.code.function.results, origin.call.results, strict=True):
                self.copy(frame, source, caller, target)
            self.put(caller, origin.targets[-1], 0, mask, count)
        else:
            batch.live, batch.live_count = batch.live & ~mask, batch.live_count - count

    def go_round(self, place: Place, piece: Piece, group: Group) -> None:
        batch, deadline = self.batch, self.batch.launch.deadline
        assert piece.jump
        if deadline is not None and time.monotonic() > deadline:
            raise batch.fault(
                "runaway", "the kernel was stopped in this loop, as its time was up", piece.jump
            )
        if batch.has_polled:
            group.is_spinning = self.seen.get(place) == batch.changes
            self.seen[place], batch.has_polled = batch.changes, False

    def by_value(self, values: Array) -> list[tuple[int, Array, int]]:
        distinct, counts = np.unique(self.batch.active(values), return_counts=True)
        return [
            (int(v), self.batch.mask & (values == v), int(n)) for v, n in zip(distinct, counts, strict=True)
        ]

    def switch(self, piece: Piece, frame: Frame) -> None:
        assert piece.index and piece.jump
        for index, mask, count in self.by_value(piece.index(self.batch)):
            if index >= (known := len(piece.targets) - bool(piece.guard)):
                raise self.batch.fault(
                    "bounds", f"brx has {known} targets, got {index}", piece.jump, mask.argmax()
                )
            self.put(frame, piece.targets[index], 0, mask, count)

    def call(self, block: int, piece: Piece, frame: Frame) -> None:
        batch, program, call, site = self.batch, self.program, piece.call, piece.jump
        assert call and site
        is_direct = isinstance(call.callee, Function)
        if isinstance(call.callee, Function):
            calls = [(program.address_of(call.callee), batch.mask, batch.count)]
        else:
            calls = self.by_value(call.callee(batch))
        for address, mask, count in calls:
            batch.activate(mask, count)
            function = program.function_at(address)
            if not function or function not in program.codes or not (is_direct or accepts(function, call)):
                raise batch.fault("bounds", "a call through a pointer to no function that takes these", site)
            path = (*frame.path, block, _IN_CALL, address)
            callee = frame.callees.get(path) or Frame(program.codes[function], frame, path)
            if len(path) > 3 * MAX_CALL_DEPTH or callee.top > MAX_LOCAL:
                limits = f"{MAX_CALL_DEPTH} calls or {MAX_LOCAL} bytes"
                raise batch.fault("bounds", f"stack overflow: the stack is over {limits} deep", site)
            frame.callees[path] = callee
            batch.stacks.reach(callee.top)
            for source, target in zip(call.arguments, function.params, strict=True):
                self.copy(frame, source, callee, target)
            self.put(callee, 0, 0, mask, count)

    def copy(self, origin: Frame, source: Variable, frame: Frame, target: Variable) -> None:
        start, to = origin.base + origin.code.offsets[source], frame.base + frame.code.offsets[target]
        stacks, lanes = self.batch.stacks, self.batch.lanes
        stacks.bytes[lanes, to : to + target.size] = stacks.bytes[lanes, start : start + source.size]
        stacks.is_set[lanes, to : to + target.size] = 1

    def stalled(self) -> None:
        """Every group waits. Let loops poll again and timed waits end, unless that can change nothing."""
        batch, groups = self.batch, self.groups.values()
        rounds = self.idle[1] + 1 if self.idle[0] == batch.changes else 0
        self.idle = batch.changes, rounds
        is_spinning = any(group.is_spinning for group in groups)
        may_give_up = any(group.blocked and group.blocked.may_give_up for group in groups)
        if not is_spinning and not (may_give_up and rounds < _PATIENCE):
            raise self.deadlock()
        if is_spinning and rounds >= _PATIENCE and rounds % _PATIENCE < 2:
            before, self.snapshot = self.snapshot, self.state()
            if before == self.snapshot:
                raise self.deadlock()
        for group in groups:
            group.blocked, group.is_spinning = None, False
        batch.gives_up = rounds < _PATIENCE and (not is_spinning or rounds > 2)

    def state(self) -> list[object]:
        parts: list[object] = [self.batch.stacks.bytes.tobytes()]
        for place, group in sorted(self.groups.items()):
            parts += [
                place,
                group.mask.tobytes(),
                *(landed(each).tobytes() for each in group.frame.registers),
            ]
        return parts

    def deadlock(self) -> Fault:
        parties: list[Party] = []
        for place, group in sorted(self.groups.items()):
            pieces, lane = group.frame.code.pieces, int(group.mask.argmax())
            if group.blocked:
                site: Instruction | None = pieces[place[-2]].sites[place[-1]]
                action = group.blocked.describe(lane)
            else:
                site = next(each.jump for each in pieces if each.is_latch and each.targets == [place[-2]])
                action = "waits in a loop for a value that nothing changes"
            assert site
            parties.append(self.batch.party(site, action, lane))
        if any(group.blocked and group.blocked.kind == "divergence" for group in self.groups.values()):
            message = "divergent warp: lanes wait for others of their warp, which have gone another way"
            return Fault(message, "divergence", parties[:8])
        kind = Spinning if any(group.is_spinning for group in self.groups.values()) else Deadlock
        return kind("deadlock: every thread that is left waits", "deadlock", parties)
