"""The kernel's own asserts, tried on the arguments that it is judged on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tileexplore.analysis.subject import Subject
from tileexplore.analysis.walker import Walker
from tileexplore.diagnostics import Diagnostic
from tileexplore.ir.core import Op
from tileexplore.ir.text import filled


class _Host(Walker):
    def __init__(self, module: Op) -> None:
        super().__init__(module, blocks=1, iterations=8)
        self.failed: list[tuple[Op, list[Any]]] = []

    def execute(self, op: Op) -> Any:
        return None if op.name == "host.launch" else super().execute(op)

    def observe(self, op: Op) -> None:
        if op.name == "tile.assert":
            holds, *numbers = (self[arg] for arg in op.args)
            if self.certain and None not in (holds, *numbers) and not holds:
                self.failed.append((op, numbers))


def assert_diagnostics(subject: Subject) -> Iterator[Diagnostic]:
    """The first that fails, as a call would raise it."""
    if subject.has_arguments:
        host = _Host(subject.module)
        host.start(subject.arguments)
        for op, numbers in host.failed[:1]:
            message = f"the kernel refuses these arguments: assertion failed: {filled(op, numbers)}"
            yield Diagnostic("configuration", "error", message, op.loc)
