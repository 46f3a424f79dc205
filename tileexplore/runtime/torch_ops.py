"""Registers a kernel as a torch custom op, so that torch.compile can trace code that calls it."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Hashable, Sequence
from itertools import count, zip_longest
from typing import Any, NamedTuple

from tileexplore.errors import ArgumentError, TileError
from tileexplore.runtime import autograd
from tileexplore.runtime.arguments.binding import run_time_parameters
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.kernel import Kernel
from tileexplore.runtime.keys import value_key

NAMESPACE = "tileexplore"
_NAME = r"[A-Za-z]\w*"


class _Registration(NamedTuple):
    identity: Hashable
    op: Any
    library: Any  # the op lasts as long as this does


_registered: dict[str, _Registration] = {}


def torch_op(kernel: Kernel, /, *examples: Any, name: str | None = None, **options: Any) -> Any:
    """The kernel as a custom op, with these constants and options. It writes in place and returns nothing.

    One compilation, for `examples` or else the annotations, tells which arguments the op mutates.
    `name` is "namespace::name", by default "tileexplore::" and the kernel's name.
    """
    with pointing_at_caller():
        if not importlib.util.find_spec("torch"):
            raise TileError("te.torch_op needs torch: pip install torch")
        if not isinstance(kernel, Kernel):
            raise ArgumentError(f"expected a kernel made by @te.kernel, got {type(kernel).__name__}")
        if name is not None and not re.fullmatch(f"{_NAME}::{_NAME}", str(name), re.ASCII):
            raise ArgumentError(f'name must look like "my_library::my_op", got {name!r}')
        compiled = kernel.compile(*(examples or _annotated(kernel)), **options)
        if any(parameter.mesh for parameter in compiled.parameters):
            raise ArgumentError("a torch op takes torch's tensors, so its examples cannot lie on a mesh")
        schema = _schema(kernel, [p.type for p in compiled.parameters], compiled.written)
        return _op(kernel, options, schema, compiled.written, name)


def _op(
    kernel: Kernel, options: dict[str, Any], schema: str, written: Sequence[int], name: str | None
) -> Any:
    import torch

    identity = (kernel, schema, value_key(options))
    name = name or _free_name(kernel.source.name, identity)
    namespace, _, short = name.partition("::")
    if name in _registered:
        if _registered[name].identity == identity:
            return _registered[name].op
        _registered.pop(name).library._destroy()
    # torch.library.custom_op keeps autograd to itself, and cuts a mutated tensor from the graph.
    library = torch.library.Library(namespace, "FRAGMENT")
    library.define(short + schema, tags=[torch.Tag.pt2_compliant_tag])
    op = getattr(getattr(torch.ops, namespace), short).default
    names = [parameter.name for parameter in run_time_parameters(kernel.source)]

    def with_autograd(*args: Any) -> None:
        with pointing_at_caller():
            autograd.join_graph(kernel.source.name, names, autograd.torch_tensors(args), written)
        with torch._C._AutoDispatchBelowAutograd():
            op(*args)

    run = torch.no_grad()(_implementation(kernel, options, name, written))
    library.impl(short, run, "CompositeExplicitAutograd")
    library.impl(short, with_autograd, "Autograd")
    torch.library.register_fake(name, lambda *args: None, lib=library)
    op.__reduce_ex__ = lambda protocol: (_unpickled, (kernel, options, schema, written, name))
    _registered[name] = _Registration(identity, op, library)
    return op


def _unpickled(
    kernel: Kernel, options: dict[str, Any], schema: str, written: Sequence[int], name: str
) -> Any:
    """It takes over no other op's name."""
    is_taken = name in _registered and _registered[name].identity != (kernel, schema, value_key(options))
    return _op(kernel, options, schema, written, None if is_taken else name)


def _annotated(kernel: Kernel) -> list[Any]:
    try:
        return kernel.example_arguments()
    except ArgumentError:
        raise ArgumentError(
            f"nothing says what the arguments of {kernel.source.name} are: annotate them with te.spec, "
            f"or give examples, as in te.torch_op({kernel.source.name}, x, y)"
        ) from None


def _plain(name: str, fallback: str) -> str:
    return name if re.fullmatch(_NAME, name, re.ASCII) else fallback


def _free_name(name: str, identity: Hashable) -> str:
    """A kernel that is defined again, or given other options, must not take over an earlier op."""
    names = (f"{NAMESPACE}::{_plain(name, 'kernel')}{f'_{n}' if n > 1 else ''}" for n in count(1))
    return next(name for name in names if name not in _registered or _registered[name].identity == identity)


def _schema(kernel: Kernel, types: Sequence[Any], written: Sequence[int]) -> str:
    """None stands for a default, since a schema cannot spell inf, nan or a NumPy scalar."""
    declared = []
    for position, parameter in enumerate(run_time_parameters(kernel.source)):
        name = _plain(parameter.name, f"argument{position}")
        kind = "Tensor" if hasattr(types[position], "rank") else "Scalar"
        kind += f"(a{position}!)" if position in written else ""
        declared.append(f"{kind} {name}" if parameter.default is parameter.empty else f"{kind}? {name}=None")
    return f"({', '.join(declared)}) -> ()"


def _implementation(kernel: Kernel, options: dict[str, Any], name: str, declared: Sequence[int]) -> Any:
    checked: dict[Any, Any] = {}

    defaults = [parameter.default for parameter in run_time_parameters(kernel.source)]

    def run(*given: Any) -> None:
        args = [default if value is None else value for value, default in zip_longest(given, defaults)]
        # Code may branch on dtypes, ranks and globals, and torch would lose a write that it was not told of.
        kinds = tuple((arg.dtype, arg.ndim) if hasattr(arg, "ndim") else type(arg) for arg in args)
        if kinds not in checked or not checked[kinds].is_current():
            compiled = kernel.compile(*args, **options)
            if extra := sorted(set(compiled.written) - set(declared)):
                tensor = run_time_parameters(kernel.source)[extra[0]].name
                raise ArgumentError(
                    f"{name} was registered as not writing {tensor}, but this call would: "
                    "register the kernel again, with these arguments as its examples"
                )
            checked[kinds] = compiled.graph
        kernel(*args, **options)

    return run
