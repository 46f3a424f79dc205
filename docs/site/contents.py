"""The sidebar and the README's tables, from `manual.CONTENTS`. The pages themselves hold no Sphinx syntax."""

from __future__ import annotations

import posixpath
from pathlib import Path

from tileexplore import manual

ROOT = Path(__file__).parents[2]


def add(source: Path) -> None:
    docs = source / "docs"
    for caption, names in manual.CONTENTS.items():
        pages = [docs / f"{name}.md" for name in names]
        _append_tree(source / "index.md", pages, source, f":caption: {caption}")
    for page in docs.glob("*.md"):
        _append_tree(page, manual.subpages(page), source)
    lessons = sorted((source / "notebooks").glob("*.ipynb"))
    _append_tree(source / "notebooks" / "README.md", lessons, source)


def readme_tables() -> str:
    tables = []
    for caption, names in manual.CONTENTS.items():
        rows = [f"| {_link(name)} | {topic} |" for name, topic in names.items()]
        tables.append("\n".join([f"| {caption} | |", "|---|---|", *rows]))
    return "\n\n".join(tables) + "\n"


def _link(name: str) -> str:
    path = posixpath.normpath(f"docs/{name}.md")
    return f"[{manual.title(ROOT / path)}]({path})"


def _append_tree(parent: Path, pages: list[Path], source: Path, option: str = "") -> None:
    names = [page.resolve().relative_to(source.resolve()).with_suffix("").as_posix() for page in pages]
    if names:
        lines = ["", "```{toctree}", ":hidden:", option, "", *(f"/{name}" for name in names), "```", ""]
        with parent.open("a", encoding="utf-8") as file:
            file.write("\n".join(lines))
