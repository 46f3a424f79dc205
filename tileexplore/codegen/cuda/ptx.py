"""Prints `thread.ptx`, as an asm statement that has no effect but its results."""

from __future__ import annotations

import re

from tileexplore.codegen.cuda.code import Code, element, number, type_name
from tileexplore.codegen.cuda.writer import Writer, prints
from tileexplore.dtypes import DType
from tileexplore.ir.core import Op
from tileexplore.ir.ptx import OPERAND, elements_per_register, registers_for

_CONSTRAINTS = {"u16": "h", "u32": "r", "u64": "l"}


def _register(dtype: DType, pack: int) -> str:
    """Bit registers suit every instruction of their width. PTX computes on none of 8 bits."""
    size = dtype.itemsize * elements_per_register(dtype, pack)
    return f"u{8 * size}" if size > 1 else "u32"


def _literal(text: str) -> str:
    """The user's text stays text: no character of it can end the string. Braces keep its names its own."""
    parts = OPERAND.split(text)
    parts[::2] = [re.sub("%%?", "%%", part) for part in parts[::2]]
    parts[1::2] = [f"%{int(part)}" for part in parts[1::2]]
    plain = re.sub(r'[^ -~\n]|["\\?]', lambda found: f"\\{ord(found[0]):03o}", "".join(parts))
    return '"{ ' + plain.replace("\n", "\\n") + '\\n}"'


@prints("thread.ptx")
def _ptx(w: Writer, op: Op) -> None:
    """An op for each result repeats the statement, and ptxas merges what they share."""
    pack, dtype, chosen = op.attrs["pack"], op.result.dtype, op.attrs["output"]
    w.declare(op.result)
    results = [
        [(w.names.claim("", "word"), _register(each, pack)) for _ in range(registers_for(each, pack))]
        for each in op.attrs["outputs"]
    ]
    every = [register for registers in results for register in registers]

    def statement(run: Code) -> str:
        places, inputs = [element(run, pack, number(k)) for k in range(pack)], []
        for arg in op.args:
            kind, count = _register(arg.dtype, pack), elements_per_register(arg.dtype, pack)
            for first in range(0, pack, count):
                parts = ", ".join(str(w.typed(arg, place)) for place in places[first : first + count])
                inputs.append(f'"{_CONSTRAINTS[kind]}"(te::ptx_word<{kind}>({parts}))')
        outputs = ", ".join(f'"={_CONSTRAINTS[kind]}"({name})' for name, kind in every)
        steps = [f"{kind} {name}" for name, kind in every]
        steps.append(f"asm({_literal(op.attrs['text'])} : {outputs} : {', '.join(inputs)})")
        for k, place in enumerate(places):
            register, part = divmod(k, elements_per_register(dtype, pack))
            word = results[chosen][register][0]
            steps.append(f"{w.element(op.result, place)} = te::ptx_part<{type_name(dtype)}, {part}>({word})")
        return f"{{ {'; '.join(steps)}; }}"

    w.unrolled(op.result.length // pack, statement)
