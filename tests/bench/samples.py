"""Made-up results, for tests of what reads and shows results. No figure here is a measurement."""

from tileexplore.bench.points import Point, Problem
from tileexplore.bench.results import Results

RECIPE = {"shape": [256, 256, 256], "dtype": "bfloat16", "column_major": []}
PROBLEM = Problem("gemm", "M=256 N=256 K=256, bfloat16", None, 2 * 256**3, 0, 6 * 256**2, RECIPE)


def samples(micro, spread=0.01, count=21):
    return tuple(micro * 1e-6 * (1 + 2 * spread * (k / (count - 1) - 0.5)) for k in range(count))


def results(*points):
    return Results(points, "Test GPU", ceilings={"bytes_per_second": 1e12, "flops_per_second": 1e14})


def timed(micro, spread=0.01, baseline=None, **settings):
    return Point(PROBLEM, settings, baseline, samples=samples(micro, spread), final=True)
