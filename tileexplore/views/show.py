"""`show`: the view of any object that has one."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any

from tileexplore.errors import ArgumentError
from tileexplore.views.view import View

# Importing one of these registers its views with `view_of`. They are tried in turn, so that a picture of
# a layout does not wait for the compiler to load.
_PROVIDERS = ("tileexplore.views.layouts", "tileexplore.views.explorer", "tileexplore.views.mesh")


@functools.singledispatch
def view_of(obj: Any, /, **options: Any) -> View:
    """Add a type with `@view_of.register(Type)`, in a module that one of `_PROVIDERS` imports."""
    raise ArgumentError(
        "show takes a layout's text, a descriptor, view, coordinate, transform, distribution, window, sweep, "
        "curve, tensor on a mesh, compiled kernel or trace, or a function that returns one, "
        f"but got {type(obj).__name__}"
    )


def show(obj: Any, /, **options: Any) -> View:
    """The interactive picture of `obj`. It displays itself in a notebook, and has `save` and `figure`.

    Text is a layout as Triton, Gluon, CuTe or Composable Kernel prints it. It takes the options of
    `from_triton` and `from_cute`, such as `shape=`, and `constants={...}` for Composable Kernel.

    For a function, each keyword lists the values of one parameter, and becomes a slider:

        show(lambda pitch: make_naive_tensor_descriptor([4, 6], [pitch, 1]), pitch=range(4, 10))

    A compiled kernel that has a mesh shows its placement, traffic and predicted timeline. `links=` is
    "nvlink", "pcie" or a dict of figures. `scaling=` is a function from a mesh to the kernel's arguments, and
    adds predicted times for 2 to 64 ranks, or for `meshes=`.
    """
    if isinstance(obj, View) and not options:
        return obj
    if _has_mesh(obj):
        return importlib.import_module(_PROVIDERS[-1]).show_kernel(obj, **options)
    for provider in _PROVIDERS:
        if view_of.dispatch(type(obj)) is not view_of.dispatch(object):
            break
        importlib.import_module(provider)
    return view_of(obj, **options)


def _has_mesh(obj: Any) -> bool:
    """Whether it is a kernel compiled for a mesh. There can be none until the compiler has been loaded."""
    compiler = sys.modules.get("tileexplore.runtime.compiled")
    is_compiled = compiler is not None and isinstance(obj, compiler.CompiledKernel)
    return is_compiled and any(parameter.mesh for parameter in obj.parameters)
