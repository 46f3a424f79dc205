"""Runs notebooks and stores their outputs: `python -m tests.views.refresh_notebooks [NOTEBOOK ...]`.

A stored picture holds its JavaScript, so nbval wants this after a change in tileexplore/views/static.
"""

import sys
from pathlib import Path

import nbclient
import nbformat

from tests.views.browser import ROOT


def refresh(path):
    notebook = nbformat.read(path, as_version=4)
    options = {"store_widget_state": False, "record_timing": False, "coalesce_streams": True}
    nbclient.execute(notebook, cwd=path.parent, **options)
    for cell in notebook.cells:
        if any(
            "Explorer of" in output.get("data", {}).get("text/html", "") for output in cell.get("outputs", [])
        ):
            # It is large, and differs with the GPU. nbval still runs a cell that has no count.
            cell.outputs, cell.execution_count = [], None
        for output in cell.get("outputs", []):
            # Without its state a widget shows an error. The HTML beside it works.
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in list(map(Path, sys.argv[1:])) or sorted(ROOT.glob("notebooks/**/[0-9]*.ipynb")):
        refresh(path)
        print(f"{path.name}: {path.stat().st_size // 1000} kB")
