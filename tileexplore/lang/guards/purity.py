"""What is known of code that the front end does not read. Whatever is not listed here may do anything."""

from __future__ import annotations

import functools
import sys
from types import FunctionType, ModuleType
from typing import Any

_STANDARD_LIBRARY = functools.__file__.removesuffix("functools.py")
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "ml_dtypes", "sympy", "torch"}

# Their objects never change, or never in a way that reaches a result.
_INERT = {"tileexplore", "sympy", "logging", "warnings", "typing", "_thread"}
# Their functions read and change nothing but their arguments.
_PURE = _INERT | {
    *("abc", "array", "bisect", "builtins", "cmath", "collections", "contextlib", "copy", "dataclasses"),
    *("enum", "fractions", "functools", "heapq", "itertools", "math", "ml_dtypes", "numbers", "numpy"),
    *("operator", "pprint", "re", "reprlib", "statistics", "string", "struct", "textwrap", "types"),
}
_IMPURE = {
    "builtins": {"__import__", "breakpoint", "eval", "exec", "globals", "input", "open"},
    "numpy": {"datetime64", "fromfile", "fromregex", "genfromtxt", "load", "loadtxt", "memmap"},
}
# They reach attributes that the code does not name, or notice that one is missing.
_REFLECTIVE = {
    *("attrgetter", "delattr", "dir", "getattr", "hasattr", "methodcaller", "setattr", "vars"),
    *("asdict", "astuple", "copy", "deepcopy", "fields", "replace", "AttributeError", "Exception"),
}
_STATELESS = {"argparse.Namespace", "argparse._AttributeHolder", "time.sleep"}
_STATELESS |= {"torch.Size", "torch.device", "torch.dtype", "torch.finfo", "torch.iinfo"}


def module_of(thing: Any) -> str:
    if isinstance(thing, ModuleType):
        return thing.__name__
    name = getattr(thing, "__module__", None) or ""
    if isinstance(thing, FunctionType) and hasattr(thing, "__wrapped__") and _package(name) != "tileexplore":
        return thing.__globals__.get("__name__", "")  # its __module__ is the wrapped function's
    return name


def _package(module: str) -> str:
    return module.partition(".")[0]


def is_library(thing: Any) -> bool:
    """Whether a module, function or class belongs to code that never changes and is never inlined."""
    return _is_library_module(module_of(thing))


@functools.cache
def _is_library_module(module: str) -> bool:
    package, _, rest = module.partition(".")
    if package == "tileexplore":
        return not rest.startswith(("kernels", "distributed.kernels"))
    if package not in _LIBRARIES:
        return False
    # A user's own file may be named like a module of the standard library.
    file = getattr(sys.modules.get(package), "__file__", None)
    return package not in sys.stdlib_module_names or not file or file.startswith(_STANDARD_LIBRARY)


def is_inert(thing: Any) -> bool:
    return _package(module_of(thing)) in _INERT and is_library(thing)


def is_random(thing: Any) -> bool:
    """Whether a class is a generator of random numbers, or a part of one."""
    module = module_of(thing).lstrip("_")
    return (module == "random" and thing.__name__ != "SystemRandom") or module.startswith("numpy.random")


def is_pure(thing: Any) -> bool:
    """Of a library's module, function or class."""
    return _is_pure_name(module_of(thing), getattr(thing, "__name__", ""))


@functools.cache
def _is_pure_name(module: str, name: str) -> bool:
    package = _package(module)
    if package not in _PURE and package.lstrip("_") not in _PURE:
        return f"{module}.{name}" in _STATELESS
    return name not in _IMPURE.get(package, ()) and not module.startswith("numpy.random")


def is_reflective(thing: Any) -> bool:
    return getattr(thing, "__name__", "") in _REFLECTIVE and _package(module_of(thing)) != "numpy"


def random_states() -> list[Any]:
    """Of the process's own generators, which any library may draw from."""
    states: list[Any] = []
    if random := sys.modules.get("random"):
        states.append(getattr(random, "getstate", tuple)())
    if numpy := sys.modules.get("numpy.random"):
        states.append(numpy.get_state(legacy=False))
    if torch := sys.modules.get("torch"):
        states.append(torch.get_rng_state().numpy())
    return states
