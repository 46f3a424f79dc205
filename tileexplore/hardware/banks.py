"""The cost of a warp's shared-memory instruction.

An instruction is served in phases, each for a set of lanes. A phase takes as many wavefronts as the most
distinct words that fall in any one bank.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

INACTIVE = -1  # in place of an address


class Instruction(NamedTuple):
    lane_bytes: int
    lanes: int | None = None  # how many give an address, if not all
    is_plain_load: bool = False
    takes_turns: bool = False  # lanes that want one word do not share a wavefront


INSTRUCTIONS = {
    **{
        f"{verb}.b{8 * size}": Instruction(size, None, verb == "ld")
        for verb in ("ld", "st")
        for size in (1, 2, 4, 8, 16)
    },
    **{f"{verb}matrix.x{n}": Instruction(16, 8 * n) for verb in ("ld", "st") for n in (1, 2, 4)},
    **{f"atom.b{8 * size}": Instruction(size, takes_turns=True) for size in (4, 8)},
}


@dataclass(frozen=True, kw_only=True)
class BankRule:
    """Addresses are arrays of bytes, with a row for each instruction and a column for each lane."""

    count: int
    word: int  # bytes
    # The lanes of each phase, by instruction. Else, runs of lanes that fill the banks.
    phases: Mapping[str, Sequence[Sequence[int]]] = field(default_factory=dict)
    # Two phases of a wide load merge if each lane has the address of the lane that is one of these XORs away.
    partners: tuple[int, ...] = ()
    borrowed_from: str | None = None  # the GPU that it was measured on, if that is of another kind
    source: str | None = None  # what it rests on, if it was never measured

    @property
    def row_bytes(self) -> int:
        """One word in each bank."""
        return self.count * self.word

    def lane_phases(self, op: str, addresses: Any) -> Any:
        """The phase that serves each lane."""
        instruction, lanes = INSTRUCTIONS[op], np.arange(addresses.shape[1])
        found = lanes // (self.row_bytes // max(instruction.lane_bytes, self.word))
        for phase, members in enumerate(self.phases.get(op, ())):
            found[list(members)] = phase
        paired = np.zeros(len(addresses), bool)
        for distance in (
            self.partners if instruction.is_plain_load and instruction.lane_bytes > self.word else ()
        ):
            partner = addresses[:, lanes ^ distance]
            paired |= ((partner == addresses) | (partner == INACTIVE) | (addresses == INACTIVE)).all(axis=1)
        return found >> paired[:, None]

    def phase_costs(self, op: str, addresses: Any) -> Any:
        """The wavefronts of each row's phases, with 0 for one that is absent or empty."""
        (rows, lanes), instruction = addresses.shape, INSTRUCTIONS[op]
        most = max([-(-lanes * 16 // self.row_bytes), *map(len, self.phases.values())])
        phases = most * np.arange(rows)[:, None] + self.lane_phases(op, addresses)
        active = (addresses != INACTIVE) & (np.arange(lanes) < (instruction.lanes or lanes))
        # Aligned wide accesses overlap wholly or not at all, so each lane's first word stands for it.
        words = (phases << 40 | addresses // self.word)[active]
        words = words if instruction.takes_turns else np.unique(words)
        banks = (words >> 40) * self.count + words % 2**40 % self.count
        per_bank = np.bincount(banks, minlength=rows * most * self.count)
        return per_bank.reshape(rows, most, self.count).max(axis=2, initial=0)
