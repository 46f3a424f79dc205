"""Changes to CUDA source that might mend a finding. They are only proposals: each is compiled and run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from tileexplore.analysis.checks.proposals import setting
from tileexplore.diagnostics import Diagnostic, Fix, SourceEdit
from tileexplore.foreign.compiled import CompiledForeign
from tileexplore.foreign.cuda.compiling import File, array_named
from tileexplore.foreign.cuda.text import Array, Function, Span, Text

_BANK_ROW_BYTES, _WORD = 128, 4
_LEAST_BLOCKS = re.compile(r"__launch_bounds__\s*\([^,()]+(,[^()]+)\)")


def candidates(
    file: File, function: Function | None, compiled: CompiledForeign, found: Diagnostic
) -> Iterator[Fix]:
    if (
        found.code == "barrier"
        and (fault := compiled.fault_of(found))
        and fault.kind == "race"
        and len(fault.parties) == 2
        and all(party.loc for party in fault.parties)
    ):
        first, second = (
            [each for each in party.loc.chain() if each.file == file.label]
            for party in fault.parties[-2:]
            if party.loc
        )
        # Where the two part ways: in one call of a helper that is within it, and else at their calls.
        pairs = [(a.line, b.line) for a, b in zip(reversed(first), reversed(second), strict=False)]
        for lines in sorted(pairs, key=lambda pair: pair[0] == pair[1]):
            yield from _barriers(file, *lines)
    if (
        found.code == "bank-conflict"
        and found.tile
        and (array := array_named(file.text, function, found.tile))
    ):
        reports = [each for each in compiled.analysis.banks if each.tile == found.tile]
        itemsize = min(reports[0].buffer.itemsize, *(each.lane_bytes for each in reports))
        if not reports[0].pattern.elements:
            itemsize = min(each.lane_bytes for each in reports)
        widest = max(each.lane_bytes for each in reports)
        steps = list(
            dict.fromkeys(max(size // itemsize, 1) for size in (max(widest, _WORD), _WORD, 16, 8, 32))
        )
        yield from _paddings(file, array, steps, compiled.settings)
        yield from _swizzles(file, array, steps[:2], _BANK_ROW_BYTES // itemsize, compiled.settings)
    if found.code == "register-pressure" and function:
        bounds = _LEAST_BLOCKS.search(file.text.code, function.span.start, function.body.start)
        if bounds:
            yield _fix(
                "drop the least number of blocks from __launch_bounds__", file, [(Span(*bounds.span(1)), "")]
            )


def _fix(description: str, file: File, changes: Sequence[tuple[Span, str]]) -> Fix:
    text = file.text
    first, last = text.line_of(min(changes)[0].start), text.line_of(max(changes)[0].stop)
    start, stop = text.line_span(first).start, text.line_span(last).stop
    old = new = text.text[start:stop]
    for span, replacement in sorted(changes, reverse=True):
        new = new[: span.start - start] + replacement + new[span.stop - start :]
    return Fix(
        description, edit=SourceEdit(file.label, first, tuple(old.split("\n")), tuple(new.split("\n")))
    )


def _barriers(file: File, first: int, second: int) -> Iterator[Fix]:
    """Between the two lines' statements, outermost first: all threads are likeliest to pass there."""
    text = file.text
    before, after = text.enclosing(first), text.enclosing(second)
    own_before, own_after = [s for s in before if s not in after], [s for s in after if s not in before]
    starts, stops = [(s, True) for s in own_after], [(s, False) for s in own_before]
    places = [*stops[:1], *starts[:1]] if first > second else [*starts[:1], *stops[:1]]
    places += [*starts[1:], *stops[1:], *((s, False) for s in reversed(before) if s in after)]
    for statement, is_before in places:
        line = text.line_span(text.line_of(statement.start))
        indent = re.split(r"\S", text.text[line.start : line.stop])[0]
        number = text.line_of(statement.start if is_before else statement.stop - 1)
        edge = text.line_span(number)
        description = f"add __syncthreads() {'before' if is_before else 'after'} line {number}"
        beside = Span(edge.start, statement.start) if is_before else Span(statement.stop, edge.stop)
        if text.at(beside).strip():  # it shares its line
            position = statement.start if is_before else statement.stop
            added = "__syncthreads(); " if is_before else " __syncthreads();"
            yield _fix(f"add __syncthreads() on line {number}", file, [(Span(position, position), added)])
        else:
            edit = SourceEdit(file.label, number + (not is_before), (), (f"{indent}__syncthreads();",))
            yield Fix(description, edit=edit)
    if first == second and after:
        yield from _split_update(file, after)


