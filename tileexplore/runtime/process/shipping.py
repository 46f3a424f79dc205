"""Packs a user's function for another process, even one from a notebook cell that calls its own kernels."""

from __future__ import annotations

import importlib
import io
import linecache
import marshal
import pickle
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

from tileexplore.errors import ArgumentError
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.kernel import Kernel
from tileexplore.runtime.process.worker_child import explained


class Shipped(NamedTuple):
    data: bytes
    sources: dict[str, list[str]]  # of cells, which the worker cannot read for itself

    def unpack(self) -> Callable[..., Any]:
        for name, lines in self.sources.items():
            if linecache.getlines(name) != lines:  # an entry made here would hide later edits of the file
                linecache.cache[name] = (sum(map(len, lines)), None, lines, name)
        return pickle.loads(self.data)


def ship(function: Any, role: str) -> Shipped:
    """`role` names the function in errors."""
    if not callable(function):
        raise ArgumentError(f"{role} must be callable, got {type(function).__name__}")
    try:
        import cloudpickle
    except ImportError:
        raise ArgumentError(
            f"{role} goes to a worker process, which needs: pip install cloudpickle"
        ) from None
    sources: dict[str, list[str]] = {}

    class Packer(cloudpickle.Pickler):
        def reducer_override(self, thing: Any) -> Any:
            # cloudpickle would drop its file's name, by which source is found.
            if isinstance(thing, CodeType):
                if lines := linecache.getlines(thing.co_filename):
                    sources[thing.co_filename] = lines
                return marshal.loads, (marshal.dumps(thing),)
            return _reduced(thing) or super().reducer_override(thing)

    file = io.BytesIO()
    try:
        Packer(file).dump(function)
    except Exception as error:  # whatever the function refers to decides how pickling fails
        raise ArgumentError(f"{role} cannot be sent to the worker process: {explained(error)}") from None
    return Shipped(file.getvalue(), sources)


def _reduced(thing: Any) -> tuple[Any, ...] | None:
    """Kernels hold locks and loaded code, so the worker makes its own from their functions."""
    if isinstance(thing, Kernel):
        name, module = thing.source.name, str(thing.source.function.__module__)
        if module.startswith("tileexplore.") and getattr(sys.modules.get(module), name, None) is thing:
            return _library_kernel, (module, name)
        is_text = thing.source.file == "<string>"
        return Kernel, ("\n".join(thing.source.lines) if is_text else thing.source.function, thing.declared)
    if isinstance(thing, CompiledKernel):
        own = thing.source.signature.parameters  # these win over settings of the same name
        settings = {**vars(thing.options), "target": thing.target.name, "backend": thing.backend}
        chosen = {name: value for name, value in settings.items() if value is not None and name not in own}
        return _configured, (thing.kernel, {**chosen, **thing.constants})
    if type(thing).__name__ == "JITFunction" and type(thing).__module__.startswith("triton."):
        return type(thing), (thing.fn,)
    return None


def _library_kernel(module: str, name: str) -> Kernel:
    return getattr(importlib.import_module(module), name)


def _configured(kernel: Kernel, settings: dict[str, Any]) -> Kernel:
    return Kernel(kernel.source, kernel.defaults | settings)
