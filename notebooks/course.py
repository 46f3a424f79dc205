"""Checks the answers to the course's exercises. Keep it beside the notebooks; it is no part of tileexplore.

with check("what a right answer shows.", hint="Where to look."):
    expect_close("Y", y, 2 * x)
    expect(rows == 4, f"there are {rows} rows, not 4.", hint="A better hint for this mistake.")
"""

from contextlib import contextmanager

import numpy as np


class NotYet(Exception):
    def __init__(self, problem, hint):
        super().__init__(problem)
        self.hint = hint


@contextmanager
def check(praise, hint):
    """Prints one verdict on its block. An answer that raises gets a verdict too, and no traceback."""
    try:
        yield
    except NotYet as failure:
        print(f"Not yet: {failure}\nHint: {failure.hint or hint}")
    except Exception as error:
        print(f"Not yet: it stops with {type(error).__name__}: {error}\nHint: {hint}")
    else:
        print(f"Right: {praise}")


def expect(condition, problem, hint=None):
    if not condition:
        raise NotYet(problem, hint)


def expect_close(name, actual, expected, tolerance=0, hint=None):
    """Compares arrays, and names the first element that differs. The tolerance is relative and absolute."""
    actual, expected = np.asarray(actual).astype(float), np.asarray(expected).astype(float)
    expect(actual.shape == expected.shape, f"{name} has shape {actual.shape}, not {expected.shape}.", hint)
    wrong = np.argwhere(~np.isclose(actual, expected, rtol=tolerance, atol=tolerance))
    if len(wrong):
        first = tuple(wrong[0])
        example = f"{name}{wrong[0].tolist()} is {actual[first]:.4g}, and should be {expected[first]:.4g}"
        raise NotYet(f"{name} is wrong in {len(wrong):,} of {actual.size:,} elements. {example}.", hint)


def expect_no_findings(compiled, hint=None):
    """Fails on the compiler's worst error or warning. An exercise is too small to fill the SMs."""
    for found in (each for each in compiled.diagnostics if each.code != "occupancy"):
        expect(found.severity == "note", f"the compiler reports {found.code}: {found.message}.", hint)
