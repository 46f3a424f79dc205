"""What the chips do: their limits, shared-memory banks and occupancy."""

from tileexplore.hardware.banks import wavefronts
from tileexplore.hardware.occupancy import blocks_per_sm

__all__ = ["blocks_per_sm", "wavefronts"]
