"""Candidate fixes for misses. One is offered only if it lessens its miss, and is predicted to pay."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import fields

from tileexplore.analysis.checks.proposals import (
    calls_in,
    is_at,
    replacement,
    setting,
    smaller_tiles,
    text_of,
    tile_sizes,
)
from tileexplore.analysis.paths.ledger import Ledger
from tileexplore.diagnostics import Fix
from tileexplore.dtypes import float32
from tileexplore.errors import Location
from tileexplore.ir.core import Op

_LARGEST_EXTENT = 256
_ATOMIC_FORMS = {("gather", "scatter"): "scatter", ("load", "store"): "atomic_add"}


def defaults(ledger: Ledger, *names: str) -> list[Fix]:
    """Leaves to the compiler each of these options that the call has set."""
    given = (
        field.name for field in fields(ledger.options) if getattr(ledger.options, field.name) is not None
    )
    return [setting(**{name: None}) for name in given if name in names]


def fewer_stages(function: Op) -> list[Fix]:
    return [setting(stages=stages) for stages in range(2, function.attrs["stages"])][:2]


def smaller(ledger: Ledger) -> list[Fix]:
    return smaller_tiles(ledger.reports)


def larger(ledger: Ledger) -> list[Fix]:
    sizes = tile_sizes(ledger.reports).items()
    return [setting(**{name: 2 * size}) for name, size in sizes if 2 * size <= _LARGEST_EXTENT]


def tiles_of_at_least(ledger: Ledger, extent: int) -> list[Fix]:
    return [setting(**{name: extent}) for name, size in tile_sizes(ledger.reports).items() if size < extent]


def round_to_tf32(ledger: Ledger, dot: Op) -> Iterator[Fix]:
    for source, call in calls_in(ledger.reports) if dot.operand("a").dtype is float32 and dot.loc else ():
        if is_at(source, call, dot.loc) and all(
            each.arg not in ("precision", None) for each in call.keywords
        ):
            arguments = [*(text_of(source, arg) for arg in call.args), *map(ast.unparse, call.keywords)]
            text = f'{text_of(source, call.func)}({", ".join(arguments)}, precision="tf32")'
            edit, cost = replacement(source, call, text), "inputs keep only 10 bits of their fractions"
            yield Fix(f"write {text} on line {edit.line}", edit=edit, cost=cost)


def add_atomically(ledger: Ledger, load: Location | None) -> Iterator[Fix]:
    """`store(Y, at, load(Y, at) + x)` need not wait for the load, if memory does the adding."""
    for source, write in calls_in(ledger.reports):
        if len(write.args) != 3:
            continue
        *target, total = write.args
        if not isinstance(total, ast.BinOp):
            continue
        for read, added in ((total.left, total.right), (total.right, total.left)):
            if not (
                isinstance(total.op, ast.Add) and isinstance(read, ast.Call) and is_at(source, read, load)
            ):
                continue
            (_, _, verb), (prefix, dot, other) = (ast.unparse(c.func).rpartition(".") for c in (read, write))
            where = [
                [ast.dump(each) for each in (*call.args[: len(target)], *call.keywords)]
                for call in (read, write)
            ]
            if (form := _ATOMIC_FORMS.get((verb, other))) and where[0] == where[1]:
                arguments = [text_of(source, arg) for arg in (*target, added)]
                arguments += [*map(ast.unparse, write.keywords), *['combine="add"'] * (form == "scatter")]
                text = f"{prefix}{dot}{form}({', '.join(arguments)})"
                edit = replacement(source, write, text)
                cost = "what is added is first rounded to the tensor's type"
                yield Fix(f"write {text} on line {edit.line}", edit=edit, cost=cost)
