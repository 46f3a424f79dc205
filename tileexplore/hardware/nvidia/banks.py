"""The H100's bank rule, which gives all 1,336 counts measured on it. No other chip has been measured."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral

import numpy as np

from tileexplore.errors import ArgumentError
from tileexplore.hardware.banks import INACTIVE, INSTRUCTIONS, BankRule

LANES = 32
H100_BANKS = BankRule(count=32, word=4, partners=(1, 2))


def wavefronts(op: str, addresses: Iterable[int | None]) -> int:
    """Shared-memory wavefronts of one warp instruction, as on an H100.

    `op` is "ld.b8" to "ld.b128", "st.b8" to "st.b128", or "ldmatrix" or "stmatrix" with ".x1", ".x2"
    or ".x4". `addresses` has a byte offset for each of the 32 lanes, or None for an inactive one.

    >>> wavefronts("ld.b32", [128 * lane for lane in range(32)])
    32
    """
    if not isinstance(op, str) or op not in INSTRUCTIONS:
        raise ArgumentError(f"op must be one of {', '.join(INSTRUCTIONS)}, got {op!r}")
    size, lanes = INSTRUCTIONS[op].lane_bytes, INSTRUCTIONS[op].lanes or LANES
    if not isinstance(addresses, Iterable):
        raise ArgumentError(f"{op} needs {LANES} addresses, got {addresses!r}")
    given = list(addresses)
    if len(given) not in (lanes, LANES):
        raise ArgumentError(f"{op} needs {LANES} addresses, got {len(given)}")
    row = np.full((1, LANES), INACTIVE)
    for lane, address in enumerate(given[:lanes]):
        if address is None:
            continue
        if not isinstance(address, Integral) or not 0 <= int(address) < 2**32 or address % size:
            raise ArgumentError(
                f"{op} needs offsets from 0 that are multiples of {size}, but lane {lane} has {address!r}"
            )
        row[0, lane] = address
    return int(H100_BANKS.phase_costs(op, row).sum())
