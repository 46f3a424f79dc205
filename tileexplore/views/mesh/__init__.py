"""Views of a mesh: who holds what, who sends what to whom, when, and how that scales.

`view` puts together what `placement`, `timeline` and `scaling` make of `analysis.mesh`'s trace, and static/
draws it. They may import `distributed` and what lies below it, but not the explorer.
"""

from tileexplore.views.mesh.view import show_kernel

__all__ = ["show_kernel"]
