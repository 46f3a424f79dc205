"""Prints the tensor cores' ops. Accumulators are updated in place."""

from __future__ import annotations

import textwrap

from tileexplore.cuda.code import Code, cell, times, type_name
from tileexplore.cuda.memory import statement
from tileexplore.cuda.writer import ZERO, Writer, prints
from tileexplore.dtypes import DType
from tileexplore.ir.core import Op

DEPTH_BYTES = 32  # of every instruction, along k
_PTX_TYPES = {"f32": "tf32", "i8": "s8"}


@prints("mma.sync")
def _mma(w: Writer, op: Op) -> None:
    rows, columns = op.attrs["tiles"]
    depth = DEPTH_BYTES // op.args[0].dtype.itemsize
    a, b = w.runs(op.args[0], depth // 2), w.runs(op.args[1], depth // 4)
    acc = w.update(op, op.args[2], op.result)

    def product(row: Code, column: Code) -> str:
        return statement(
            f"mma_m16n8k{depth}", f"&{acc}[{times(cell(row, columns, column), 4)}]", a(row), b(column)
        )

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
    n, dtype = op.attrs["n"], op.attrs["dtype"]
    flags = {"Add": not op.attrs.get("overwrite")}
    if dtype.itemsize == 2:
        flags |= {"TransposeA": op.attrs["transpose_a"]} if a.is_scalar else {}
        flags |= {"TransposeB": op.attrs["transpose_b"]}
    depth = DEPTH_BYTES // dtype.itemsize
    name = f"wgmma_m64n{n}k{depth}_{dtype.short}_{'ss' if a.is_scalar else 'rs'}"
    if name not in w.wrappers:
        w.wrappers[name] = _wrapper(name, n, dtype, list(flags), a_is_shared=a.is_scalar)
    left = w.element(a) if a.is_scalar else w.runs(a, depth // 2)(ZERO)
    registers = f"&{w.update(op, acc, op.result)}[{op.attrs['offset']}]"
    function = f"{name}<{', '.join(str(int(flag)) for flag in flags.values())}>"
    w.line(f"{statement(function, registers, left, w.element(b))};")


def _wrapper(name: str, n: int, dtype: DType, flags: list[str], a_is_shared: bool) -> str:
    """The instruction lists each accumulator register, so no template can cover every n."""
    count = n // 2
    a_inputs = ['"l"(a)'] if a_is_shared else [f'"r"(words(a)[{i}])' for i in range(4)]
    inputs = [*a_inputs, '"l"(b)', *(f'"n"({flag})' for flag in flags)]
    slots = [f"%{i}" for i in range(count + len(inputs))]
    a_slots, (b_slot, add, *transposes) = slots[count : count + len(a_inputs)], slots[count + len(a_inputs) :]
    a_text = a_slots[0] if a_is_shared else f"{{{', '.join(a_slots)}}}"
    signs = [] if dtype.is_integer else ["1", "1"]  # negate neither a nor b
    operands = f"{{{', '.join(slots[:count])}}}, {', '.join([a_text, b_slot, add, *signs, *transposes])};"
    total, ptx_total, kind = ("int", "s32", "r") if dtype.is_integer else ("float", "f32", "f")
    outputs = ", ".join(f'"+{kind}"(d[{i}])' for i in range(count))
    ptx_type = _PTX_TYPES.get(dtype.short, dtype.short)
    form = f"m64n{n}k{DEPTH_BYTES // dtype.itemsize}.{ptx_total}.{ptx_type}.{ptx_type}"
    a_type = "u64" if a_is_shared else f"const {type_name(dtype)}*"
    return "\n".join(
        [
            f"template <{', '.join(f'int {flag}' for flag in flags)}>",
            f"TE_DEVICE void {name}({total}* d, {a_type} a, u64 b) {{",
            f'  asm volatile("wgmma.mma_async.sync.aligned.{form} "',
            *(f'    "{part}"' for part in textwrap.wrap(operands, 102, drop_whitespace=False)),
            *textwrap.wrap(outputs, 110, initial_indent="    : ", subsequent_indent="      "),
            f'    : {", ".join(inputs)} : "memory");',
            "}",
        ]
    )
