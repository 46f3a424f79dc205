"""Registers a kernel as a torch custom op, so that torch.compile can trace code that calls it."""

from __future__ import annotations

import importlib.util
import inspect
import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import count, zip_longest
from typing import Any, NamedTuple

from tileexplore.errors import ArgumentError, TileError
from tileexplore.lang.forms import regroup
from tileexplore.lang.values import as_tuple
from tileexplore.runtime import autograd
from tileexplore.runtime.arguments.binding import run_time_parameters
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.gradients import Backward
from tileexplore.runtime.kernel import Kernel
from tileexplore.runtime.keys import value_key

NAMESPACE = "tileexplore"
_NAME = r"[A-Za-z]\w*"


class _Registration(NamedTuple):
    identity: Hashable
    op: Any
    library: Any  # the op lasts as long as this does


_registered: dict[str, _Registration] = {}


def torch_op(
    kernel: Kernel,
    /,
    *examples: Any,
    name: str | None = None,
    backward: Any = None,
    outputs: Any = None,
    **options: Any,
) -> Any:
    """The kernel as a custom op, with these constants and options. It writes in place and returns nothing.

    One compilation, for `examples` or else the annotations, tells which arguments the op mutates.
    `name` is "namespace::name", by default "tileexplore::" and the kernel's name.

    `backward` is a kernel or a function that takes, by name, the arguments that it needs, `dY` for the
    gradient of an output `Y`, and `dX` for that of an input `X`. `outputs` makes the written tensors from
    the first few others, as `torch.empty_like` does; the op then takes only those others, and returns them.
    """
    with pointing_at_caller():
        if not importlib.util.find_spec("torch"):
            raise TileError("te.torch_op needs torch: pip install torch")
        if not isinstance(kernel, Kernel):
            raise ArgumentError(f"expected a kernel made by @te.kernel, got {type(kernel).__name__}")
        if name is not None and not re.fullmatch(f"{_NAME}::{_NAME}", str(name), re.ASCII):
            raise ArgumentError(f'name must look like "my_library::my_op", got {name!r}')
        # A kernel may have constants of these names.
        if _is_constant(kernel, "backward", backward):
            options, backward = options | {"backward": backward}, None
        if _is_constant(kernel, "outputs", outputs):
            options, outputs = options | {"outputs": outputs}, None
        if outputs is not None and not callable(outputs):
            raise ArgumentError(f"outputs must be a function, such as torch.empty_like, got {outputs!r:.60}")
        compiled = kernel.compile(*(examples or _annotated(kernel)), **options)
        if any(parameter.mesh for parameter in compiled.parameters):
            raise ArgumentError("a torch op takes torch's tensors, so its examples cannot lie on a mesh")
        written = _written(compiled)
        op = _op(kernel, options, _kinds(kernel, compiled), written, name, backward)
        return _returning(op, outputs, written) if outputs else op


def _is_constant(kernel: Kernel, name: str, value: Any) -> bool:
    return name in kernel.source.signature.parameters and value is not None and not callable(value)


def _by_argument(compiled: CompiledKernel, row: Iterable[Any]) -> list[Any]:
    return regroup([parameter.form for parameter in compiled.parameters], row)


def _written(compiled: CompiledKernel) -> tuple[int, ...]:
    """The arguments that are written, or hold a tensor that is."""
    flags = _by_argument(compiled, (place in compiled.written for place in range(len(compiled.parameters))))
    return tuple(position for position, each in enumerate(flags) if any(as_tuple(each)))


def _kinds(kernel: Kernel, compiled: CompiledKernel) -> tuple[str, ...]:
    """Each argument's type in a schema."""
    row = ("Tensor" if hasattr(parameter.type, "rank") else "Scalar" for parameter in compiled.parameters)
    kinds = []
    for parameter, kind in zip(run_time_parameters(kernel.source), _by_argument(compiled, row), strict=True):
        if type(kind) is tuple and (set(kind) <= {"Tensor"} or set(kind) == {"Scalar"}):
            kind = f"{next(iter(kind), 'Tensor')}[]"
        elif isinstance(kind, tuple):
            raise ArgumentError(
                f"a torch op takes a plain tuple of tensors or of scalars, unlike {parameter.name}"
            )
        is_optional = kind is None or parameter.default is not parameter.empty
        kinds.append((kind or "Tensor") + "?" * is_optional)
    return tuple(kinds)


