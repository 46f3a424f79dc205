"""Prints the tensor cores' ops. Accumulators are updated in place."""

from __future__ import annotations

import textwrap

from tileexplore.codegen.cuda.code import Code, element, times, type_name
from tileexplore.codegen.cuda.memory import statement
from tileexplore.codegen.cuda.writer import ZERO, Writer, prints
from tileexplore.dtypes import DType
from tileexplore.ir.core import Op

DEPTH_BYTES = 32  # of every instruction, along k
_PTX_TYPES = {"f32": "tf32", "i8": "s8"}


@prints("mma.sync")
def _mma(w: Writer, op: Op) -> None:
    rows, columns = op.attrs["tiles"]
    depth = DEPTH_BYTES // op.operand("a").dtype.itemsize
    a, b = w.runs(op.operand("a"), depth // 2), w.runs(op.operand("b"), depth // 4)
    acc = w.update(op, op.operand("acc"), op.result)

    def product(row: Code, column: Code) -> str:
        return statement(
            f"mma_m16n8k{depth}", f"&{acc}[{times(element(row, columns, column), 4)}]", a(row), b(column)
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
    """Steps along k go in one asm statement: NVVM's time grows with the operands of each."""
    if not (steps := w.plan.wgmma_runs.get(op)):
        return
    a, _, acc = op.args
    n, dtype = op.attrs["n"], op.attrs["dtype"]
    flags = {"Add": not op.attrs.get("overwrite")}
    if dtype.itemsize == 2:
        flags |= {"TransposeA": op.attrs["transpose_a"]} if a.is_scalar else {}
        flags |= {"TransposeB": op.attrs["transpose_b"]}
    depth = DEPTH_BYTES // dtype.itemsize
    name = f"wgmma_m64n{n}k{depth}_{dtype.short}_{'ss' if a.is_scalar else 'rs'}"
    name += f"_x{len(steps)}" if len(steps) > 1 else ""
    if name not in w.wrappers:
        w.wrappers[name] = _wrapper(name, n, dtype, list(flags), a.is_scalar, len(steps))
    operands = [
        f"{w.element(left) if left.is_scalar else w.runs(left, depth // 2)(ZERO)}, {w.element(right)}"
        for left, right, _ in (step.args for step in steps)
    ]
    array = w.variables[steps[-1].result] = w.update(op, acc, op.result)
    function = f"te::{name}<{', '.join(str(int(flag)) for flag in flags.values())}>"
    w.line(f"{function}(&{array}[{op.attrs['offset']}],")
    for number, pair in enumerate(operands, 1):
        w.line(f"    {pair}{',' if number < len(steps) else ');'}")


def _wrapper(name: str, n: int, dtype: DType, flags: list[str], a_is_shared: bool, steps: int) -> str:
    """The instruction lists each accumulator register, so no template can cover every n."""
    count = n // 2
    inputs = [f'"n"({flag})' for flag in flags]
    add, *transposes = (f"%{count + i}" for i in range(len(flags)))
    signs = [] if dtype.is_integer else ["1", "1"]  # negate neither a nor b
    calls = []
    for step in range(steps):
        a = [f'"l"(a{step})'] if a_is_shared else [f'"r"(words(a{step})[{i}])' for i in range(4)]
        *a_slots, b_slot = (f"%{count + len(inputs) + i}" for i in range(len(a) + 1))
        inputs += [*a, f'"l"(b{step})']
        a_text = a_slots[0] if a_is_shared else f"{{{', '.join(a_slots)}}}"
        calls.append(
            f'    TE_STEP("{", ".join([a_text, b_slot, "1" if step else add, *signs, *transposes])}")'
        )
    total, ptx_total, kind = ("int", "s32", "r") if dtype.is_integer else ("float", "f32", "f")
    ptx_type = _PTX_TYPES.get(dtype.short, dtype.short)
    form = f"m64n{n}k{DEPTH_BYTES // dtype.itemsize}.{ptx_total}.{ptx_type}.{ptx_type}"
    registers = f"{{{', '.join(f'%{i}' for i in range(count))}}}, "
    a_type = "u64" if a_is_shared else f"const {type_name(dtype)}*"
    parameters = ", ".join(f"{a_type} a{step}, u64 b{step}" for step in range(steps))

    def wrapped(text: str, start: str) -> list[str]:
        return textwrap.wrap(text, 110, initial_indent=start, subsequent_indent="      ")

    return "\n".join(
        [
            f"template <{', '.join(f'int {flag}' for flag in flags)}>",
            *wrapped(f"TE_DEVICE void {name}({total}* d, {parameters}) {{", ""),
            f'#define TE_STEP(rest) "wgmma.mma_async.sync.aligned.{form} " \\',
            *(f'    "{part}" \\' for part in textwrap.wrap(registers, 102, drop_whitespace=False)),
            '    rest ";\\n\\t"',
            "  asm volatile(",
            *calls,
            *wrapped(", ".join(f'"+{kind}"(d[{i}])' for i in range(count)), "    : "),
            *wrapped(f'{", ".join(inputs)} : "memory");', "    : "),
            "#undef TE_STEP",
            "}",
        ]
    )
