"""A finding's page of the manual, as plain data for static/manual.js.

The page travels with the report: a browser will not follow a file: link out of JupyterLab, and in a saved
page such a link would name its author's directories.
"""

from __future__ import annotations

import re

from tileexplore import manual
from tileexplore.views.view import Data

_BLOCK = re.compile(r"^```\w*\n(?P<code>(?s:.*?))\n```|^#+ (?P<heading>.*)|(?:^.+\n?)+", re.MULTILINE)


def manual_data(code: str) -> Data:
    """Each block is [kind, content]. The title is left out."""
    markdown = manual.source(manual.code_topic(code)).read_text(encoding="utf-8")
    return {"blocks": [_block(found) for found in _BLOCK.finditer(markdown)][1:]}


def _block(found: re.Match[str]) -> list[object]:
    if found.lastgroup:
        return [found.lastgroup, found[found.lastgroup]]
    text = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", found[0])
    if text.startswith("|"):
        head, _, *rows = (re.split(r"(?<!\\)\|", line)[1:-1] for line in text.splitlines())
        return ["table", [head, *rows]]
    if text.startswith("- "):
        return ["list", re.split(r"(?m)^- ", text)[1:]]
    return ["paragraph", text]
