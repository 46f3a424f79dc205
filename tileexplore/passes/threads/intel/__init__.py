"""Rules for Intel's own instructions. Importing it registers them."""

from tileexplore.passes.threads.intel import barriers, matrix

__all__ = ["barriers", "matrix"]
