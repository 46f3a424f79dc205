"""Takes a kernel through every part of the product at once."""

import numpy as np
import pytest

import tileexplore as te
from tileexplore.analysis.time.useful_flops import useful_flops
from tileexplore.ir.parser import parse
from tileexplore.ir.printer import to_text
from tileexplore.views.explorer.report import Depth

_SHOWN = set()


def _copy(value):
    if isinstance(value, np.ndarray):  # with its strides, which a compilation depends on
        memory = np.zeros(
            1 + np.dot(np.maximum(value.shape, 1) - 1, value.strides) // value.itemsize, value.dtype
        )
        copy = np.lib.stride_tricks.as_strided(memory, value.shape, value.strides)
        copy[...] = value
        return copy
    return tuple(map(_copy, value)) if type(value) is tuple else value


def _leaves(value):
    return [leaf for item in value for leaf in _leaves(item)] if type(value) is tuple else [value]


def everywhere(run, kernel, *args, reference=True, **options):
    """The tensors that it writes, from the reference and then from `run`. It is also built, and explored."""
    results = []
    for backend in ["reference"] * reference + [None]:
        copies = _copy(args)
        if backend:
            kernel(*copies, backend=backend, **options)
        else:
            compiled = run(kernel, *copies, **options)
        results.append([_leaves(copies)[position] for position in kernel.latest.written])
    if run.target == "sm_90" and compiled not in _SHOWN:
        _SHOWN.add(compiled)
        assert compiled.binary.cubin and not [
            each for each in compiled.diagnostics if each.severity == "error"
        ]
        assert min(useful_flops(compiled.graph.module, compiled.example)) >= 0
        assert to_text(parse(text := to_text(compiled.module("tile")))) == text
        report = te.explore(kernel, *copies, target=run.target, **options)._report
        parts = {name: report.part(name) for name in report.part_names(Depth.NOTEBOOK)}
        assert {name: part["error"] for name, part in parts.items() if "error" in part} == {}
    kernel.latest = compiled
    return results


def ops_of(compiled, stage="tile"):
    return {op.name for op in compiled.module(stage).walk()}


def refused(line, message):
    """X is a matrix of float32, Y one of int32, and n an integer."""
    kernel = te.kernel(f"def kernel(X, Y, n):\n    for i in te.grid(1):\n        {line}")
    with pytest.raises(te.CompileError, match=message) as caught:
        kernel.compile(te.spec((8, 8), te.float32), te.spec((8, 8), te.int32), 3).binary  # noqa: B018
    assert caught.value.loc.line == 3
