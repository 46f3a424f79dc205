"""What a block of a compiled kernel takes from the chip."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tileexplore import hardware

if TYPE_CHECKING:
    from tileexplore.runtime.compiled import CompiledKernel

_FIELDS = ("registers_estimate", "registers", "spill_bytes", "shared_bytes", "threads", "blocks_per_sm")


class Resources:
    """For a kernel of several launches, each figure is that of the worst.

    `registers`, `spill_bytes` and `blocks_per_sm` wait for ptxas. The first two are None without it.
    On AMD's targets LLVM reports them, and `details` has its `vgprs`, `agprs`, `sgprs` and `waves_per_simd`.
    On Intel's IGC does, and `details` has its count of `instructions`.
    """

    def __init__(self, compiled: CompiledKernel) -> None:
        self._compiled = compiled

    @property
    def threads(self) -> int:
        return max((function.attrs["threads"] for function in self._compiled.functions), default=0)

    @property
    def shared_bytes(self) -> int:
        return max((function.attrs["shared_bytes"] for function in self._compiled.functions), default=0)

    @property
    def registers_estimate(self) -> int:
        """What ptxas is predicted to report, from Tile IR alone."""
        return max((report.estimate for report in self._compiled.analysis.registers), default=0)

    @property
    def registers(self) -> int | None:
        return max((report.registers for report in self._compiled.ptxas_reports().values()), default=None)

    @property
    def spill_bytes(self) -> int | None:
        return max((report.spill_bytes for report in self._compiled.ptxas_reports().values()), default=None)

    @property
    def blocks_per_sm(self) -> int:
        """Without ptxas, it is for the estimate of registers."""
        reports, counts = self._compiled.ptxas_reports(), []
        for attrs in (function.attrs for function in self._compiled.functions):
            registers = reports[attrs["name"]].registers if reports else self.registers_estimate or 1
            target = self._compiled.target
            counts.append(hardware.blocks_per_sm(target, registers, attrs["threads"], attrs["shared_bytes"]))
        return min(counts, default=0)

    @property
    def details(self) -> dict[str, int]:
        """Of the launch with the most registers."""
        worst = max(
            self._compiled.ptxas_reports().values(), key=lambda report: report.registers, default=None
        )
        return worst.details if worst else {}

    def __repr__(self) -> str:
        figures = {name: getattr(self, name) for name in _FIELDS} | self.details
        return f"Resources({', '.join(f'{name}={figure}' for name, figure in figures.items())})"


class ReportedResources(Resources):
    """Where tileiras makes the schedule, nothing is estimated: each figure is read from the cubin.

    They are of the launches that the latest call makes. `spill_bytes` is a thread's stack frame.
    """

    def _reports(self) -> list[Any]:
        compiled = self._compiled
        reports, symbols = compiled.binary.reports, compiled.generated.entry_names
        return [reports[symbols[name]] for name in compiled.reached(compiled.example)]

    @property
    def threads(self) -> int:
        return max((report.threads for report in self._reports()), default=0)

    @property
    def shared_bytes(self) -> int:
        return max((report.shared_bytes for report in self._reports()), default=0)

    @property
    def registers(self) -> int:
        return max((report.registers for report in self._reports()), default=0)

    registers_estimate = registers

    @property
    def spill_bytes(self) -> int:
        return max((report.spill_bytes for report in self._reports()), default=0)

    @property
    def blocks_per_sm(self) -> int:
        target, reports = self._compiled.target, self._reports()
        return min(
            (hardware.blocks_per_sm(target, r.registers, r.threads, r.shared_bytes) for r in reports),
            default=0,
        )
