"""Rules for Intel's own instructions. Importing it registers them."""

from tileexplore.passes.threads.intel import matrix

__all__ = ["matrix"]