def _split_update(file: File, enclosing: Sequence[Span]) -> Iterator[Fix]:
    """In `a[i] += a[j];` every thread must read before any writes."""
    text, statement = file.text, enclosing[-1]
    if update := re.fullmatch(r"(\w+\s*\[[^;=]*\]\s*[-+*|&^]?=)\s*([^;]+);", text.at(statement)):
        indent = "\n" + " " * (statement.start - text.line_span(text.line_of(statement.start)).start)
        steps = [f"auto read_first = {update[2]};", "__syncthreads();", f"{update[1]} read_first;"]
        yield _fix(
            f"read, then __syncthreads(), then write, on line {text.line_of(statement.start)}",
            file,
            [(statement, indent.join(steps))],
        )


def _uses(text: Text, array: Array) -> list[tuple[Span, ...]] | None:
    """The subscripts of each; None if the array is also used as a pointer, which cannot be followed."""
    function = text.function_at(array.position)
    scope = re.compile(rf"(?<![\w.])(?<!->){array.name}\b")
    found = scope.finditer(text.code, array.position + 1, function.span.stop if function else len(text.code))
    uses = [text.subscripts(each.end()) for each in found]
    return uses if all(len(each) == len(array.extents) for each in uses) else None


def _paddings(file: File, array: Array, steps: Sequence[int], settings: Mapping[str, Any]) -> Iterator[Fix]:
    text = file.text
    if len(array.extents) < 2:
        return
    last = array.extents[-1]
    added = re.search(r"\+\s*(\w+)\s*$", text.at(last))
    for step in steps:
        if added and type(settings.get(added[1])) is int:
            yield setting(**{added[1]: settings[added[1]] + step})
        elif _uses(text, array) is not None:
            is_number = added and added[1].isdecimal()
            span = (
                Span(last.start + added.start(), last.stop)
                if added and is_number
                else Span(last.stop, last.stop)
            )
            tail = f"+ {int(added[1]) + step}" if added and is_number else f" + {step}"
            fix = _fix("", file, [(span, tail)])
            declared = text.text[array.position : span.start] + tail + "]"
            yield replace(fix, description=f"pad it, as {declared} on line {text.line_of(array.position)}")


def _swizzles(
    file: File, array: Array, steps: Sequence[int], banks: int, settings: Mapping[str, Any]
) -> Iterator[Fix]:
    """XORs the last index with the row's number. `banks` is how many elements fill the banks once."""
    text, uses = file.text, _uses(file.text, array)
    if (
        not uses
        or not array.extents
        or any(re.search(r"\+\+|--|[^=!<>]=[^=]", text.at(s)) for use in uses for s in use)
    ):
        return
    extent = text.value(text.at(array.extents[-1]), settings)
    is_flat = len(array.extents) == 1
    width = min(banks, extent & -extent) if extent else banks
    for step in (each for each in steps if each < width and (extent or is_flat)):
        changes = []
        for use in uses:
            column, row = (_enclosed(text.at(each)) for each in (use[-1], use[-1 if is_flat else -2]))
            rows = (
                banks if is_flat else max(banks // (extent or banks), 1)
            )  # that share one pass over the banks
            key = f"{row}{f' / {rows}' * (rows > 1)} % {width // step}{f' * {step}' * (step > 1)}"
            changes.append((use[-1], f"{column} ^ ({key})"))
        spans = sorted(span for span, _ in changes)
        if all(a.stop <= b.start for a, b in pairwise(spans)):
            by = "its row of banks" if is_flat else "its row"
            yield _fix(
                f"swizzle {array.name}: XOR each index with {by}{f', by {step} elements' * (step > 1)}",
                file,
                changes,
            )


def _enclosed(expression: str) -> str:
    return expression.strip() if re.fullmatch(r"\s*[\w.]+\s*", expression) else f"({expression.strip()})"
