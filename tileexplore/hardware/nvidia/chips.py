"""NVIDIA's chips. The limits are from the CUDA programming guide's table."""

from __future__ import annotations

from dataclasses import replace

from tileexplore.hardware.nvidia.banks import H100_BANKS, LANES
from tileexplore.hardware.nvidia.instructions import MMA_SYNC, WGMMA
from tileexplore.hardware.target import KIB, Target

RESERVED_SHARED_BYTES = KIB
_SINCE_HOPPER = ("stmatrix", "red.vector", "tma", "setmaxnreg")


def _chip(version: int, example: str, sms: int, shared_kib: int, threads: int, blocks: int) -> Target:
    return Target(
        name=f"sm_{version}",
        family="nvidia",
        example=example,
        sms=sms,
        lanes=LANES,
        shared_bytes_per_sm=shared_kib * KIB,
        threads_per_sm=threads,
        max_blocks_per_sm=blocks,
        banks=replace(H100_BANKS, borrowed_from="H100"),
        features=frozenset({"cp.async", "ldmatrix", "red.f16x2", *(_SINCE_HOPPER if version >= 90 else ())}),
        mma=(MMA_SYNC,),
        reserved_shared_bytes=RESERVED_SHARED_BYTES,
    )


_HOPPER = _chip(90, "H100", 132, 228, 2048, 32)
HOPPER = replace(
    _HOPPER,
    banks=H100_BANKS,
    has_run=True,
    features=_HOPPER.features | {"clusters"},  # later chips have them too, but go without
    mma=(WGMMA, MMA_SYNC),
)
TARGETS = (
    _chip(80, "A100", 108, 164, 2048, 32),
    _chip(86, "RTX 3090", 82, 100, 1536, 16),
    _chip(87, "Jetson AGX Orin", 16, 164, 1536, 16),
    _chip(89, "RTX 4090", 128, 100, 1536, 24),
    HOPPER,
    _chip(100, "B200", 148, 228, 2048, 32),
    _chip(103, "B300", 148, 228, 2048, 32),
    _chip(110, "Jetson AGX Thor", 20, 228, 1536, 24),
    _chip(120, "RTX 5090", 170, 100, 1536, 24),
    _chip(121, "DGX Spark", 48, 100, 1536, 24),
)


def version(target: Target) -> int:
    """Its compute capability, as 90 for 9.0."""
    return int(target.name.removeprefix("sm_"))


def architecture(target: Target) -> str:
    """NVRTC's name for it: wgmma and setmaxnreg exist only in the "a" variant."""
    return f"{target.name}a" if target.has("setmaxnreg") else target.name


def runs_on(target: Target, gpu_version: int) -> bool:
    """A GPU runs the code of older chips, compiled anew for itself, unless that needs wgmma."""
    if target.family != "nvidia":
        return False
    return version(target) == gpu_version if target.has(WGMMA.name) else version(target) <= gpu_version
