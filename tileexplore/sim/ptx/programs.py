"""A kernel and the functions that it can call, decoded once, with a place for each register and variable."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.memory import SHARED_BASE
from tileexplore.sim.ptx.decoding import DTYPES, Decoding, Reader, Step, constant, decode
from tileexplore.sim.ptx.flow import BasicBlock, basic_blocks
from tileexplore.sim.ptx.instructions import RUNTIME
from tileexplore.sim.ptx.memory import WINDOWS
from tileexplore.sim.ptx.state import Batch
from tileexplore.sim.ptx.text.syntax import (
    Function,
    Instruction,
    Module,
    Register,
    Symbol,
    Variable,
    Vector,
    leaves,
)

_ZEROS = {kind: np.zeros(1, dtype) for kind, dtype in DTYPES.items()}
_FUNCTION_SPACING = 16


@dataclass
class Call:
    callee: Function | Reader  # or each lane's pointer to one
    arguments: Sequence[Variable]
    results: Sequence[Variable]


@dataclass
class Piece:
    """A basic block, decoded. Lanes whose guard is false take the last of its `targets`."""

    targets: list[int]
    is_latch: bool
    jump: Instruction | None
    steps: list[Step] = field(default_factory=list)
    sites: list[Instruction] = field(default_factory=list)  # of each step
    action: str = ""  # the jump's opcode, if the scheduler has anything to do for it
    guard: Reader | None = None
    index: Reader | None = None  # of brx
    call: Call | None = None

    def begun(self, start: int, end: int) -> list[Instruction]:
        """The instructions that start within these steps. The jump counts as one step more."""
        sites = [*self.sites, None if self.is_latch else self.jump]
        return [
            site for at in range(start, end) if (site := sites[at]) and (not at or site is not sites[at - 1])
        ]


def laid_out(variables: Sequence[Variable], start: int = 0) -> tuple[dict[Variable, int], int]:
    offsets = {}
    for variable in variables:
        offsets[variable] = start = -(-start // variable.align) * variable.align
        start += variable.size
    return offsets, start


def program(module: Module, name: str | None = None) -> Program:
    """Raises `Unsupported` if any instruction that the kernel could reach is not known."""
    kernel = module.kernel(name)
    if kernel.name not in module.programs:
        module.programs[kernel.name] = Program(module, kernel)
    return module.programs[kernel.name]


class Program:
    def __init__(self, module: Module, kernel: Function) -> None:
        self.kernel = kernel
        used = _reachable(kernel)
        self.functions = [each for each in used if isinstance(each, Function)]
        declared = [*module.variables, *(each for function in self.functions for each in function.variables)]
        by_space = defaultdict(list)
        for variable in declared:
            if variable in used:
                by_space[variable.space].append(variable)
        self.globals: list[Variable] = by_space["global"]
        self.constants, self.constant_bytes = laid_out([*kernel.params, *by_space["const"]])
        static = [each for each in by_space["shared"] if each.size]
        self.dynamic = [each for each in by_space["shared"] if not each.size]  # they all start together
        self.offsets, self.shared_bytes = laid_out(static)
        self.shared = [(each.name, self.offsets[each], each.size) for each in static]
        align = max([16, *(each.align for each in self.dynamic)])
        self.dynamic_start = -(-self.shared_bytes // align) * align
        self.offsets |= dict.fromkeys(self.dynamic, self.dynamic_start)
        self.codes = {each: Code(self, each) for each in self.functions if each.body is not None}

    def address_of(self, function: Function) -> int:
        return WINDOWS["code"] + _FUNCTION_SPACING * self.functions.index(function)

    def function_at(self, address: int) -> Function | None:
        index, rest = divmod(address - WINDOWS["code"], _FUNCTION_SPACING)
        return self.functions[index] if 0 <= index < len(self.functions) and not rest else None


def _reachable(kernel: Function) -> dict[Function | Variable, None]:
    found: dict[Function | Variable, None] = {}
    pending: list[Function | Variable] = [kernel]
    while pending:
        if (each := pending.pop()) not in found:
            found[each] = None
            operands = (
                each.initial
                if isinstance(each, Variable)
                else [
                    operand
                    for site in each.body or ()
                    for operand in site.operands
                    if type(operand) is not Register
                ]
            )
            pending += [
                leaf for leaf in leaves(Vector(tuple(operands))) if type(leaf) in (Function, Variable)
            ]
    return found


class Code:
    """One function. Registers that live within a basic block share slots, so that their arrays are freed."""

    def __init__(self, program: Program, function: Function) -> None:
        self.program, self.function = program, function
        own = [each for each in function.variables if each.space in ("local", "param")]
        self.offsets, size = laid_out(
            own if function.is_kernel else [*function.results, *function.params, *own]
        )
        self.frame_bytes = -(-size // 16) * 16
        self.registers: list[Array] = []  # as a frame starts
        self.slots: dict[Register, int] = {}
        self.temporaries: set[Register] = set()
        self.bound: dict[Any, Reader] = {}
        self.used: set[Register] = set()  # that more than one instruction mentions
        blocks = basic_blocks(function.body or ())
        self._allocate(blocks)
        numbers = {block: number for number, block in enumerate(blocks)}
        self.pieces = [self._piece(block, [numbers[each] for each in block.successors]) for block in blocks]

    def _allocate(self, blocks: Sequence[BasicBlock]) -> None:
        spans: dict[Register, list[int]] = {}  # the first and last mention
        homes: dict[Register, BasicBlock | None] = {}
        for block in (block for block in blocks if not block.is_latch):
            for site in (*block.body, block.jump) if block.jump else block.body:
                may_define = site.guard is None and site is not block.jump and site.opcode != "wgmma"
                first = site.operands[0] if site.operands else None
                defines = may_define and type(first) in (Register, Vector)
                sources = (site.guard, *site.operands[defines:])
                for operands, home in ((sources, None), ((first,) * defines, block)):
                    for operand in operands:
                        for leaf in (operand,) if type(operand) is Register else leaves(operand):
                            if type(leaf) is Register:
                                if homes.setdefault(leaf, home) is not block:
                                    homes[leaf] = None
                                spans.setdefault(leaf, [site.id, 0])[1] = site.id
        self.temporaries = {register for register, home in homes.items() if home}
        self.used = {register for register, (first, last) in spans.items() if first != last}
        events = [
            (spans[each][end], end, n, each) for n, each in enumerate(homes) if homes[each] for end in (0, 1)
        ]
        free: dict[tuple[int, bool], list[int]] = defaultdict(list)
        for _, is_end, _, register in sorted(events):
            pool = free[DTYPES[register.type].itemsize, register.type == "pred"]
            if is_end:
                pool.append(self.slots[register])
            elif pool:
                self.slots[register] = pool.pop()
            else:
                self.slot(register)

    def slot(self, register: Register) -> int:
        if register not in self.slots:
            self.slots[register] = len(self.registers)
            self.registers.append(_ZEROS[register.type])
        return self.slots[register]

    def is_temporary(self, register: Register) -> bool:
        return register in self.temporaries

    def is_used(self, register: Register) -> bool:
        return register in self.used

    def place(self, target: Variable | Function) -> tuple[str, Reader]:
        program = self.program
        if isinstance(target, Function):
            return "global", constant(np.array([program.address_of(target)]))
        if target in self.offsets:
            offset = self.offsets[target]
            return "local", lambda batch: np.array([batch.frame.base + offset])
        if target.space == "global":
            return "global", lambda batch: np.array([batch.launch.binding.addresses[target]])
        if target.space == "shared":
            return "shared", constant(np.array([SHARED_BASE + program.offsets[target]]))
        return "const", constant(np.array([program.constants[target]]))

    def _piece(self, block: BasicBlock, targets: list[int]) -> Piece:
        piece = Piece(targets, block.is_latch, block.jump)
        for site in block.body:
            decoding = Decoding(site, self)
            self._append(piece, decoding, decode(decoding))
        if block.jump is None or block.is_latch:
            piece.action = "" if targets else "ret"
            return piece
        decoding = Decoding(block.jump, self)
        piece.action = decoding.opcode
        decoding.flag("uni")
        if piece.action == "brx":
            decoding.choice(["idx"])
            piece.index = decoding.reader(decoding.operands(2)[0], "u32")
        if decoding.modifiers:
            raise decoding.unsupported(f"it does not know .{decoding.modifiers[0][:60]} here")
        if piece.action == "call":
            piece.call = call = _call(decoding)
            if isinstance(call.callee, Function) and call.callee.body is None:
                if call.callee.name not in RUNTIME:
                    raise decoding.unsupported(f"the PTX does not define `{call.callee.name[:200]}`")
                self._append(
                    piece, decoding, [RUNTIME[call.callee.name](decoding, call.arguments, call.results)]
                )
                piece.action = ""
                return piece
        piece.guard = decoding.reader(block.jump.guard, "pred") if block.jump.guard else None
        return piece

    def _append(self, piece: Piece, decoding: Decoding, steps: Sequence[Step]) -> None:
        guard = decoding.site.guard and decoding.reader(decoding.site.guard, "pred")
        if guard and decoding.opcode == "ld":
            steps, guard = [_guarded_load(guard, steps[0], decoding)], None
        piece.steps += [_guarded(guard, step) if guard else step for step in steps]
        piece.sites += [decoding.site] * len(steps)


def _call(decoding: Decoding) -> Call:
    operands = list(decoding.operands(1, 4))
    results = operands.pop(0).items if type(operands[0]) is Vector else ()
    callee, arguments = operands[0], operands[1].items if type(operands[1]) is Vector else ()
    passed = [*arguments, *results]
    if any(type(each) is not Symbol or getattr(each.target, "space", "") != "param" for each in passed):
        raise decoding.unsupported("arguments and results must be .param variables")
    if any(decoding.names.place(each.target)[0] != "local" for each in passed):
        raise decoding.unsupported("a kernel's own parameter must be copied to be passed on")
    is_direct = type(callee) is Symbol and isinstance(callee.target, Function)
    callee = callee.target if is_direct else decoding.reader(callee, "s64")
    call = Call(callee, [each.target for each in arguments], [each.target for each in results])
    if isinstance(callee, Function) and not accepts(callee, call):
        raise decoding.malformed(f"does not match the parameters of `{callee.name[:200]}`")
    return call


def accepts(function: Function, call: Call) -> bool:
    def sizes(*groups: Sequence[Variable]) -> list[list[int]]:
        return [[each.size for each in group] for group in groups]

    return not function.is_kernel and sizes(function.params, function.results) == sizes(
        call.arguments, call.results
    )


def _guarded_load(guard: Reader, step: Step, decoding: Decoding) -> Step:
    run, site, note = _guarded(guard, step), decoding.site, decoding.note_access

    def load(batch: Batch) -> None:
        trace = batch.launch.trace
        if trace and note and site.line in trace.unguarded:
            note(batch)
            batch.launch.trace = None
        try:
            run(batch)
        finally:
            batch.launch.trace = trace

    return load


def _guarded(guard: Reader, step: Step) -> Step:
    def run(batch: Batch) -> None:
        chosen = guard(batch)
        if len(chosen) == 1:
            if chosen[0]:
                step(batch)
            return
        mask, count, keeps = batch.mask, batch.count, batch.keeps_temporaries
        chosen = chosen if count == batch.size else chosen & mask
        if (fewer := int(np.count_nonzero(chosen))) == count:
            step(batch)
        elif fewer:
            batch.activate(chosen, fewer)
            batch.keeps_temporaries = True
            step(batch)
            batch.activate(mask, count)
            batch.keeps_temporaries = keeps

    return run
