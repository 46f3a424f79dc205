"""The kernel language, and the front end that turns it into Graph IR.

ops/       the functions that kernels call, such as `te.load`; `values` and `promotion` have their types
source/    finds a function's text, in a file or a notebook
frontend/  walks that text, and builds IR through `context`
guards/    tracks what a compilation read from outside the kernel

It imports `ir` and the layers below that, and no pass.
"""

# ruff: noqa: F403

from typing import TYPE_CHECKING

from tileexplore.lang.ops.arithmetic import *
from tileexplore.lang.ops.atomics import *
from tileexplore.lang.ops.disjoint import *
from tileexplore.lang.ops.explicit import *
from tileexplore.lang.ops.loops import *
from tileexplore.lang.ops.memory import *
from tileexplore.lang.ops.printing import *
from tileexplore.lang.ops.ptx import *
from tileexplore.lang.ops.random import *
from tileexplore.lang.ops.reductions import *
from tileexplore.lang.ops.slices import *
from tileexplore.lang.ops.softmax import *
from tileexplore.lang.ops.sorting import *
from tileexplore.lang.ops.tiles import *

# Type checkers cannot evaluate this, and would take it to be empty. Without it they follow the stars.
if not TYPE_CHECKING:
    __all__ = sorted(name for name, value in dict(globals()).items() if callable(value))
