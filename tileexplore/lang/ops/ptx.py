"""`te.inline_ptx`: an elementwise op of the user's own."""

from __future__ import annotations

from typing import Any

from tileexplore import dtypes
from tileexplore.dtypes import as_dtype
from tileexplore.errors import CompileError
from tileexplore.ir.core import Value
from tileexplore.ir.ptx import OPERAND, Twin, registers_for
from tileexplore.ir.types import TensorType
from tileexplore.lang.context import builder, language
from tileexplore.lang.promotion import broadcast_shape, convert, expanded, kind_of, reshaped
from tileexplore.lang.values import Tile, as_tuple, describe, is_int

__all__ = ["inline_ptx"]

MAX_TEXT = 16_384  # characters
MAX_REGISTERS = 64


def _operand(thing: Any) -> Value:
    """A Python number has no tile to take its dtype from, and PTX's usual registers are 32 bits wide."""
    if isinstance(thing, str):
        raise CompileError("te.inline_ptx takes no constraints: each operand's dtype gives its register")
    kind = kind_of(thing)
    usual = dtypes.float32 if kind.dtype.is_float else dtypes.int32 if kind.dtype.is_integer else kind.dtype
    return convert(thing, usual if kind.weak else kind.dtype)


def _check_text(text: Any, outputs: int, inputs: int) -> None:
    if not isinstance(text, str) or not text.isascii() or not "".join(text.split()).isprintable():
        raise CompileError(f"te.inline_ptx needs its PTX first, as plain ASCII text, got {describe(text)}")
    if len(text) > MAX_TEXT or outputs + inputs > MAX_REGISTERS:
        raise CompileError(f"inline PTX can have {MAX_TEXT} characters and {MAX_REGISTERS} registers at most")
    if text.count("{") != text.count("}") or text.count("/*") != text.count("*/"):
        raise CompileError("the braces or the comments of this PTX do not pair up")
    named = {int(number) for number in OPERAND.findall(text)}
    counts = f"it has {outputs} for its results, from $0, and then {inputs} for its operands"
    if max(named, default=0) >= outputs + inputs:
        raise CompileError(f"this PTX names the register ${max(named)}, but {counts}")
    if unset := set(range(outputs)) - named:
        raise CompileError(f"this PTX never sets ${min(unset)}: {counts}")


@language
def inline_ptx(text: str, *operands: Any, twin: Any, dtype: Any = None, pack: int = 1) -> Any:
    """Runs PTX on each element of `operands`, which broadcast. `twin` must compute the same of NumPy arrays.

        te.inline_ptx("tanh.approx.f32 $0, $1;", x, twin=np.tanh)

    `$0`, `$1`, ... are the results and then the operands. `dtype` is the result's, by default the first
    operand's; a tuple gives several results. With a `pack` of 2 or 4, each run takes that many elements, and
    narrow ones share 32-bit registers, low bits first. A result may depend only on its own operands.
    """
    if not (values := list(map(_operand, operands))):
        raise CompileError("te.inline_ptx needs at least one operand")
    if not callable(twin):
        raise CompileError(f"twin must be a function of NumPy arrays, such as np.tanh, got {describe(twin)}")
    if not is_int(pack) or pack not in (1, 2, 4):
        raise CompileError(f"pack must be 1, 2 or 4, got {describe(pack)}")
    outputs = tuple(map(as_dtype, as_tuple(values[0].dtype if dtype is None else dtype)))
    every = (outputs, [value.dtype for value in values])
    _check_text(text, *(sum(registers_for(each, pack) for each in group) for group in every))
    shape = broadcast_shape(*(value.shape for value in values))
    tiles = [expanded(value, shape or (1,)) for value in values]
    attrs: dict[str, Any] = {"text": text, "twin": Twin.of(twin), "outputs": outputs, "pack": int(pack)}
    results = tuple(
        Tile(
            reshaped(
                builder().value("tile.ptx", TensorType(tiles[0].shape, each), *tiles, **attrs, output=k),
                shape,
            )
        )
        for k, each in enumerate(outputs)
    )
    return results if isinstance(dtype, tuple | list) else results[0]
