"""A figure as SVG that follows the page's theme, with the places of its points."""

from __future__ import annotations

import hashlib
import io
import re
from typing import Any

from tileexplore.bench.points import Point
from tileexplore.views.sweep.figures import COLORS, Plot

_UNWANTED = re.compile(r"(?s)<!--.*?-->|<metadata>.*?</metadata>|<style.*?</style>|(?<=<g) id=\"[^\"]*\"")
_ID = re.compile(r'(?<=id=")[^"]+|(?<=href="#)[^"]+|(?<=url\(#)[^)]+')


def cell_size(plot: Plot) -> list[float] | None:
    """Of a heat map that `to_svg` has laid out, as shares of the width and the height."""
    if not plot.has_cells:
        return None
    corners = (plot.axes.transData + plot.figure.transFigure.inverted()).transform([(0, 0), (1, 1)])
    return abs(corners[1] - corners[0]).round(4).tolist()


def to_svg(plot: Plot) -> tuple[str, list[tuple[float, float, Point]]]:
    """Places are shares of the width and the height, from the top left. Equal plots give equal text."""
    file = io.StringIO()
    plot.figure.savefig(file, format="svg")
    text = _UNWANTED.sub("", file.getvalue())
    text = " ".join(re.sub(r"(\.\d\d)\d+(?=[ \n\"])(?![^(]*\)\")", r"\1", text[text.index("<svg") :]).split())
    for name, color in COLORS.items():
        text = text.replace(f": {color}", f": var(--te-{name})")
    # matplotlib's ids are random, and a page may hold many figures.
    prefix, numbers = hashlib.sha256(_ID.sub("", text).encode()).hexdigest()[:6], dict[str, int]()
    text = _ID.sub(lambda match: f"te{prefix}{numbers.setdefault(match[0], len(numbers))}", text)
    to_figure = plot.axes.transData + plot.figure.transFigure.inverted()
    places: list[Any] = [(*to_figure.transform((x, y)).tolist(), point) for x, y, point in plot.spots]
    return text, [(round(x, 4), round(1 - y, 4), point) for x, y, point in places]
