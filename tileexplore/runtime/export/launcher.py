"""A C header, and a C++ launcher that holds the machine code and needs only CUDA's driver."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tileexplore.codegen.cuda.nvrtc import Binary
from tileexplore.codegen.cuda.source import comment
from tileexplore.errors import CompileError
from tileexplore.hardware.nvidia import chips
from tileexplore.ir.core import Op, Value
from tileexplore.lang.forms import regroup
from tileexplore.runtime.cuda.limits import register_handover_problem
from tileexplore.runtime.export.checks import checks, tensor_arguments
from tileexplore.runtime.export.host import HostWriter, c_type

if TYPE_CHECKING:
    from tileexplore.runtime.compiled import CompiledKernel

_LIBRARY = "algorithm cmath cstdio cstring limits map mutex string tuple type_traits vector"
_WORDS_A_LINE = 6

_HEADER = """\
{title}
#pragma once

{tensor}
#ifdef __cplusplus
extern "C" {{
#endif

// Checks the arguments, and queues the kernel on a stream of the current GPU. Any thread may call it.
te_status {name}_launch(
{parameters}
    struct CUstream_st *stream);

// Why this thread's last call failed, or "". The text lasts until its next call.
const char *{name}_launch_error(void);

#ifdef __cplusplus
}}
#endif
"""

_SOURCE = """\
{title}
// Build it as C++17, and link with -lcuda. The machine code is at the end of this file.
#include "{name}.launch.h"

#include <cuda.h>
{includes}

#ifdef TE_FROM_SOURCE  // the kernel is linked in, as nvcc built it
#include <cuda_runtime_api.h>
{symbols}
#define TE_LINKED(symbol) ::symbol
#else
#define TE_LINKED(symbol) nullptr
#endif

#pragma GCC diagnostic ignored "-Wunused-variable"  // not every kernel reads all its arguments' sizes

namespace {{
namespace te {{

{support}
extern const uint64_t cubin[], ptx[];
const Function functions[] = {{
{functions}
    {{}},  // C++ has no empty arrays
}};

}}  // namespace te
}}  // namespace

te_status {name}_launch({signature}CUstream stream) {{
  return te::run({module}, stream, [&]([[maybe_unused]] te::Call &call) {{
{body}
  }});
}}

const char *{name}_launch_error(void) {{ return te::last_error.c_str(); }}

namespace {{
const uint64_t te::cubin[] = {{
{cubin}
}};
const uint64_t te::ptx[] = {{
{ptx}
}};
}}  // namespace
"""


def launcher_files(compiled: CompiledKernel, binary: Binary, name: str) -> dict[str, bytes]:
    """By suffix."""
    writer, target = HostWriter(compiled.module("thread")), compiled.target
    tensors, params = tensor_arguments(compiled, writer), dict(enumerate(writer.host.region.params))
    passed = {k: params[k] for k in _positions(regroup([each.form for each in compiled.parameters], params))}
    for k, param in passed.items():
        if k in tensors:
            writer.emit(f"const te::Tensor {writer.name(param)}(given{k}, {tensors[k].assumed});")
        else:
            writer.emit(f"const {c_type(param.dtype)} {writer.name(param)}(given{k});")
    writer.lines += [*checks(compiled, tensors), ""]
    writer.write(writer.host.region)

    title = comment(f"Exported by tileexplore: {repr(compiled)[1:-1]}")
    parameters = (
        f"    {_outer_type(param)} {writer.name(param)},  "
        + comment(tensors[k].words if k in tensors else param.dtype.name)
        for k, param in passed.items()
    )
    header = _HEADER.format(
        title=title, name=name, tensor=_text("tensor.h"), parameters="\n".join(parameters)
    )
    symbols = {
        function: compiled.generated.entry_names[function.attrs["name"]] for function in writer.functions
    }
    is_portable = chips.architecture(target) == target.name  # later chips compile its PTX
    images = "te::cubin, te::ptx" if is_portable else "te::cubin, nullptr"
    source = _SOURCE.format(
        title=title,
        name=name,
        includes="\n".join(f"#include <{each}>" for each in _LIBRARY.split()),
        symbols="\n".join(f'extern "C" void {symbol}();' for symbol in symbols.values()),
        support="\n".join(map(_text, ("arithmetic.h", "checks.h", "driver.h"))),
        functions="\n".join(_function(binary, *each) for each in symbols.items()),
        signature="".join(f"{_outer_type(param)} given{k}, " for k, param in passed.items()),
        module=f'{{"{target.name}", {chips.version(target)}, {images}, te::functions, {len(symbols)}}}',
        body="\n".join(f"    {line}".rstrip() for line in writer.lines),
        cubin="\n".join(_words(binary.cubin)),
        ptx="\n".join(_words(binary.ptx.encode() * is_portable)),
    )
    return {".launch.h": header.encode(), ".launch.cpp": source.encode()}


def _positions(arguments: Iterable[Any]) -> Iterator[int]:
    """None and an empty tuple each keep a place among the IR's parameters, but have none in C."""
    for each in arguments:
        yield from [each] if isinstance(each, int) else _positions(each or ())


def _text(file: str) -> str:
    return Path(__file__).with_name(file).read_text(encoding="utf-8")


def _outer_type(param: Value) -> str:
    """C has no narrow floats, so the launcher rounds."""
    return "te_tensor" if param.is_global else "float" if param.dtype.is_narrow_float else c_type(param.dtype)


def _function(binary: Binary, function: Op, symbol: str) -> str:
    """The fields of driver.h's `Function`."""
    attrs, registers = function.attrs, binary.reports[symbol].registers
    if problem := register_handover_problem(function, registers):
        raise CompileError(problem, function.loc)
    trades = any(op.name == "setmaxnreg" for op in function.walk())
    fields = attrs["threads"], attrs["shared_bytes"], attrs.get("cluster") or 0, registers * trades
    return f'    {{"{symbol}", {", ".join(map(str, fields))}, TE_LINKED({symbol})}},'


def _words(data: bytes) -> Iterator[str]:
    """With a zero byte at the end, as text needs."""
    words = np.frombuffer(data + bytes(8 - len(data) % 8), "<u8").tolist()
    for start in range(0, len(words), _WORDS_A_LINE):
        yield "".join(f"{word:#x}," for word in words[start : start + _WORDS_A_LINE])
