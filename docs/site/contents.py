"""The sidebar. It is added here so that the pages themselves hold no Sphinx syntax."""

from __future__ import annotations

import re
from pathlib import Path

# Each pattern is a page of docs/. One that none matches goes under "More".
SECTIONS = {
    "Start": "install concepts ../notebooks/README coming-from troubleshooting",
    "Write and run": "language running library torch distributed distributed-*",
    "Understand": "explorer diagnostics registers barriers simulator layouts layout-views",
    "Tune": "scheduling clusters fusion benchmarking performance",
    "Reference": "api ir limits ../CHANGELOG architecture extending",
}


def add(source: Path) -> None:
    docs = source / "docs"
    sections = {
        caption: [page.resolve() for name in names.split() for page in sorted(docs.glob(f"{name}.md"))]
        for caption, names in SECTIONS.items()
    }
    listed = {page for pages in sections.values() for page in pages}
    sections["More"] = sorted({page.resolve() for page in docs.glob("*.md")} - listed)
    for caption, pages in sections.items():
        _append_tree(source / "index.md", pages, source, f":caption: {caption}")
    for page in docs.glob("*.md"):
        if (folder := page.with_suffix("")).is_dir():
            _append_tree(page, _in_linked_order(page, list(folder.glob("*.md"))), source)
    lessons = sorted((source / "notebooks").glob("*.ipynb"))
    _append_tree(source / "notebooks" / "README.md", lessons, source)


def _in_linked_order(parent: Path, children: list[Path]) -> list[Path]:
    linked = re.findall(rf"\({parent.stem}/([\w-]+\.md)", parent.read_text(encoding="utf-8"))
    return sorted(children, key=lambda page: ([*linked, page.name].index(page.name), page.name))


def _append_tree(parent: Path, pages: list[Path], source: Path, option: str = "") -> None:
    names = [page.resolve().relative_to(source.resolve()).with_suffix("").as_posix() for page in pages]
    if names:
        lines = ["", "```{toctree}", ":hidden:", option, "", *(f"/{name}" for name in names), "```", ""]
        with parent.open("a", encoding="utf-8") as file:
            file.write("\n".join(lines))
