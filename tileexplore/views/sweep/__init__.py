"""Live plots of a sweep. figures.py draws them with matplotlib, and static/ puts them in the page.

`plots` is the view of results, and `live` runs a sweep behind it. They may import `bench` and the explorer,
and load matplotlib only when they first draw.
"""

from tileexplore.views.sweep.live import sweep

__all__ = ["sweep"]
