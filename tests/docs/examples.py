"""Runs the manual's Python blocks. A `text` block right after one is its output, with `...` for any text.

`python -m tests.docs.examples [PAGE ...]` rewrites the outputs that no longer match.
"""

import contextlib
import doctest
import io
import linecache
import re
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(
    r"^```python\n(?P<code>(?:.*\n)*?)```\n(?:\n```text\n(?P<output>(?:.*\n)*?)```\n)?", re.MULTILINE
)

# Blocks that hold one of these are excerpts, need a GPU, or would take longer than all the rest.
NOT_RUN = (
    "scores(j)",
    "assert Y.shape[0] == 2 * n",
    "torch.cuda",
    "nsight.measure",
    "torch.compile",
    "world.run(main)",
)


def pages():
    """Those whose first block has an import."""

    def runs(page):
        blocks = _blocks(page)
        return blocks and re.search(r"^import ", blocks[0]["code"], re.MULTILINE)

    return list(filter(runs, [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]))


def _blocks(page):
    """Those at a prompt are doctests: see tests/layout/test_manual.py."""
    blocks = BLOCK.finditer(page.read_text(encoding="utf-8"))
    return [block for block in blocks if not any(mark in block["code"] for mark in (">>> ", *NOT_RUN))]


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def run(page):
    """Each block that is run, and what it printed. A page's blocks share their names."""
    space = {"__name__": "example"}
    results = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for number, block in enumerate(_blocks(page)):
            code = block["code"]
            file = f"example{number or ''}.py"
            Path(file).write_text(code, encoding="utf-8")
            linecache.cache.pop(file, None)
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(code, file, "exec"), space)
            results.append((block, printed.getvalue()))
    return results


def matches(block, printed):
    return block["output"] is None or doctest.OutputChecker().check_output(
        block["output"], printed, doctest.ELLIPSIS
    )


def refresh(page):
    old = new = page.read_text(encoding="utf-8")
    for block, printed in reversed(run(page)):
        if not matches(block, printed):
            new = new[: block.start("output")] + printed + new[block.end("output") :]
    if new != old:
        page.write_text(new, encoding="utf-8")
        print(f"{name_of(page)}: outputs rewritten")


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or pages():
        refresh(page)
