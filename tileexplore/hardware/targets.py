"""The chips that we compile for. Limits are from the CUDA programming guide's table.

A GPU that is present has a Target of its own, with the limits that its driver reports: see runtime/driver.py.
"""

from __future__ import annotations

from dataclasses import dataclass

from tileexplore.errors import ArgumentError

KIB = 1024
WARP_SIZE = 32
MAX_THREADS_PER_BLOCK = 1024
MAX_REGISTERS_PER_THREAD = 255
REGISTERS_PER_SM = 65536
RESERVED_SHARED_BYTES = KIB  # the driver's own part of each block's shared memory


@dataclass(frozen=True)
class Target:
    name: str
    example: str  # a well-known GPU of this kind
    sms: int  # in that GPU
    shared_bytes_per_sm: int
    threads_per_sm: int
    max_blocks_per_sm: int

    @property
    def version(self) -> int:
        return int(self.name.removeprefix("sm_"))

    @property
    def uses_wgmma(self) -> bool:
        return self.name == "sm_90"

    @property
    def uses_tma(self) -> bool:
        return self.name == "sm_90"

    @property
    def has_stmatrix(self) -> bool:
        return self.version >= 90

    @property
    def architecture(self) -> str:
        """NVRTC's name for it: wgmma exists only in the "a" variant."""
        return f"{self.name}a" if self.uses_wgmma else self.name

    @property
    def shared_bytes_per_block(self) -> int:
        return self.shared_bytes_per_sm - RESERVED_SHARED_BYTES


TARGETS = {
    target.name: target
    for target in (
        Target("sm_80", "A100", 108, 164 * KIB, 2048, 32),
        Target("sm_86", "RTX 3090", 82, 100 * KIB, 1536, 16),
        Target("sm_87", "Jetson AGX Orin", 16, 164 * KIB, 1536, 16),
        Target("sm_89", "RTX 4090", 128, 100 * KIB, 1536, 24),
        Target("sm_90", "H100", 132, 228 * KIB, 2048, 32),
        Target("sm_100", "B200", 148, 228 * KIB, 2048, 32),
        Target("sm_103", "B300", 148, 228 * KIB, 2048, 32),
        Target("sm_110", "Jetson AGX Thor", 20, 228 * KIB, 1536, 24),
        Target("sm_120", "RTX 5090", 170, 100 * KIB, 1536, 24),
        Target("sm_121", "DGX Spark", 48, 100 * KIB, 1536, 24),
    )
}


def find_target(name: str | Target) -> Target:
    if isinstance(name, Target):
        return name
    if not isinstance(name, str) or name not in TARGETS:
        raise ArgumentError(f"target must be one of {', '.join(TARGETS)}, got {name!r}")
    return TARGETS[name]
