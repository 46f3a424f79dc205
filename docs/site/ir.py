"""Writes the IR reference, a page for each file of the op table."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from docs.site.api import as_markdown
from tileexplore.ir import ops
from tileexplore.ir.ops.table import OpInfo

_TITLES = {
    "structure": "Every stage",
    "graph": "Graph IR",
    "tile": "Schedule and Tile IR",
    "thread": "Thread IR",
    "mesh": "Ranks and flags",
}
_GROUPS = {
    "HOST_OPS": "On the host",
    "REGISTER_OPS": "Threads and registers",
    "MEMORY_OPS": "Memory and barriers",
    "MATRIX_OPS": "Tensor cores",
    "CLUSTER_OPS": "Clusters",
    "BLOCK_OPS": "In Graph, Schedule and Tile IR",
    "THREAD_OPS": "In Thread IR",
}


def write(folder: Path) -> None:
    folder.mkdir()
    files = {
        name: file
        for name, file in vars(ops).items()
        if isinstance(file, ModuleType) and hasattr(file, "OPS")
    }
    rows = []
    for name in sorted(files, key=lambda name: [*_TITLES, name].index(name)):
        title, file = _TITLES.get(name, name), files[name]
        about = inspect.getdoc(file) or ""
        groups = {key: infos for key, infos in vars(file).items() if _is_group(key, infos)}
        sections = [f"## {_GROUPS.get(key, key)}\n\n{_table(infos)}" for key, infos in groups.items()]
        text = "\n\n".join([f"# {title}", about, *(sections or [_table(file.OPS)])])
        (folder / f"{name}.md").write_text(text + "\n", encoding="utf-8")
        summary = " ".join(about.partition("\n\n")[0].split())
        rows.append(f"| [{title}](ir/{name}.md) | {len(file.OPS)} | {summary} |")
    index = folder.with_suffix(".md")
    table = "\n".join(["| Page | Ops | Holds |", "|---|--:|---|", *rows])
    index.write_text(index.read_text(encoding="utf-8").replace("<!-- op tables -->", table), encoding="utf-8")


def _is_group(name: str, value: object) -> bool:
    return name.endswith("_OPS") and name != "_OPS" and isinstance(value, list)


def _table(infos: list[OpInfo]) -> str:
    return "\n".join(
        [
            "```{rst-class} ops",
            "```",
            "",
            "| Op | Form and meaning |",
            "|---|---|",
            *(_row(ops.OPS[i.name]) for i in infos),
        ]
    )


def _row(info: OpInfo) -> str:
    form = f"({', '.join(info.args.split())})"
    form += f" {{{', '.join(info.attrs.split())}}}" if info.attrs else ""
    form += f" → {', '.join(info.results.split())}" if info.results else ""
    facts = ", ".join(_facts(info))
    return f"| `{info.name}` | `{form}`<br>{as_markdown(info.help)} {facts and f'*({facts})*'} |"


def _facts(info: OpInfo) -> Iterator[str]:
    yield f"in {'/'.join(info.stages.split())}"
    for verb, what in (("needs", info.needs), ("reads", info.reads), ("writes", info.writes)):
        if what:
            yield f"{verb} {what}"
    if info.ordered:
        yield "ordered"
    if info.regions != 0:
        yield "1 region" if info.regions == 1 else f"{info.regions or 'any number of'} regions"
