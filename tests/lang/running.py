"""Compiles a kernel with the front end alone, and runs it on the reference interpreter."""

import numpy as np

from tileexplore.dtypes import as_dtype
from tileexplore.ir.printer import to_text
from tileexplore.ir.types import Facts, ScalarType, global_tensor
from tileexplore.lang.frontend.graph import Parameter, build_graph
from tileexplore.lang.source.definition import capture
from tileexplore.sim.reference import interpret


def parameter(argument):
    if isinstance(argument, Parameter):
        return argument
    if isinstance(argument, np.ndarray):
        return Parameter(global_tensor(argument.ndim, as_dtype(argument.dtype), Facts()))
    return Parameter(ScalarType(as_dtype(type(argument))), weak=not isinstance(argument, np.generic))


def graph(kernel, *arguments, **constants):
    return build_graph(capture(kernel), [parameter(argument) for argument in arguments], constants)


def text(kernel, *arguments, **constants):
    return to_text(graph(kernel, *arguments, **constants).module)


def run(kernel, *arguments, **constants):
    """Gives the last array, which is the output by convention."""
    interpret(graph(kernel, *arguments, **constants).module, arguments)
    return [argument for argument in arguments if isinstance(argument, np.ndarray)][-1]
