"""The cost model's inputs for the recorded times, and how well it ranks them."""

from dataclasses import fields
from types import SimpleNamespace

import numpy as np

from tileexplore.analysis.time.work import Work
from tileexplore.bench.cases import caller, configurations, make_case
from tileexplore.bench.compiling import assess
from tileexplore.kernels.registry import LIBRARY


def case_for(name, shape, space, check=True):
    entry = LIBRARY[name]
    space = configurations(entry.kernel, space)
    return make_case(entry.kernel, caller(entry.kernel, entry.specs(shape), {}, space), space, check)


def counted(problem, step=1):
    """The work and the recorded seconds of a problem's configurations, as today's compiler lowers them."""
    rows = problem["rows"][::step]
    case = case_for(problem["kernel"], problem["shape"], [settings for *_, settings in rows], check=False)
    found = [assess(candidate.compiled.lowering, case.arguments) for candidate in case.candidates]
    kept = [
        (each.works[0], row[1] / 1e6) for each, row in zip(found, rows, strict=True) if len(each.works) == 1
    ]
    columns = {f.name: np.array([getattr(work, f.name) for work, _ in kept], float) for f in fields(Work)}
    return SimpleNamespace(**columns), np.array([time for _, time in kept])


def ranks(values):
    """Ties share their mean rank."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2


def rank_correlation(a, b):
    """Spearman's."""
    return np.corrcoef(ranks(a), ranks(b))[0, 1]
