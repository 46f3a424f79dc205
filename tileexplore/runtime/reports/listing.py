"""A stage's text, which a notebook shows highlighted."""

from __future__ import annotations

import functools
from typing import Any, ClassVar

# JupyterLab's own variables follow its theme. The colours after them serve everywhere else.
_COLORS = {
    "Comment": "var(--jp-mirror-editor-comment-color, #6a737d)",
    "Keyword": "var(--jp-mirror-editor-keyword-color, #008000)",
    "Name.Function": "var(--jp-mirror-editor-def-color, #0550ae)",
    "Name.Attribute": "var(--jp-mirror-editor-meta-color, #8250df)",
    "Literal.Number": "var(--jp-mirror-editor-number-color, #116329)",
    "Literal.String": "var(--jp-mirror-editor-string-color, #ba2121)",
}


class Listing(str):
    stage: str

    def __new__(cls, text: str, stage: str = "") -> Listing:
        listing = super().__new__(cls, text)
        listing.stage = stage
        return listing

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        import html
        import itertools

        parts = []
        tokens = _lexer(self.stage == "cuda").get_tokens(str(self))
        for color, run in itertools.groupby(tokens, lambda token: _color(token[0])):
            text = html.escape("".join(text for _, text in run))
            parts.append(f'<span style="color:{color}">{text}</span>' if color else text)
        return f'<pre style="white-space:pre;overflow:auto;line-height:1.3">{"".join(parts)}</pre>'


@functools.cache
def _color(token: Any) -> str | None:
    name = str(token).removeprefix("Token.")
    return next((color for prefix, color in _COLORS.items() if name.startswith(prefix)), None)


@functools.cache
def _lexer(is_cuda: bool) -> Any:
    from pygments.lexer import RegexLexer
    from pygments.lexers.c_like import CudaLexer
    from pygments.token import Comment, Keyword, Name, Number, String, Text

    class AssemblyLexer(RegexLexer):
        """One set of rules reads our IR, LLVM's, and assembly."""

        tokens: ClassVar[dict[str, list[Any]]] = {
            "root": [
                (r"//.*|/\*.*?\*/|(?<!\S); .*", Comment),
                (r'"(\\.|[^"\\\n])*"', String),
                (r"%[\w.]+|U?[RP](\d+|Z|T)\b", Name.Function),
                (r"[@#$]\w+|\w+(?==)|\.[\w.]+", Name.Attribute),
                (r"-?\d[\w.]*", Number),
                (r"\w+(\.[\w:]+)+|[A-Z][A-Z\d]{2,}\b", Keyword),
                (r"\w+|\s+|.", Text),
            ]
        }

    return CudaLexer() if is_cuda else AssemblyLexer()
