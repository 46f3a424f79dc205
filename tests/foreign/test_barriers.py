"""Each barrier of the corpus is removed in turn."""

import re
from collections import defaultdict

import numpy as np
import pytest

import tileexplore as te
from tests.foreign.corpus.cases import CASES, cuda_file
from tileexplore.foreign.cuda.text import Text
from tileexplore.foreign.memory import Pointer

QUICK = ("cuda stencil", "triton flip")


def cases(language):
    names = (name for name in CASES if name.startswith(language))
    return [pytest.param(name, marks=() if name in QUICK else pytest.mark.thorough) for name in names]


@pytest.mark.parametrize("name", cases("cuda"))
def test_a_missing_syncthreads_is_reported_with_both_lines_and_put_back(name):
    case = CASES[name]
    text = cuda_file(case.name).read_text()
    body = next(each.body for each in Text(text).functions if each.name == case.name)
    for barrier in re.compile(r"__syncthreads\(\);").finditer(text, *body):
        compiled = case.compile(te.from_cuda(text[: barrier.start()] + text[barrier.end() :], case.name))
        found = compiled.diagnostics[0]
        assert (found.code, found.severity, found.message.count("on line")) == ("barrier", "error", 2)
        assert "no other fault" in found.fixes[0].gain, text.count("\n", 0, barrier.start()) + 1
        case._replace(own=compiled.with_fix(found.fixes[0]).kernel).check("sim")


def needed_barriers(compiled):
    """The PTX lines of barriers where a warp writes a byte on one side, and another reads it on the other.

    It reads the intact kernel's addresses, and shares nothing with the race check. It leaves out what it
    cannot be sure of: accesses past a branch, and those whose addresses change between iterations.
    """
    touched = defaultdict(list)
    for each in compiled.analysis.result.accesses:
        if each.buffer.space == "shared":
            touched[each.site.id].append(each)

    def side(instructions):
        warps = {"load": defaultdict(set), "store": defaultdict(set)}
        for instruction in instructions:
            if instruction.name in ("bar.sync", "bra", "bra.uni"):
                break
            own = touched[instruction.id]
            if len(own) == 1 and own[0].addresses.shape[1] == 1 and own[0].kind in warps:
                for warp, step, lane in np.argwhere(own[0].active):
                    start = own[0].addresses[warp, step, lane]
                    for byte in range(start, start + own[0].lane_bytes):
                        warps[own[0].kind][byte].add(warp)
        return warps

    def meet(first, second):
        return any(len(first[byte] | second[byte]) > 1 for byte in first.keys() & second.keys())

    instructions = compiled.program.module.instructions
    for k in (k for k, each in enumerate(instructions) if each.name == "bar.sync"):
        before, after = side(instructions[k - 1 :: -1]), side(instructions[k + 1 :])
        if meet(before["store"], after["load"]) or meet(before["load"], after["store"]):
            yield instructions[k].line


@pytest.mark.parametrize("name", cases("triton"))
def test_a_barrier_that_is_missing_from_tritons_ptx_is_reported(name):
    pytest.importorskip("triton")
    compiled = CASES[name].compile()
    dispatch, given = compiled.dispatch, compiled.call.arguments
    arguments = [
        given[each.name].copy() if isinstance(each, Pointer) else each for each in dispatch.parameters
    ]
    needed = list(needed_barriers(compiled))
    assert needed or name not in QUICK
    for line in needed:
        lines = compiled.inspect_ir("ptx").split("\n")
        kernel = te.from_ptx("\n".join([*lines[: line - 1], *lines[line:]]))
        with pytest.raises(te.SimulationError) as caught:
            kernel(*arguments, grid=dispatch.grid, shared_bytes=dispatch.shared_bytes, backend="sim")
        assert caught.value.kind == "race"