def _returning(op: Any, outputs: Any, written: Sequence[int]) -> Any:
    try:
        takes = list(inspect.signature(outputs).parameters.values())
        count = None if any(p.kind is p.VAR_POSITIONAL for p in takes) else len(takes)
    except ValueError:  # one of torch's own, such as empty_like
        count = 1

    def call(*inputs: Any) -> Any:
        made, args = outputs(*inputs[:count]), list(inputs)
        each = made if isinstance(made, tuple) and len(written) > 1 else (made,)
        if len(each) != len(written):
            raise ArgumentError(f"outputs must give the {len(written)} written arguments, got {len(each)}")
        for position, output in zip(written, each, strict=True):
            args += [None] * (position - len(args))
            args.insert(position, output)
        op(*args)
        return made

    return call


def _op(
    kernel: Kernel,
    options: dict[str, Any],
    kinds: tuple[str, ...],
    written: tuple[int, ...],
    name: str | None,
    backward: Any,
) -> Any:
    import torch

    identity = (kernel, kinds, written, value_key(options), backward)
    tensors = [position for position, kind in enumerate(kinds) if kind.startswith("Tensor")]
    plan = None if backward is None else Backward(backward, kernel, tensors, written)
    name = name or _free_name(kernel.source.name, identity)
    namespace, _, short = name.partition("::")
    if name in _registered:
        if _registered[name].identity == identity:
            return _registered[name].op
        _registered.pop(name).library._destroy()
    # torch.library.custom_op keeps autograd to itself, and cuts a mutated tensor from the graph.
    library = torch.library.Library(namespace, "FRAGMENT")
    library.define(short + _schema(kernel, kinds, written), tags=[torch.Tag.pt2_compliant_tag])
    op = getattr(getattr(torch.ops, namespace), short).default
    names = [parameter.name for parameter in run_time_parameters(kernel.source)]

    def with_autograd(*args: Any) -> None:
        row = [(k, each) for k, arg in enumerate(args) for each in as_tuple(arg)]
        found = autograd.torch_tensors([each for _, each in row])
        owners, outputs = [names[k] for k, _ in row], [at for at, (k, _) in enumerate(row) if k in written]
        trains = plan and torch.is_grad_enabled() and any(each.requires_grad for each in found.values())
        with pointing_at_caller():
            autograd.join_graph(kernel.source.name, owners, found, () if trains else outputs)
            if plan and trains:
                return plan.apply(op, backward_op, args)
        with torch._C._AutoDispatchBelowAutograd():
            op(*args)

    backward_op = plan and _backward_op(library, name, plan, kernel, kinds, options)
    run = torch.no_grad()(_implementation(kernel, options, name, written))
    library.impl(short, run, "CompositeExplicitAutograd")
    library.impl(short, with_autograd, "Autograd")
    traced = f"{op._schema} {backward_op and backward_op._schema} {plan and plan.roles}"
    torch.library.register_fake(name, lambda *args: _key_compiled_graphs(name, traced), lib=library)
    op.__reduce_ex__ = lambda protocol: (_unpickled, (kernel, options, kinds, written, name, backward))
    _registered[name] = _Registration(identity, op, library)
    return op


def _key_compiled_graphs(name: str, traced: str) -> None:
    """torch.compile's disk cache knows an op only by its name, which may have meant another op before.

    So all that a traced graph depends on joins the cache's key. The setting belongs to the tracing thread.
    """
    from torch._inductor import config

    if hasattr(config, "unsafe_marked_cacheable_functions"):  # torch 2.6 lacks it, and has that cache off
        # It must be assigned: torch does not notice a change in place.
        config.unsafe_marked_cacheable_functions = config.unsafe_marked_cacheable_functions | {name: traced}


