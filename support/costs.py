"""The time model's predictions of the times recorded on an H100, and how well it ranks them."""

import numpy as np

from tileexplore.bench import recorded
from tileexplore.bench.cases import caller, configurations, make_case
from tileexplore.bench.compiling import assess
from tileexplore.kernels.registry import LIBRARY


def case_for(name, shape, space, check=True):
    entry = LIBRARY[name]
    space = configurations(entry.kernel, space)
    return make_case(entry.kernel, caller(entry.kernel, entry.specs(shape), {}, space), space, check)


def predicted(problem, step=1):
    """The predicted and the recorded seconds of those configurations that compile as they did."""
    rows = problem["rows"][::step]
    case = case_for(problem["kernel"], problem["shape"], [settings for *_, settings in rows], check=False)
    found = [assess(candidate.compiled.lowering, case.arguments) for candidate in case.candidates]
    kept = [
        (each.seconds, row[1] / 1e6)
        for each, candidate, row in zip(found, case.candidates, rows, strict=True)
        if recorded.identity(candidate.compiled, case.arguments, each) == row[0]
    ]
    return np.array(kept).reshape(-1, 2).T


def ranks(values):
    """Ties share their mean rank."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2


def rank_correlation(a, b):
    """Spearman's."""
    return np.corrcoef(ranks(a), ranks(b))[0, 1]
