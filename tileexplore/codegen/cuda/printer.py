"""Thread IR to CUDA C++, meant to be read.

    %1 = thread.iota {shape=[4], strides=[512], offset=0}      alignas(4) bf16 a[32];
    %2 = arith.add %base, %1                                   #pragma unroll
    %a = ld.global %2, true, 0.0:bf16 {vector=8}               for (int r = 0; r < 4; ++r)
                                                                 te::ld_global<8>(&a[r * 8], base + r * 512);

`plan.py` decides what is inlined, `writer.py` keeps the variables, and each op's printer is in
`control.py`, `registers.py`, `memory.py`, `matrix.py`, `flags.py`, `ptx.py` or `printing.py`.
"""

from __future__ import annotations

import re

from tileexplore.codegen.cuda import control, flags, matrix, memory, printing, ptx, registers  # noqa: F401
from tileexplore.codegen.cuda.names import Names
from tileexplore.codegen.cuda.source import CudaSource as CudaSource
from tileexplore.codegen.cuda.source import Line, assemble, comment
from tileexplore.codegen.cuda.writer import Writer
from tileexplore.ir.core import Op, Value

# Each header, and the code that needs it.
_HEADERS = {
    "base": r"",
    "half": r"\bb?f16\b",
    "fp8": r"\be(4m3|5m2)\b",
    "math": r"te::(min|max|abs|shl|shr|mod|floordiv|cdiv|mulhi|mul_wide|pow|div|exp2|to_integer)\b",
    "memory": r"te::(ld_|st_|cp_async)",
    "unaligned": r"te::Row<",
    "atomic": r"te::(red|atom)_",
    "ptx": r"te::ptx_",
    "clocks": r"te::read_",
    "flags": r"te::flag_",
    "mbarrier": r"te::mbarrier_",
    "tma": r"te::(tma_|TensorMap)",
    "cluster": r"te::(cluster_|ld_cluster|tma_multicast)",
    "mma": r"te::(ldmatrix|stmatrix|mma_)",
    "wgmma": r"te::(wgmma_|setmaxnreg)",
}


def to_cuda(module: Op) -> CudaSource:
    symbols = Names()
    entry_names: dict[str, str] = {}
    wrappers: dict[str, str] = {}
    kernels: list[Line] = []
    for function in (op for op in module.region.ops if op.name == "thread.func"):
        name = function.attrs["name"]
        # The suffix keeps a kernel called `exp` or `main` clear of C's own.
        entry_names[name] = symbols.claim(name if name.endswith("_kernel") else f"{name}_kernel")
        writer = Writer(function)
        kernels += [Line(""), *_kernel(writer, function, entry_names[name])]
        wrappers |= writer.wrappers
    definitions = ["", "namespace te {", *"\n\n".join(wrappers.values()).split("\n"), "}  // namespace te"]
    lines = [*map(Line, definitions if wrappers else ()), *kernels]
    code = "\n".join(line.text for line in lines)
    includes = [
        f'#include "tileexplore/{name}.cuh"' for name, use in _HEADERS.items() if re.search(use, code)
    ]
    return assemble([*map(Line, includes), *lines], entry_names)


def _kernel(w: Writer, function: Op, symbol: str) -> list[Line]:
    attrs = function.attrs
    bounds = ", ".join(str(attrs[name]) for name in ("threads", "min_blocks") if attrs.get(name))
    cluster = f" __cluster_dims__({attrs['cluster']}, 1, 1)" if attrs.get("cluster") else ""
    params = [_parameter(w, param) for param in function.region.params]
    registers.define_identities(w, function)
    w.ops(function.region)
    in_order = sorted(attrs["buffers"], key=lambda buffer: buffer[1])
    buffers = [comment(f"shared + {at}: {name}, {size} bytes") for name, at, size in in_order]
    return [
        Line(comment(f"{attrs['threads']} threads, {attrs['shared_bytes']} bytes of dynamic shared memory")),
        *map(Line, buffers),
        Line(f'extern "C" __global__ void __launch_bounds__({bounds}){cluster} {symbol}(', function.loc),
        *(Line(f"    {row}", function.loc) for row in _rows(params)),
        Line(") {", function.loc),
        *w.lines,
        Line("}"),
    ]


def _parameter(w: Writer, param: Value) -> str:
    if param.is_scalar:
        text = w.declaration(param, "argument")
    else:
        w.variables[param] = w.names.claim(param.name, "map")
        text = f"const __grid_constant__ te::TensorMap {w.variables[param]}"
    w.read_only.add(param)
    return text


def _rows(params: list[str], width: int = 100) -> list[str]:
    rows: list[str] = []
    for text in [*(f"{param}," for param in params[:-1]), *params[-1:]]:
        if rows and len(rows[-1]) + len(text) < width:
            rows[-1] += f" {text}"
        else:
            rows.append(text)
    return rows
