"""Text that holds run-time numbers: f-strings, `te.print` and run-time assertions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tileexplore.errors import CompileError
from tileexplore.ir.core import Value
from tileexplore.ir.types import TensorType
from tileexplore.lang.context import builder, language
from tileexplore.lang.values import Tensor, Tile, describe, is_run_time, wrap

__all__ = ["print"]

ELEMENTS_PER_LINE = 16
MOST_NUMBERS = 32  # that one printf takes on a GPU


class Text(str):
    """An f-string with run-time values. As a plain string it has their descriptions."""

    pieces: list[Any]


def joined(pieces: Iterable[Any]) -> str:
    """Each piece is a string, or a value to be shown when the kernel runs."""
    pieces = list(pieces)
    text = Text("".join(map(str, pieces)))
    text.pieces = _flattened(pieces)
    return text if is_run_time(text.pieces) else "".join(text.pieces)


def _flattened(pieces: Iterable[Any]) -> list[Any]:
    found: list[Any] = []
    for piece in pieces:
        if isinstance(piece, Text):
            found += piece.pieces
        elif isinstance(piece, tuple | list) and is_run_time(piece):
            ending = "]" if isinstance(piece, list) else ",)" if len(piece) == 1 else ")"
            found += ["[" if isinstance(piece, list) else "(", *_separated(piece, ", "), ending]
        else:
            found.append(piece if isinstance(piece, Tile) else str(piece))
    return found


def _separated(items: Sequence[Any], separator: str) -> list[Any]:
    return _flattened([piece for item in items for piece in (separator, item)][1:])


def _emit(name: str, pieces: Iterable[Any], *leading: Value) -> None:
    parts, numbers = [""], []
    for piece in _flattened(pieces):
        if isinstance(piece, Tile) and not piece.shape:
            numbers.append(piece.value)
            parts.append("")
        else:
            parts[-1] += str(piece)
    if len(numbers) > MOST_NUMBERS:
        raise CompileError(f"one line can show {MOST_NUMBERS} run-time numbers at most, got {len(numbers)}")
    builder().effect(name, *leading, *numbers, parts=tuple(parts))


def require(condition: Tile, message: Any) -> None:
    _emit("tile.assert", [message], condition.value)


@language
def print(*items: Any) -> None:
    """Prints a line each time it runs. One item may be a tile: its rows take 16 elements to a line."""
    if tensors := [item for item in items if isinstance(item, Tensor)]:
        raise CompileError(f"te.print cannot show {describe(tensors[0])}; read a tile from it with te.load")
    pieces = _separated(items, " ")
    places = [place for place, piece in enumerate(pieces) if isinstance(piece, Tile) and piece.shape]
    if len(places) > 1:
        raise CompileError(f"te.print shows one tile at a time, got {len(places)}")
    if places:
        _print_tile(pieces[: places[0]], pieces[places[0]], pieces[places[0] + 1 :])
    else:
        _emit("tile.print", pieces)


def _print_tile(before: list[Any], tile: Tile, after: list[Any]) -> None:
    """By way of shared memory, so that one thread prints all the lines, in order."""
    type, axes = TensorType(tile.shape, tile.dtype, "shared"), tuple(range(tile.ndim))
    attrs: dict[str, Any] = {"swizzle": "auto", "role": "print", "contiguous": tile.ndim - 1}
    buffer = builder().value("tile.shared.alloc", type, called="printed", **attrs)
    builder().effect("tile.store", buffer, *[0] * tile.ndim, tile.value, axes=axes)
    elements, width = Tensor.whole(buffer), tile.shape[-1]
    whole = width - width % ELEMENTS_PER_LINE

    def line(row: list[Any], start: Any, count: int) -> None:
        label = ["[", *_separated([*row, start], ", "), ":", start + count, "] "]
        numbers = [elements[(*row, start + column)] for column in range(count)]
        _emit("tile.print", [*before, *label, *_separated(numbers, " "), *after])

    def rows(row: list[Any]) -> None:
        if len(row) < tile.ndim - 1:
            builder().loop((0, tile.shape[len(row)], 1), (), lambda i: rows([*row, wrap(i, True)]))
            return
        if whole:
            builder().loop(
                (0, whole, ELEMENTS_PER_LINE), (), lambda j: line(row, wrap(j, True), ELEMENTS_PER_LINE)
            )
        if whole < width:
            line(row, whole, width - whole)

    rows([])
