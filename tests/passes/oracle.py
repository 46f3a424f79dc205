"""Runs a kernel's own text on NumPy too, and finds what each pass made of it."""

from types import FunctionType

import numpy as np

import tileexplore as te
from support.fuzz import numpy_language
from tests.passes.data import assert_same


def agreeing(run, function, *arguments, **settings):
    """Its compilation, once every tensor has come out as on NumPy."""
    expected = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
    constants = {name: settings.get(name, value) for name, value in (function.__kwdefaults__ or {}).items()}
    scope = function.__globals__ | {"te": numpy_language}
    FunctionType(function.__code__, scope, closure=function.__closure__)(*expected, **constants)
    compiled = run(te.kernel(function), *arguments, **settings)
    for actual, wanted in zip(arguments, expected, strict=True):
        if isinstance(actual, np.ndarray):
            assert_same(actual, wanted)
    return compiled


def after(compiled, name):
    """The module that a pass gave."""
    return next(step.module for step in compiled.lowering.steps("tile") if step.name == name)


def named(module, *names):
    return [op for op in module.walk() if op.name in names]
