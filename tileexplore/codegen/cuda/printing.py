"""Prints `thread.print`, as a call of printf."""

from __future__ import annotations

from tileexplore import dtypes
from tileexplore.codegen.cuda.code import converted
from tileexplore.codegen.cuda.writer import Writer, prints
from tileexplore.ir.core import Op
from tileexplore.ir.text import conversion


def _escaped(text: str) -> str:
    """The user's text stays text: no byte of it can end the string or start a conversion."""
    plain = b" .,:;=+-_()[]<>!"
    return "".join(
        "%%"
        if byte == ord("%")
        else chr(byte)
        if bytes([byte]).isalnum() or byte in plain
        else f"\\{byte:03o}"
        for byte in text.replace("\0", "").encode(errors="replace")
    )


@prints("thread.print")
def _print(w: Writer, op: Op) -> None:
    pattern, *rest = map(_escaped, op.attrs["parts"])
    numbers = []
    for arg, part in zip(op.args, rest, strict=True):
        number = w.typed(arg)
        if arg.dtype.is_float:
            number = converted(number, dtypes.float32) if arg.dtype.is_narrow_float else number
            pattern += f"%{conversion(arg.dtype)}{part}"
            numbers.append(f", double({number})")
        else:
            is_unsigned = arg.dtype is dtypes.uint64
            pattern += f"%ll{'u' if is_unsigned else 'd'}{part}"
            numbers.append(f", {'u64' if is_unsigned else 'i64'}({number})")
    w.line(f'::printf("{pattern}\\n"{"".join(numbers)});')
