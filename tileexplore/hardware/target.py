"""All that the compiler, the diagnostics and the simulator know of a chip."""

from __future__ import annotations

from dataclasses import dataclass, field

from tileexplore.hardware.banks import BankRule
from tileexplore.hardware.mma import Mma

KIB = 1024


@dataclass(frozen=True, kw_only=True)
class Target:
    """A GPU that is present has one of its own, with the limits that its driver reports."""

    name: str
    family: str  # picks the lowering rules and the code generator
    example: str  # a well-known GPU of this kind
    sms: int  # in that GPU
    lanes: int = field(repr=False)  # of a warp
    shared_bytes_per_sm: int
    threads_per_sm: int
    max_blocks_per_sm: int
    banks: BankRule = field(repr=False, hash=False)
    features: frozenset[str] = field(default=frozenset(), repr=False)  # only those that we use
    mma: tuple[Mma, ...] = field(default=(), repr=False, hash=False)  # the fastest first
    max_threads_per_block: int = field(default=1024, repr=False)
    registers_per_sm: int = field(default=65536, repr=False)
    max_registers_per_thread: int = field(default=255, repr=False)
    accumulator_registers: int = field(default=128, repr=False)  # that a thread should hold at most
    register_step: int = field(default=8, repr=False)  # a thread's registers are rounded up to this
    reserved_shared_bytes: int = field(default=0, repr=False)  # the driver's own part of each block's
    shared_step: int = field(default=128, repr=False)  # a block's shared memory is rounded up to this
    shared_sizes: tuple[int, ...] = field(default=(), repr=False)  # or to one of these, if it has any
    sm_name: str = field(default="SM", repr=False)  # in its maker's words
    has_run: bool = field(default=False, repr=False)  # whether our code for it has been tested on such a chip

    alias: str | None = field(default=None, repr=False, compare=False)  # a GPU's name, if a call gave that

    @property
    def spelling(self) -> str:
        """What `target=` takes for it."""
        return self.alias or self.name

    def has(self, feature: str) -> bool:
        """A tensor-core instruction's name counts as a feature."""
        return feature in self.features or any(each.name == feature for each in self.mma)

    @property
    def caveat(self) -> str:
        """For wherever its figures are shown."""
        if self.has_run:
            return ""
        return f"Our code for {self.name} has never run on that hardware, and predicted times are unfitted."

    @property
    def shared_bytes_per_block(self) -> int:
        return self.shared_bytes_per_sm - self.reserved_shared_bytes
