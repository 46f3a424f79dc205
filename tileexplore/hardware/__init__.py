"""What the chips do, as data: limits, features, shared-memory banks, tensor-core instructions and occupancy.

`target`, `banks` and `mma` say what a chip can be; each family's folder fills them in, and `targets` lists
them all. Nothing outside a family's folder asks for a chip by name. It imports only `linear` and the basics.
"""

from tileexplore.hardware.nvidia.banks import wavefronts
from tileexplore.hardware.occupancy import blocks_per_sm

__all__ = ["blocks_per_sm", "wavefronts"]
