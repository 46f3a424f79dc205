"""Joins a torch op and its `backward` into one node of autograd's graph.

The backward's parameters say by their names what it takes. For a forward kernel (X, W, Y) that writes Y:

    X, W, Y     the forward's arguments, as it left them
    dY          the gradient of an output
    dX, dW      zeros, to which it writes an input's gradient
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tileexplore.errors import ArgumentError
from tileexplore.runtime.arguments.binding import run_time_parameters
from tileexplore.runtime.kernel import Kernel

_GRADIENT_NAMES = ("d{}", "d_{}", "grad_{}", "{}_grad")


class Role(NamedTuple):
    """Of one of the backward's parameters."""

    position: int  # among the forward's
    is_gradient: bool


class Backward:
    """`roles` are the operands of its own op. They include any gradients that the function returns."""

    def __init__(self, function: Any, kernel: Kernel, tensors: Sequence[int], written: Sequence[int]) -> None:
        if not callable(function):
            raise ArgumentError(f"backward must be a kernel or a function, got {type(function).__name__}")
        self.function, self.kernel, self.written = function, kernel.source.name, written
        self.names = [parameter.name for parameter in run_time_parameters(kernel.source)]
        self.roles: list[Role] = []
        self.keywords: list[str] = []
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind is parameter.KEYWORD_ONLY:
                break
            if (role := self._role(parameter.name, tensors)) is None:
                if parameter.default is not parameter.empty:
                    continue
                raise ArgumentError(
                    f"backward's parameter {parameter.name} must have the name of one of {self.kernel}'s "
                    f"({', '.join(self.names)}), or of a tensor's gradient, such as d{self.names[tensors[0]]}"
                )
            self.roles.append(role)
            self.keywords.append(parameter.name)
        gradients = [role.position for role in self.roles if role.is_gradient]
        self.outputs = [position for position in gradients if position in written]
        self.inputs = [position for position in gradients if position not in written]
        if not self.outputs:
            example = f", such as d{self.names[written[0]]}" if written else ""
            raise ArgumentError(
                f"backward must take the gradient of a tensor that {self.kernel} writes{example}"
            )
        self.returns = not self.inputs
        if self.returns:
            if isinstance(function, Kernel):
                raise ArgumentError(
                    "backward must take a tensor to write an input's gradient to, such as dX for X"
                )
            self.inputs = [position for position in tensors if position not in written]
            self.roles += [Role(position, True) for position in self.inputs]

    def _role(self, name: str, tensors: Sequence[int]) -> Role | None:
        spellings = {
            form.format(self.names[at]).lower(): Role(at, True) for at in tensors for form in _GRADIENT_NAMES
        }
        spellings |= {own.lower(): Role(at, False) for at, own in enumerate(self.names)}
        return Role(self.names.index(name), False) if name in self.names else spellings.get(name.lower())

    def fills(self, role: Role) -> bool:
        return role.is_gradient and role.position in self.inputs

    def run(self, operands: Sequence[Any], options: dict[str, Any]) -> None:
        returned = self.function(**dict(zip(self.keywords, operands, strict=False)), **options)
        if not self.returns:
            return
        returned = list(returned) if isinstance(returned, tuple | list) else [returned]
        targets = operands[len(self.keywords) :]
        if len(returned) != len(targets):
            names = ", ".join(self.names[position] for position in self.inputs)
            raise ArgumentError(
                f"backward must return a gradient or None for each of {names}, got {len(returned)}"
            )
        for position, target, gradient in zip(self.inputs, targets, returned, strict=True):
            for to, value in zip(_tensors(target), _tensors(gradient), strict=False):
                if to.shape != value.shape:
                    shapes = f"{tuple(to.shape)}, got {tuple(value.shape)}"
                    raise ArgumentError(f"the gradient of {self.names[position]} must have shape {shapes}")
                to.copy_(value)

    def apply(self, forward: Any, backward: Any, args: Sequence[Any]) -> None:
        """Runs the forward op, with an argument that requires grad."""
        args = [*args, *[None] * (len(self.names) - len(args))]
        self._check(args)
        # torch lets a function that writes a view have no other result, so the kernel writes a copy.
        own = [_map(_unviewed, arg) if at in self.outputs else arg for at, arg in enumerate(args)]
        _node().apply(_Call(self, forward, backward, own), *_tensors(own))
        for given, copy in zip(_tensors(args), _tensors(own), strict=True):
            if given is not copy:
                given.grad_fn  # noqa: B018 (asking brings a view up to date with writes to its base)
                given.copy_(copy)

    def _check(self, args: Sequence[Any]) -> None:
        import torch

        saved = [role.position for role in self.roles if not role.is_gradient]
        for position, name in enumerate(self.names):
            needs_grad = any(tensor.requires_grad for tensor in _tensors(args[position]))
            if needs_grad and position in self.written:
                raise ArgumentError(
                    f"{name} is written, but already requires grad, and backward knows nothing of its old "
                    "values: give each call a new output, such as torch.empty_like(x)"
                )
            if needs_grad and position not in self.inputs:
                raise ArgumentError(
                    f"{name} requires grad, but the backward of {self.kernel} takes no d{name}: "
                    f"add that, or pass {name}.detach()"
                )
            for output in self.written if position in saved and position not in self.written else ():
                pairs = ((a, b) for a in _tensors(args[position]) for b in _tensors(args[output]))
                if any(torch._C._is_alias_of(a, b) for a, b in pairs):
                    raise ArgumentError(f"backward needs {name}, but {self.names[output]} is written over it")


