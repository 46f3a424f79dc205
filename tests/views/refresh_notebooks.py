"""Runs the lessons and stores their outputs: `python -m tests.views.refresh_notebooks [NOTEBOOK ...]`.

The docs site shows what is stored, and nbval compares it. A stored picture holds its JavaScript, so run this
after a change to a view, to the IR or to a message. A lesson that fails is reported and left as it was.
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellControlSignal, DeadKernelError

from support.browser import ROOT

# A live explorer's HTML holds one configuration. The stored one is a saved page, whose controls work.
EXPLORERS_AS_PAGES = """
def _as_page(explorer):
    import pathlib, tempfile
    with tempfile.TemporaryDirectory() as folder:
        explorer.save(path := pathlib.Path(folder, "page.html"), limit=_configurations)
        body = path.read_text(encoding="utf-8").partition("<body>")[2].rpartition("</body>")[0]
    return {"text/plain": repr(explorer), "text/html": body.strip()}

get_ipython().display_formatter.mimebundle_formatter.for_type_by_name(
    "tileexplore.views.explorer.explorer", "Explorer", _as_page
)
"""


def run(notebook, folder):
    options = {"store_widget_state": False, "record_timing": False, "coalesce_streams": True}
    client = NotebookClient(notebook, timeout=600, startup_timeout=120, **options)
    # What is stored is what a machine with no GPU prints, as in CI.
    no_gpu = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    with client.setup_kernel(cwd=folder, env=no_gpu, stderr=subprocess.DEVNULL):
        client.wait_for_reply(client.kc.execute(EXPLORERS_AS_PAGES, silent=True))
        for index, cell in enumerate(notebook.cells):
            # A cell whose page would be too large says how many configurations it may hold.
            limit = f"_configurations = {cell.metadata.get('configurations', 8)}"
            client.wait_for_reply(client.kc.execute(limit, silent=True))
            client.execute_cell(cell, index, execution_count=client.code_cells_executed + 1)


def is_progress_bar(output):
    return output.get("name") == "stderr" and "\r" in output.text


def refresh(path):
    """Returns what went wrong, if anything did."""
    notebook = nbformat.read(path, as_version=4)
    try:
        run(notebook, path.parent)
    except (CellControlSignal, DeadKernelError) as error:
        return re.sub(r"\x1b\[[\d;]*m", "", str(error))
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [output for output in cell.outputs if not is_progress_bar(output)]
        for output in cell.outputs:
            if output.output_type == "error" or output.get("name") == "stderr":  # as when a display fails
                return f"{cell.source}\n{output.get('text') or output.evalue}"
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)
    return None


def main(paths):
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    failures = 0
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for path, problem in zip(paths, pool.map(refresh, paths), strict=True):
            failures += problem is not None
            print(
                f"{path.name}: " + (f"FAILED\n{problem}" if problem else f"{path.stat().st_size // 1000} kB")
            )
    return f"{failures} of {len(paths)} notebooks failed" if failures else 0


if __name__ == "__main__":
    sys.exit(main([Path(name).resolve() for name in sys.argv[1:]] or sorted(ROOT.glob("notebooks/*.ipynb"))))
