"""Packs a user's function for another process, even one from a notebook cell that calls its own kernels."""

from __future__ import annotations

import io
import linecache
import marshal
import pickle
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

from tileexplore.errors import ArgumentError
from tileexplore.runtime.process.worker_child import explained


class Shippable:
    """Holds locks or loaded code, as kernels do, so the worker must make its own."""

    def reduce_for_worker(self) -> tuple[Any, ...]:
        """As `__reduce__`. It may hold functions and closures, which go by value."""
        raise NotImplementedError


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
            if isinstance(thing, Shippable):
                return thing.reduce_for_worker()
            if type(thing).__name__ == "JITFunction" and type(thing).__module__.startswith("triton."):
                return type(thing), (thing.fn,)
            return super().reducer_override(thing)

    file = io.BytesIO()
    try:
        Packer(file).dump(function)
    except Exception as error:  # whatever the function refers to decides how pickling fails
        raise ArgumentError(f"{role} cannot be sent to the worker process: {explained(error)}") from None
    return Shipped(file.getvalue(), sources)