class _Call(NamedTuple):
    plan: Backward
    forward: Any
    backward: Any
    args: list[Any]


def _map(function: Callable[[Any], Any], thing: Any) -> Any:
    """Over the tensors of an argument, or of a list of arguments."""
    if isinstance(thing, list | tuple):
        return [_map(function, item) for item in thing]
    return function(thing) if hasattr(thing, "requires_grad") else thing


def _tensors(thing: Any) -> list[Any]:
    found: list[Any] = []
    _map(found.append, thing)
    return found


def _unviewed(tensor: Any) -> Any:
    return tensor.clone() if tensor._is_view() else tensor


class _Slot:
    """Stands for a tensor between the two passes, and holds none of its memory."""

    requires_grad = None  # so that `_map` finds it

    def __init__(self, tensor: Any) -> None:
        self.shape, self.kind = tensor.shape, {"dtype": tensor.dtype, "device": tensor.device}


@functools.cache
def _node() -> Any:
    import torch

    class Kernel(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, call: _Call, *tensors: Any) -> Any:
            plan, args = call.plan, call.args
            with torch._C._AutoDispatchBelowAutograd():
                call.forward(*args)
            outputs = _tensors([args[position] for position in plan.outputs])
            context.mark_dirty(*outputs)
            context.save_for_backward(
                *_tensors([args[at] for at, is_gradient in plan.roles if not is_gradient])
            )
            context.call = call._replace(args=_map(_Slot, args))
            return tuple(outputs)

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(context: Any, *incoming: Any) -> Any:
            (plan, _, op, slots), saved, given = context.call, iter(context.saved_tensors), iter(incoming)
            gradients = {at: _map(lambda _: next(given).contiguous(), slots[at]) for at in plan.outputs}
            gradients |= {at: _map(lambda s: torch.zeros(s.shape, **s.kind), slots[at]) for at in plan.inputs}
            op(
                *(
                    gradients[at] if is_one else _map(lambda _: next(saved), slots[at])
                    for at, is_one in plan.roles
                )
            )
            found = [
                gradient if at in plan.inputs else None
                for at, slot in enumerate(slots)
                for gradient in _tensors(gradients.get(at, slot))
            ]
            return None, *(
                each if wanted else None
                for each, wanted in zip(found, context.needs_input_grad[1:], strict=True)
            )

    return Kernel
