"""Pickles a kernel as what it was made from. Its compilations hold locks and loaded code, and stay behind."""

from __future__ import annotations

import functools
import pkgutil
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tileexplore.lang.source.definition import KernelSource
from tileexplore.runtime.process.shipping import ship

if TYPE_CHECKING:
    from tileexplore.runtime.kernel import Kernel


def reduce_kernel(kernel: Kernel) -> tuple[Any, ...]:
    """By name if another process can import it, and else by value, with the source of its cells."""
    module = kernel.source.function.__module__
    name = f"{module}:{kernel.source.function.__qualname__}"
    with suppress(ImportError, AttributeError, ValueError):
        if module != "__main__" and pkgutil.resolve_name(name) is kernel:
            return pkgutil.resolve_name, (name,)
    source, definition = kernel.source, definition_of(kernel.source)
    settings = kernel.subclass_arguments
    return by_value(source, _rebuilt, type(kernel), definition, kernel.defaults, settings, kernel.choose)


def definition_of(source: KernelSource) -> Any:
    """What `te.kernel` was given: text, or a function."""
    return "\n".join(source.lines) if source.file == "<string>" else source.function


def by_value(source: KernelSource, make: Callable[..., Any], *arguments: Any) -> tuple[Any, ...]:
    """What `__reduce__` gives for `make(*arguments)`, which may hold closures and functions from cells."""
    return _unpacked, (ship(functools.partial(make, *arguments), f"the kernel {source.name}"),)


def _unpacked(shipped: Any) -> Any:
    return shipped.unpack()()


def _rebuilt(kind: type[Kernel], definition: Any, defaults: Any, settings: Any, choose: Any) -> Kernel:
    kernel = kind(definition, defaults, *settings)
    kernel.choose = choose
    return kernel
