"""Draws the concept map, as inline SVG so that its links work and the theme colours it."""

from __future__ import annotations

from html import escape
from pathlib import Path

_WIDTH, _HEIGHT, _STEP_X, _STEP_Y, _TOP = 236, 54, 312, 84, 34
_COLUMNS = {"give": "You give", "make": "The compiler makes", "see": "You see"}

# Column, row, title, a few words, and the page.
_BOXES = {
    "kernel": (0, 0, "Kernel", "tiles, grid loops and dots, in Python", "language.html"),
    "options": (0, 1, "Schedule options", "warps, stages, swizzle, cluster", "scheduling.html"),
    "layouts": (0, 2, "Layouts, if you wish", "descriptors and distributions", "layouts.html"),
    "arguments": (0, 3, "Arguments", "NumPy, torch, or a spec with no data", "running.html"),
    "tuning": (
        0,
        5,
        "Values to try",
        "for a sweep, or for autotuning",
        "benchmarking.html#autotuned-kernels",
    ),
    "graph": (1, 0, "Graph IR", "what it computes", "ir/graph.html"),
    "schedule": (1, 1, "Schedule IR", "fused loops, and each decision", "ir/tile.html"),
    "tile": (1, 2, "Tile IR", "layouts, buffers, rings, barriers", "architecture.html#layouts"),
    "thread": (1, 3, "Thread IR", "what one thread runs", "ir/thread.html"),
    "cuda": (1, 4, "CUDA, PTX and SASS", "through NVRTC and ptxas", "running.html#compiled-kernels"),
    "launch": (1, 5, "A launch on the GPU", "or a torch op, or a CUDA graph", "torch.html"),
    "reference": (
        2,
        0,
        "Reference results",
        "from NumPy, to check each stage",
        "troubleshooting.html#checking-stage-by-stage",
    ),
    "fusion": (2, 1, "Fusion report", "which loops joined, and why not", "fusion.html"),
    "diagnostics": (2, 2, "Diagnostics and fixes", "banks, sectors, registers, barriers", "diagnostics.html"),
    "simulator": (2, 3, "Simulator", "results, races and deadlocks", "simulator.html"),
    "registers": (2, 4, "Registers and spills", "as ptxas counts them", "registers.html"),
    "timings": (2, 5, "Timings", "measured, beside the prediction", "benchmarking.html"),
}
_PATHS = [
    "graph schedule tile thread cuda launch",
    "kernel graph reference",
    "options schedule fusion",
    "layouts tile diagnostics",
    "arguments thread simulator",
    "cuda registers",
    "tuning launch timings",
]


def fill(page: Path) -> None:
    text = page.read_text(encoding="utf-8")
    page.write_text(text.replace("<!-- concept map -->", f"```{{raw}} html\n{svg()}\n```"), encoding="utf-8")


def svg() -> str:
    width, bar = 2 * _STEP_X + _WIDTH, _TOP + 6 * _STEP_Y - 6
    parts = [
        f'<svg class="concept-map" viewBox="-2 0 {width + 4} {bar + _HEIGHT + 2}" aria-label="Concept map">',
        '<marker id="head" markerWidth="8" markerHeight="8" refX="7" refY="4" orient="auto">'
        '<path d="M0 0 8 4 0 8z"/></marker>',
    ]
    for column, (kind, heading) in enumerate(_COLUMNS.items()):
        parts.append(
            f'<text class="heading {kind}" x="{column * _STEP_X + _WIDTH / 2}" y="18">{heading}</text>'
        )
    for names in map(str.split, _PATHS):
        parts += map(_arrow, names, names[1:])
    for name, (column, _, title, words, page) in _BOXES.items():
        parts.append(_box(*_corner(name), _WIDTH, [*_COLUMNS][column], title, words, page))
    words = "all of these in one view, linked to your source, with a control for each option"
    return "\n".join([*parts, _box(0, bar, width, "see", "The explorer", words, "explorer.html"), "</svg>"])


def _corner(name: str) -> tuple[int, int]:
    column, row = _BOXES[name][:2]
    return column * _STEP_X, _TOP + row * _STEP_Y


def _arrow(start: str, end: str) -> str:
    (x, y), (end_x, end_y) = _corner(start), _corner(end)
    down, across = (
        f"M{x + _WIDTH / 2} {y + _HEIGHT}V{end_y - 2}",
        f"M{x + _WIDTH} {y + _HEIGHT / 2}H{end_x - 2}",
    )
    return f'<path class="arrow" d="{down if x == end_x else across}" marker-end="url(#head)"/>'


def _box(x: int, y: int, width: int, kind: str, title: str, words: str, page: str) -> str:
    middle = x + width / 2
    return (
        f'<a class="{kind}" href="{page}"><rect x="{x}" y="{y}" width="{width}" height="{_HEIGHT}" rx="8"/>'
        f'<text class="title" x="{middle}" y="{y + 23}">{escape(title)}</text>'
        f'<text x="{middle}" y="{y + 42}">{escape(words)}</text></a>'
    )
