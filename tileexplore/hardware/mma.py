"""A tensor-core instruction, which computes acc + a @ b for one small tile."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tileexplore.dtypes import DType
from tileexplore.linear.digits import Layout


@dataclass(frozen=True, eq=False, kw_only=True)
class Mma:
    name: str  # as a dot's `instruction` attribute has it
    warps: int  # that issue one together, each for the next rows
    accumulator: Layout  # one warp's fragment, at the fewest columns
    operand: Callable[[int, int], Layout]  # one warp's fragment of a (0) or b (1), by the bytes of an element
    depth_bytes: int  # along k
    dtypes: tuple[DType, ...]  # of a and b. float32 stands for tf32
    widened: Mapping[DType, DType] = field(default_factory=dict)  # others, and what holds each exactly
    coarse: tuple[DType, ...] = ()  # those whose products it sums in fewer bits than float32 has
    is_exact: bool = False  # it reads all of a float32, and not just tf32's bits
    most_columns: int | None = None  # if one instruction takes all of a warp's columns
    integer_columns: int | None = None  # their step, if it is larger for integers
    a_from: tuple[str, ...] = ("reg",)
    b_from: tuple[str, ...] = ("reg",)
    transposes: tuple[int, ...] = ()  # bytes of the elements that it can read from shared memory across k
    is_async: bool = False  # the warps go on, and wait for it later

    @property
    def warp_rows(self) -> int:
        return self.accumulator.span(0)

    @property
    def rows(self) -> int:
        return self.warp_rows * self.warps

    @property
    def columns(self) -> int:
        return self.accumulator.span(1)

    @property
    def reads_shared(self) -> bool:
        return "shared" in self.b_from

    def depth(self, dtype: DType) -> int:
        return self.depth_bytes // dtype.itemsize

    def needs_k_major(self, dtype: DType) -> bool:
        """Whether an operand in shared memory must be contiguous along k."""
        return self.reads_shared and dtype.itemsize not in self.transposes
