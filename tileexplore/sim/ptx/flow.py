"""Orders a function's basic blocks so that lanes which part come together again.

The scheduler always runs the lanes that are earliest in this order. So a block must follow everything that
leads to it, and a loop must be whole, and end in one latch, before what comes after it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from tileexplore.errors import CompileError
from tileexplore.sim.ptx.text.syntax import Instruction, Label

JUMPS = ("bra", "brx", "ret", "exit", "call")
MAX_NESTING = 100  # of loops


@dataclass(eq=False)
class BasicBlock:
    body: Sequence[Instruction] = ()
    jump: Instruction | None = None
    successors: list[BasicBlock] = field(default_factory=list)  # the jump's targets, then any fall-through
    is_latch: bool = False
    loops: list[int] = field(default_factory=list)  # the ranks of their headers, outermost first


def _targets(jump: Instruction) -> Sequence[Label]:
    if jump.opcode not in ("bra", "brx"):
        return ()
    is_indexed = jump.opcode == "brx"
    label = jump.operands[-1] if len(jump.operands) == 1 + is_indexed else None
    if type(label) is not Label or bool(label.targets) != is_indexed:
        wanted = "an index and a list of .branchtargets" if is_indexed else "one label"
        raise CompileError(f"malformed PTX: {jump.name} needs {wanted} (line {jump.line})", jump.loc)
    return label.targets or (label,)


def basic_blocks(body: Sequence[Instruction]) -> list[BasicBlock]:
    """Those that can be reached, in order. One with no jump and no successor returns."""
    jumps = {at: _targets(each) for at, each in enumerate(body) if each.opcode in JUMPS}
    labelled = (label.position for labels in jumps.values() for label in labels)
    starts = sorted({0, len(body), *(at + 1 for at in jumps), *labelled})
    blocks = {start: BasicBlock() for start in starts}
    for start, end in pairwise(starts):
        block = blocks[start]
        block.jump = body[end - 1] if end - 1 in jumps else None
        block.body = body[start : end - (block.jump is not None)]
        block.successors = [blocks[label.position] for label in jumps.get(end - 1, ())]
        if block.jump is None or block.jump.guard or block.jump.opcode == "call":
            block.successors.append(blocks[end])
    return _with_whole_loops(_reverse_postorder(blocks[0]))


def _reverse_postorder(entry: BasicBlock) -> list[BasicBlock]:
    order, seen, stack = [], {entry}, [(entry, iter(entry.successors))]
    while stack:
        if (block := next((each for each in stack[-1][1] if each not in seen), None)) is None:
            order.append(stack.pop()[0])
        else:
            seen.add(block)
            stack.append((block, iter(block.successors)))
    return order[::-1]


def _with_whole_loops(blocks: list[BasicBlock]) -> list[BasicBlock]:
    ranks = {block: rank for rank, block in enumerate(blocks)}
    sources = defaultdict(list)
    for block in blocks:
        for successor in block.successors:
            sources[successor].append(block)
    latches = []
    for rank, header in enumerate(blocks):
        if not (ends := [block for block in sources[header] if ranks[block] >= rank]):
            continue
        members, pending = {header}, list(ends)
        while pending:
            if (block := pending.pop()) not in members and ranks[block] > rank:
                members.add(block)
                pending += sources[block]
        for block in members:
            block.loops.append(rank)
        last = ends[0].jump or ends[0].body[-1]
        if max(len(block.loops) for block in members) > MAX_NESTING:
            raise CompileError(f"loops are nested more than {MAX_NESTING} deep", last.loc)
        latches.append(BasicBlock((), last, [header], True, list(header.loops)))
        for block in ends:
            block.successors = [latches[-1] if each is header else each for each in block.successors]
    return sorted([*blocks, *latches], key=lambda block: [*block.loops, ranks.get(block, len(blocks))])
