"""The kernel explorer. `report.py` builds plain data for one configuration, and static/ draws it."""

from tileexplore.views.explorer.explorer import explore

__all__ = ["explore"]
