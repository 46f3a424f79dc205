"""The published figures of particular GPUs. Several may share a target, and differ only in their speed."""

from __future__ import annotations

import re
from typing import NamedTuple


class Gpu(NamedTuple):
    """Rates are dense, and of one SM in one cycle. A product of 16-bit floats is summed in float32."""

    name: str
    target: str
    sms: int
    gigahertz: float  # its highest
    dram_terabytes: float  # a second
    l2_megabytes: float
    tensor_flops: int  # of 16-bit operands. 8-bit ones give twice as many, and tf32 half
    float32_flops: int
    float64_flops: int
    rated_gigahertz: float | None = None  # at which its maker quotes the tensor cores, if that is lower

    @property
    def hertz(self) -> float:
        return self.gigahertz * 1e9

    @property
    def tensor_flops_per_second(self) -> float:
        return self.tensor_flops * self.sms * (self.rated_gigahertz or self.gigahertz) * 1e9

    @property
    def dram_bytes_per_second(self) -> float:
        return self.dram_terabytes * 1e12


GPUS = {
    gpu.name: gpu
    for gpu in (
        Gpu("A100", "sm_80", 108, 1.41, 2.039, 40, 2048, 128, 64),
        Gpu("RTX 3090", "sm_86", 82, 1.695, 0.936, 6, 512, 256, 4),
        Gpu("Jetson AGX Orin", "sm_87", 16, 1.3, 0.2048, 4, 2048, 256, 4),
        Gpu("RTX 4090", "sm_89", 128, 2.52, 1.008, 72, 512, 256, 4),
        Gpu("L40S", "sm_89", 142, 2.52, 0.864, 96, 1024, 256, 4),
        Gpu("H100", "sm_90", 132, 1.98, 3.35, 50, 4096, 256, 128, 1.83),
        Gpu("H100 PCIe", "sm_90", 114, 1.755, 2.0, 50, 4096, 256, 128, 1.62),
        Gpu("H200", "sm_90", 132, 1.98, 4.8, 50, 4096, 256, 128, 1.83),
        Gpu("B200", "sm_100", 148, 1.965, 8.0, 126, 8192, 256, 128, 1.86),
        Gpu("B300", "sm_103", 148, 1.965, 8.0, 126, 8192, 256, 4, 1.86),
        Gpu("Jetson AGX Thor", "sm_110", 20, 1.575, 0.273, 32, 8192, 256, 4),
        Gpu("RTX 5090", "sm_120", 170, 2.41, 1.792, 96, 512, 256, 4),
        Gpu("DGX Spark", "sm_121", 48, 2.5, 0.273, 24, 1024, 256, 4),
        Gpu("MI300X", "gfx942", 304, 2.1, 5.3, 256, 2048, 256, 128),
        Gpu("Max 1550", "pvc", 128, 1.6, 3.277, 408, 4096, 256, 256),
    )
}


def with_article(device: str) -> str:
    """As in "an H200", of a driver's name for one too."""
    known = (name for name in GPUS if re.search(rf"\b{name}\b", device, re.IGNORECASE))
    name = max(known, key=len, default=device)
    return f"{'an' if re.match('[AEIO]|[FHLMNRSX][A-Z0-9]', name) else 'a'} {name}"


def named_in(description: str, target: str) -> Gpu | None:
    """The GPU of this target that a driver's or a target's name for one stands for."""
    found = (gpu for gpu in GPUS.values() if gpu.target == target and gpu.name.lower() in description.lower())
    return max(found, key=lambda gpu: len(gpu.name), default=None)
