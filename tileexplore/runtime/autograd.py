"""Tells torch's autograd of a kernel's writes, as torch's own in-place ops without a derivative do.

A written tensor's version goes up, so a backward pass that saved its old values fails. If an argument
requires grad, each output joins the graph through a node whose backward raises.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

from tileexplore.errors import ArgumentError, TileError

_ADVICE = "for training, wrap it with te.torch_op(kernel, backward=...)"


def torch_tensors(values: Sequence[Any]) -> dict[int, Any]:
    """By position."""
    tensor_type = getattr(sys.modules.get("torch"), "Tensor", ())
    return {k: value for k, value in enumerate(values) if isinstance(value, tensor_type)}


def record_write(kernel: str, names: Sequence[str], values: Sequence[Any], written: Sequence[int]) -> None:
    """Call it before the kernel runs: it refuses what autograd cannot follow."""
    if tensors := torch_tensors(values):
        join_graph(kernel, names, tensors, written)
        sys.modules["torch"].autograd.graph.increment_version([tensors[k] for k in written if k in tensors])


def join_graph(kernel: str, names: Sequence[str], tensors: dict[int, Any], written: Sequence[int]) -> None:
    torch = sys.modules["torch"]
    forward_ad = torch.autograd.forward_ad
    for position, tensor in tensors.items():
        if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
            raise ArgumentError(
                f"{names[position]} has a forward-mode tangent, and {kernel} has no derivative: "
                "pass its .detach(), or give a torch.autograd.Function a jvp"
            )
    sources = [tensor for tensor in tensors.values() if tensor.requires_grad]
    if not sources or not torch.is_grad_enabled():
        return
    outputs = {k: tensors[k] for k in written if k in tensors and tensors[k].is_floating_point()}
    for position, output in outputs.items():
        base = output if output._base is None else output._base
        if any(each.is_leaf and each.requires_grad for each in (output, base)):
            raise ArgumentError(
                f"{names[position]} is written, but it is a leaf that requires grad, or a view of one: "
                "call the kernel under torch.no_grad()"
            )
        if output.is_inference():
            raise ArgumentError(
                f"{names[position]} is an inference tensor, and cannot depend on one that requires grad: "
                "call the kernel under torch.inference_mode() or torch.no_grad()"
            )
    # One node for each output, since torch lets a function that writes a view have no other result.
    for position, output in outputs.items():
        try:
            _no_derivative().apply(output, kernel, *(each for each in sources if each is not output))
        except RuntimeError as error:
            raise ArgumentError(
                f"{names[position]} is written while an argument requires grad, which torch refuses: {error} "
                "If you need no gradient, call the kernel under torch.no_grad()"
            ) from None


class NoDerivative(TileError, RuntimeError):
    """A backward pass reached a kernel's output. torch raises a RuntimeError for its own such ops."""


@functools.cache
def _no_derivative() -> Any:
    import torch

    def refuse(gradient: Any, kernel: str) -> Any:
        raise NoDerivative(f"the kernel {kernel} has no derivative: {_ADVICE}")

    # torch.compile traces the backward pass beforehand, so the error must wait inside an op.
    name = "tileexplore::_no_derivative"
    torch.library.define(name, "(Tensor gradient, str kernel) -> Tensor")
    torch.library.impl(name, "default", refuse)
    torch.library.register_fake(name, lambda gradient, kernel: gradient.new_empty(()))

    class Kernel(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, output: Any, kernel: str, *sources: Any) -> Any:
            context.mark_dirty(output)
            context.kernel = kernel
            context.inputs = [(each.shape, each.dtype) for each in (output, *sources)]
            return output

        @staticmethod
        def backward(context: Any, gradient: Any) -> Any:
            never = torch.ops.tileexplore._no_derivative(gradient, context.kernel)
            first, *others = (never.to(dtype).expand(shape) for shape, dtype in context.inputs)
            return first, None, *others

    return Kernel
