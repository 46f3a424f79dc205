"""The chips that we compile for, and their tensor-core instructions, by name."""

from __future__ import annotations

from dataclasses import replace

from tileexplore.errors import ArgumentError
from tileexplore.hardware.amd import chips as amd
from tileexplore.hardware.gpus import GPUS, Gpu, named_in
from tileexplore.hardware.intel import chips as intel
from tileexplore.hardware.nvidia import chips
from tileexplore.hardware.target import Target

TARGETS = {target.name: target for target in (*chips.TARGETS, *amd.TARGETS, *intel.TARGETS)}
DEFAULT_TARGET = chips.HOPPER  # where there is no GPU. The time models are fitted to it
MMAS = {each.name: each for target in TARGETS.values() for each in target.mma}
FEATURES = frozenset(MMAS).union(*(target.features for target in TARGETS.values()))


def find_target(name: str | Target) -> Target:
    if isinstance(name, Target):
        return name
    if isinstance(name, str) and name in TARGETS:
        return TARGETS[name]
    gpus = {gpu.name.lower(): gpu for gpu in GPUS.values() if gpu.target in TARGETS}
    if not isinstance(name, str) or (gpu := gpus.get(name.lower())) is None:
        examples = ", ".join(gpu.name for gpu in gpus.values())
        raise ArgumentError(
            f"target must be one of {', '.join(TARGETS)}, got {name!r}. These GPUs will do too: {examples}"
        )
    return replace(TARGETS[gpu.target], example=gpu.name, sms=gpu.sms, alias=gpu.name)


def gpu_of(target: Target) -> Gpu:
    """Whose figures its times are predicted from, with the target's own count of SMs."""
    return (named_in(target.example, target.name) or GPUS[DEFAULT_TARGET.example])._replace(sms=target.sms)


def names_in(family: str) -> list[str]:
    return [name for name, target in TARGETS.items() if target.family == family]


def spellings(family: str | None = None) -> list[str]:
    """What `target=` takes: the targets, then the GPUs."""
    names = names_in(family) if family else list(TARGETS)
    return [*names, *(gpu.name for gpu in GPUS.values() if gpu.target in names)]


def names_with(feature: str) -> str:
    """For a message."""
    return " and ".join(name for name, target in TARGETS.items() if target.has(feature))
