"""Builds the site: `python -m docs.site`.

The manual is plain Markdown that reads well with no build. This copies it and the course to a new folder,
in the repository's own layout so that their links hold, adds what is generated, and runs Sphinx there.
"""

from __future__ import annotations

import gc
import shutil
import sys
import tempfile
from pathlib import Path

from docs.site import api, concept_map, contents, course, ir
from tileexplore.manual import SITE

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def stage(source: Path) -> None:
    shutil.copytree(ROOT / "docs", source / "docs", ignore=shutil.ignore_patterns("site"))
    shutil.copy(ROOT / "README.md", source / "index.md")
    shutil.copy(ROOT / "CHANGELOG.md", source)
    course.write(ROOT / "notebooks", source / "notebooks")
    api.fill(source / "docs" / "api")
    ir.write(source / "docs" / "ir")
    concept_map.fill(source / "docs" / "concepts.md")
    for page in source.glob("docs/diagnostics/*.md"):  # their messages speak of lines
        text = page.read_text(encoding="utf-8")
        page.write_text(text.replace("```python", "```{code-block} python\n:linenos:", 1), encoding="utf-8")
    contents.add(source)


def main() -> int:
    # These two take a third off the build: collections walk every page's tree, and jsonschema, which
    # nbformat imports, would compile grammars for formats that no notebook uses.
    gc.set_threshold(200_000)
    sys.modules["rfc3987_syntax"] = None
    from sphinx.cmd.build import build_main

    shutil.rmtree(SITE, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        stage(source)
        flags = ["--quiet", "--fail-on-warning", "--conf-dir", HERE, "--doctree-dir", Path(scratch, "trees")]
        status = build_main([str(word) for word in (*flags, source, SITE)])
    if not status:
        print((SITE / "index.html").as_uri())
    return status


if __name__ == "__main__":
    sys.exit(main())
