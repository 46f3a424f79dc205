"""Results with two sizes, a baseline and a wrong point. Their times are made up."""

from dataclasses import replace

from tests.bench.samples import PROBLEM, results, timed
from tileexplore.bench.points import Point

HOSTILE = "_$\\frac{<img src=x onerror=alert(1)>--></script>$"


def made_up():
    larger = replace(PROBLEM, label="M=512", size=512, flops=8 * PROBLEM.flops)
    points = [timed(BN / 8 + stages, BN=BN, stages=stages) for BN in (64, 128) for stages in (2, 3)]
    points += [
        timed(9, baseline=HOSTILE),
        Point(PROBLEM, {"BN": 256, "stages": 2}, status="wrong", note=HOSTILE),
    ]
    return results(*points, *(replace(point, problem=larger) for point in points))
