"""Rules for AMD's own instructions. Importing it registers them."""

from tileexplore.passes.threads.amd import matrix

__all__ = ["matrix"]
