"""The kernel explorer. `opening` takes the user's call, and `explorer` is the view, with its `controls`.

`variants` keeps a `report` for each configuration: parts of plain data, which `tabs/` makes and static/
draws. `stored` and `export` write reports out. These know a kernel only as an `Explorable`, and import no IR.
`native/` is the `Explorable` of our own kernels. `trace_view` shows a trace with no kernel.
"""

from tileexplore.views.explorer import trace_view  # noqa: F401  (for `show`)
from tileexplore.views.explorer.opening import explore

__all__ = ["explore"]