def _backward_op(
    library: Any, name: str, plan: Backward, kernel: Kernel, kinds: Sequence[str], options: dict[str, Any]
) -> Any:
    """An op of its own, so that torch.compile need not see into it."""
    import torch

    namespace, _, short = f"{name}__backward".partition("::")
    declared = [
        _declared(kinds[role.position], f"x{k}", k, plan.fills(role)) for k, role in enumerate(plan.roles)
    ]
    library.define(f"{short}({', '.join(declared)}) -> ()", tags=[torch.Tag.pt2_compliant_tag])
    takes = {p.name for p in inspect.signature(plan.function).parameters.values() if p.kind is p.KEYWORD_ONLY}
    takes |= {"backend", "target"} if isinstance(plan.function, Kernel) else set()
    shared = {key: value for key, value in options.items() if key in takes}
    defaults = _defaults(kernel)

    def run(*operands: Any) -> None:
        pairs = zip(operands, plan.roles, strict=True)
        plan.run(
            [defaults[at] if each is None and not is_gradient else each for each, (at, is_gradient) in pairs],
            shared,
        )

    library.impl(short, torch.no_grad()(run), "CompositeExplicitAutograd")
    torch.library.register_fake(f"{namespace}::{short}", lambda *args: None, lib=library)
    return getattr(getattr(torch.ops, namespace), short).default


def _unpickled(
    kernel: Kernel,
    options: dict[str, Any],
    kinds: tuple[str, ...],
    written: tuple[int, ...],
    name: str,
    backward: Any,
) -> Any:
    """It takes over no other op's name."""
    identity = (kernel, kinds, written, value_key(options), backward)
    is_taken = name in _registered and _registered[name].identity != identity
    return _op(kernel, options, kinds, written, None if is_taken else name, backward)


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


def _declared(kind: str, name: str, position: int, is_written: bool) -> str:
    return f"{kind.replace('Tensor', f'Tensor(a{position}!)') if is_written else kind} {name}"


def _defaults(kernel: Kernel) -> list[Any]:
    return [None if p.default is p.empty else p.default for p in run_time_parameters(kernel.source)]


def _schema(kernel: Kernel, kinds: Sequence[str], written: Sequence[int]) -> str:
    """None stands for a default, since a schema cannot spell inf, nan or a NumPy scalar."""
    declared = []
    for position, parameter in enumerate(run_time_parameters(kernel.source)):
        name = _plain(parameter.name, f"argument{position}")
        default = "" if parameter.default is parameter.empty else "=None"
        declared.append(_declared(kinds[position], name, position, position in written) + default)
    return f"({', '.join(declared)}) -> ()"


def _types(args: Any) -> Any:
    if isinstance(args, tuple | list):
        return tuple(map(_types, args))
    return (args.dtype, args.ndim) if hasattr(args, "ndim") else type(args)


def _implementation(kernel: Kernel, options: dict[str, Any], name: str, declared: Sequence[int]) -> Any:
    checked: dict[Any, Any] = {}
    defaults = _defaults(kernel)

    def run(*given: Any) -> None:
        args = [default if value is None else value for value, default in zip_longest(given, defaults)]
        args = [tuple(arg) if type(arg) is list else arg for arg in args]
        # Code may branch on dtypes, ranks and globals, and torch would lose a write that it was not told of.
        kinds = _types(args)
        if kinds not in checked or not checked[kinds].is_current():
            compiled = kernel.compile(*args, **options)
            if extra := sorted(set(_written(compiled)) - set(declared)):
                tensor = run_time_parameters(kernel.source)[extra[0]].name
                raise ArgumentError(
                    f"{name} was registered as not writing {tensor}, but this call would: "
                    "register the kernel again, with these arguments as its examples"
                )
            checked[kinds] = compiled.graph
        kernel(*args, **options)

    return run
