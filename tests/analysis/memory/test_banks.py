from collections import Counter

import pytest

import tileexplore as te
from tests.analysis.kernels import CASES
from tests.analysis.reading import thorough_but
from tileexplore.bench.nsight import predict
from tileexplore.runtime.arguments.binding import bind
from tileexplore.sim.simulator import simulate

KINDS = {"ld": "load", "ldmatrix": "load", "st": "store", "stmatrix": "store", "red": "atomic", "cp": "copy"}


def analysed(name):
    arguments = CASES[name].arguments()
    compiled = CASES[name].compile(arguments)
    return compiled, arguments, predict(compiled, bind(compiled.source, arguments, compiled.constants))


# test_nsight.py holds every case to the H100's counts.
ONE_OF_EACH = ["gemm wgmma unswizzled", "gemm mma.sync short k", "transpose ragged", "staged transpose xor"]
ONE_OF_EACH += ["column walk int64", "stencil", "double buffered", "shared atomics", "softmax"]


@pytest.mark.parametrize("name", thorough_but(CASES, *ONE_OF_EACH))
def test_predictions_match_the_addresses_that_the_simulator_sees(name):
    compiled, arguments, analysis = analysed(name)
    wavefronts, instructions, rows = Counter(), Counter(), set()

    def observe(access):
        verb = access.op.name.partition(".")[0]
        addresses = [int(a) if on else None for a, on in zip(access.addresses, access.active, strict=True)]
        width = f"x{access.op.attrs['count']}" if "matrix" in verb else f"b{8 * access.size}"
        key = (access.op.loc, KINDS[verb])
        wavefronts[key] += te.hardware.wavefronts(
            f"{'st' if verb in ('cp', 'red') else verb}.{width}", addresses
        )
        instructions[key] += 1
        rows.add((key, access.warp, access.instruction, tuple(addresses)))

    simulate(compiled.module("thread"), arguments, observe=observe, progress=False)
    assert wavefronts and analysis.visits.exact
    predicted, issued = Counter(), Counter()
    for report in analysis.banks:
        key, worst = (report.loc, report.kind), report.worst
        predicted[key] += report.wavefronts
        issued[key] += report.instructions
        addresses = {lane.lane: lane.address for lane in worst.lanes}
        assert (key, worst.warp, worst.step, tuple(map(addresses.get, range(32)))) in rows
    assert (predicted, issued) == (wavefronts, instructions)
