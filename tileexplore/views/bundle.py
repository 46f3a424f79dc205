"""Joins an ES module, those it imports and their style sheets, so that a view needs no server.

Modules keep to two forms, each at the start of a line:

    import { a, b } from "./other.js";
    export function a() {}          (or `export const`, `export class`, `export async function`)

`name.css` comes along with `name.js` if it lies beside it.
"""

from __future__ import annotations

import functools
import json
import re
from pathlib import Path

STATIC = Path(__file__).parent / "static"
_LIFE = STATIC.parent / "notebook" / "static" / "life.js"

_IMPORT = re.compile(r'^import\s*\{([^}]*)\}\s*from\s*"(\.[^"]*)";', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async function|function|const|class) (\w+))", re.MULTILINE)
_JSDOC = re.compile(r"^ */\*\*.*?\*/", re.MULTILINE | re.DOTALL)
_UNSUPPORTED = re.compile(r"^(?:import|export)\b.*", re.MULTILINE)


@functools.cache
def bundle(entry: Path) -> str:
    """JavaScript that defines `start(element, data, host)`, which shows `data` with `entry`'s `draw`.

    `follow(element, data, name)` does so with the wire of that name as its host, for as long as there is one.
    """
    names: dict[Path, str] = {}
    scripts: list[str] = []
    styles: list[str] = []

    def add(path: Path) -> str:
        path = path.resolve()
        if path in names:
            return names[path]

        def link(match: re.Match[str]) -> str:
            return f"const {{{match[1].replace(' as ', ': ')}}} = {add(path.parent / match[2])};"

        source = _IMPORT.sub(link, path.read_text(encoding="utf-8"))
        exports = ", ".join(name for _, name in _EXPORT.findall(source))
        source = _EXPORT.sub(r"\1", source)
        if found := _UNSUPPORTED.search(source):
            raise SyntaxError(f"{path.name}: only named imports and exports can be bundled, not {found[0]}")
        names[path] = f"module{len(names)}"
        scripts.append(f"const {names[path]} = (() => {{\n{_compact(source)}\nreturn {{{exports}}};\n}})();")
        if (sheet := path.with_suffix(".css")).exists():
            styles.append(" ".join(re.sub(r"(?s)/\*.*?\*/", "", sheet.read_text(encoding="utf-8")).split()))
        return names[path]

    mount, life, view = add(STATIC / "mount.js"), add(_LIFE), add(entry)
    css = json.dumps(" ".join(styles))
    scripts.append(f"const start = (el, data, host) => {mount}.mount(el, {css}, {view}.draw, data, host);")
    scripts.append(f"const follow = (el, data, name) => {life}.follow(el, data, name, start);")
    return re.sub(r"(?i)<(/script|!--)", r"\\x3c\1", "\n".join(scripts))


def _compact(source: str) -> str:
    """Drop indentation, blank lines, JSDoc and whole-line comments: every notebook output holds a copy."""
    lines = (line.strip() for line in _JSDOC.sub("", source).splitlines())
    return "\n".join(line for line in lines if line and not line.startswith("//"))
