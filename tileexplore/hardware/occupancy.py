"""How many blocks one SM holds, counted as the driver counts them."""

from __future__ import annotations

from numbers import Integral

from tileexplore.errors import ArgumentError
from tileexplore.hardware.target import Target
from tileexplore.hardware.targets import find_target

PARTITIONS = 4  # each has its own quarter of the register file, and whole warps
REGISTER_STEP = 8


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def block_limits(target: Target, registers: int, threads: int, shared_bytes: int) -> dict[str, int]:
    """The blocks that each resource would allow, were it the only limit."""
    warps = -(-threads // target.lanes)
    warp_registers = round_up(max(registers, 1), target.register_step) * target.lanes
    by_registers = target.registers_per_sm // PARTITIONS // warp_registers * PARTITIONS // warps
    shared = round_up(max(shared_bytes + target.reserved_shared_bytes, 1), target.shared_step)
    shared = next((size for size in target.shared_sizes if size >= shared), shared)
    return {
        "registers": by_registers if registers <= target.max_registers_per_thread else 0,
        "shared memory": target.shared_bytes_per_sm // shared,
        "threads": target.threads_per_sm // target.lanes // warps
        if threads <= target.max_threads_per_block
        else 0,
        "blocks": target.max_blocks_per_sm,
    }


def register_limit(target: Target, threads: int) -> int:
    """The most registers that a thread can have, if a block of this size is to fit at all."""
    warps_per_partition = -(-threads // (target.lanes * PARTITIONS))
    share = target.registers_per_sm // PARTITIONS // warps_per_partition // target.lanes
    return min(share // target.register_step * target.register_step, target.max_registers_per_thread)


def blocks_per_sm(target: str | Target, registers: int, threads: int, shared_bytes: int) -> int:
    """Resident blocks of a kernel with these registers a thread, threads and shared bytes a block."""
    for name, value, least in (
        ("registers", registers, 0),
        ("threads", threads, 1),
        ("shared_bytes", shared_bytes, 0),
    ):
        if not isinstance(value, Integral) or value < least:
            raise ArgumentError(f"{name} must be a whole number from {least}, got {value!r}")
    return int(min(block_limits(find_target(target), registers, threads, shared_bytes).values()))
