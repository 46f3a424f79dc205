"""Prints the tensor cores' ops. Accumulators are updated in place."""

from __future__ import annotations

import textwrap

from tileexplore.cuda.code import Code, cell, times, type_name
from tileexplore.cuda.memory import statement
from tileexplore.cuda.writer import ZERO, Writer, prints
from tileexplore.ir.core import Op


@prints("mma.sync")
def _mma(w: Writer, op: Op) -> None:
    rows, columns = op.attrs["tiles"]
    a, b = w.runs(op.args[0], 8), w.runs(op.args[1], 4)
    acc = w.update(op, op.args[2], op.result)

    def product(row: Code, column: Code) -> str:
        return statement("mma_m16n8k16", f"&{acc}[{times(cell(row, columns, column), 4)}]", a(row), b(column))

    w.unrolled_grid(rows, columns, product)


@prints("wgmma.fence", "wgmma.wait")
def _pinned(w: Writer, op: Op) -> None:
    arrays = [w.update(op, old, new) for old, new in zip(op.args, op.results, strict=True)]
    function = "wgmma_fence" if op.name == "wgmma.fence" else f"wgmma_wait<{op.attrs['pending']}>"
    w.line(f"{statement(function, *arrays)};")


@prints("setmaxnreg")
def _setmaxnreg(w: Writer, op: Op) -> None:
    w.line(f"te::setmaxnreg_{'inc' if op.attrs['grow'] else 'dec'}<{op.attrs['count']}>();")


@prints("wgmma.mma")
def _wgmma(w: Writer, op: Op) -> None:
    a, b, acc = op.args
    n, dtype = op.attrs["n"], type_name(op.attrs["dtype"])
    flags = [op.attrs["transpose_a"], op.attrs["transpose_b"]][0 if a.is_scalar else 1 :]
    name = f"wgmma_m64n{n}k16_{dtype}_{'ss' if a.is_scalar else 'rs'}"
    if name not in w.wrappers:
        w.wrappers[name] = _wrapper(name, n, dtype, a_is_shared=a.is_scalar)
    left = w.element(a) if a.is_scalar else w.runs(a, 8)(ZERO)
    registers = f"&{w.update(op, acc, op.result)}[{op.attrs['offset']}]"
    function = f"{name}<{', '.join(str(int(flag)) for flag in flags)}>"
    w.line(f"{statement(function, registers, left, w.element(b))};")


def _wrapper(name: str, n: int, dtype: str, a_is_shared: bool) -> str:
    """The instruction lists each accumulator register, so no template can cover every n."""
    count = n // 2
    flags = ["TransposeA", "TransposeB"] if a_is_shared else ["TransposeB"]
    a_inputs = ['"l"(a)'] if a_is_shared else [f'"r"(words(a)[{i}])' for i in range(4)]
    inputs = [*a_inputs, '"l"(b)', *(f'"n"({flag})' for flag in flags)]
    slots = [f"%{i}" for i in range(count + len(inputs))]
    a_slots, (b_slot, *flag_slots) = slots[count : count + len(a_inputs)], slots[count + len(a_inputs) :]
    a_text = a_slots[0] if a_is_shared else f"{{{', '.join(a_slots)}}}"
    # The three ones: add to the accumulator, and negate neither a nor b.
    operands = f"{{{', '.join(slots[:count])}}}, {a_text}, {b_slot}, 1, 1, 1, {', '.join(flag_slots)};"
    outputs = ", ".join(f'"+f"(d[{i}])' for i in range(count))
    return "\n".join(
        [
            f"template <{', '.join(f'int {flag}' for flag in flags)}>",
            f"TE_DEVICE void {name}(float* d, {'u64' if a_is_shared else f'const {dtype}*'} a, u64 b) {{",
            f'  asm volatile("wgmma.mma_async.sync.aligned.m64n{n}k16.f32.{dtype}.{dtype} "',
            *(f'    "{part}"' for part in textwrap.wrap(operands, 102, drop_whitespace=False)),
            *textwrap.wrap(outputs, 110, initial_indent="    : ", subsequent_indent="      "),
            f'    : {", ".join(inputs)} : "memory");',
            "}",
        ]
    )
