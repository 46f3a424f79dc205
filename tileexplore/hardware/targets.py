"""The chips that we compile for, and their tensor-core instructions, by name."""

from __future__ import annotations

from tileexplore.errors import ArgumentError
from tileexplore.hardware.amd import chips as amd
from tileexplore.hardware.nvidia import chips
from tileexplore.hardware.target import Target

TARGETS = {target.name: target for target in (*chips.TARGETS, *amd.TARGETS)}
DEFAULT_TARGET = chips.HOPPER  # where there is no GPU. The time models are fitted to it
MMAS = {each.name: each for target in TARGETS.values() for each in target.mma}
FEATURES = frozenset(MMAS).union(*(target.features for target in TARGETS.values()))


def find_target(name: str | Target) -> Target:
    if isinstance(name, Target):
        return name
    if not isinstance(name, str) or name not in TARGETS:
        raise ArgumentError(f"target must be one of {', '.join(TARGETS)}, got {name!r}")
    return TARGETS[name]


def names_in(family: str) -> list[str]:
    return [name for name, target in TARGETS.items() if target.family == family]


def names_with(feature: str) -> str:
    """For a message."""
    return " and ".join(name for name, target in TARGETS.items() if target.has(feature))
