"""Live plots of a sweep. figures.py draws them with matplotlib, and static/ puts them in the page."""

from tileexplore.views.sweep.live import sweep

__all__ = ["sweep"]
