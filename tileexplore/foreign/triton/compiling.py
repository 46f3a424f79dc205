"""Compiles a jit function for a target, specialised as a launch would be, and lays out its parameters."""

from __future__ import annotations

import copy
import functools
import re
import subprocess
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tileexplore.codegen.cuda import ptxas
from tileexplore.codegen.cuda.nvrtc import Binary, PtxasReport
from tileexplore.dtypes import as_dtype
from tileexplore.errors import ArgumentError, CompileError, Location
from tileexplore.foreign.call import tensor_of
from tileexplore.foreign.memory import Memory, Pointer
from tileexplore.foreign.program import Descriptor, Program, location
from tileexplore.foreign.triton.lines import Lines
from tileexplore.hardware.nvidia import chips
from tileexplore.hardware.target import Target
from tileexplore.ir.host import TensorMap
from tileexplore.runtime.arguments.tensors import Tensor

_SWIZZLE_BYTES = (0, 32, 64, 128)  # by CUtensorMapSwizzle
_SOMEWHERE = 2**40  # Triton asks only whether an address is a multiple of 16


class _StandIn:
    """All that Triton asks of a tensor, so that NumPy's arrays and specs are specialised as torch's are."""

    def __init__(self, pointer: Pointer, dtype: Any = None) -> None:
        self.pointer, self.dtype = pointer, dtype or f"torch.{pointer.dtype.name}"

    def data_ptr(self) -> int:
        return _SOMEWHERE + self.pointer.alignment


def wraps_tensor(value: Any) -> bool:
    """A TensorDescriptor does, and so does the result of `triton.reinterpret`."""
    return any(kind.__name__ in ("TensorDescriptor", "TensorWrapper") for kind in type(value).__mro__)


def tensors_in(name: str, value: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, tuple):
        for k, item in enumerate(value):
            yield from tensors_in(f"{name}[{k}]", item)
    elif tensor := tensor_of(name, value.base if wraps_tensor(value) else value):
        yield name, tensor


def stand_in(name: str, value: Any, memory: Memory) -> Any:
    if isinstance(value, tuple):
        items = [stand_in(f"{name}[{k}]", item, memory) for k, item in enumerate(value)]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if name not in memory.pointers:
        return value.item() if isinstance(value, np.generic) else value
    if not hasattr(value, "block_shape"):
        return _StandIn(memory.pointers[name], value.dtype if wraps_tensor(value) else None)
    descriptor = copy.copy(value)
    descriptor.base = _StandIn(memory.pointers[name])
    return descriptor


class Specialized(NamedTuple):
    key: str
    source: Any
    options: Any
    gpu: Any


@functools.cache
def _backend(version: int) -> Any:
    from triton.backends.compiler import GPUTarget
    from triton.compiler import make_backend

    return make_backend(GPUTarget("cuda", version, 32))


@functools.cache
def option_defaults() -> dict[str, Any]:
    return dict(vars(_backend(chips.version(chips.HOPPER)).parse_options({})))


def specialize(function: Any, keywords: Mapping[str, Any], target: Target) -> Specialized:
    """The steps of `JITFunction.run` that come before the driver's. `keywords` has arguments and options."""
    from triton import knobs
    from triton.compiler import ASTSource
    from triton.runtime.jit import create_function_from_signature

    if function.is_gluon():
        from triton.experimental.gluon._runtime import GluonASTSource as ASTSource

    backend = _backend(chips.version(target))
    keywords = {**keywords, "debug": keywords.get("debug", function.debug) or knobs.runtime.debug}
    try:
        binder = create_function_from_signature(function.signature, function.params, backend)
        bound, kinds, rest = binder(**keywords)
        options, signature, constants, attributes = function._pack_args(backend, keywords, bound, kinds, rest)
    except (TypeError, ValueError, KeyError, AssertionError, OverflowError) as error:
        raise ArgumentError(f"Triton refuses this call of {function.fn.__name__}: {error}") from None
    source = ASTSource(function, signature, constants, attributes)
    return Specialized(f"{source.hash()} {options}", source, options, backend.target)


def build(specialized: Specialized, lines: Lines, target: Target) -> Program:
    import triton
    from triton import knobs

    try:
        compiled = triton.compile(specialized.source, specialized.gpu, vars(specialized.options))
    except Exception as error:
        raise _failure(error, lines) from error
    asm, symbol = compiled.asm, compiled.metadata.name
    binary = Binary(asm["cubin"], asm["ptx"], "")
    readers = {"ttir": lines.mlir_code, "ttgir": lines.mlir_code, "llir": lines.llvm_code}
    stages = {
        name: (asm[name], functools.partial(readers[name], asm[name])) for name in readers if name in asm
    }
    return Program(
        name=lines.sources[0].name,
        symbol=symbol,
        target=target,
        binary=binary,
        locate=lines.locate,
        sources=lines.sources,
        report=_report(compiled, binary, target),
        stages=stages,
        nvdisasm=knobs.nvidia.nvdisasm.path,
        details=compiled,
    )


def _report(compiled: Any, binary: Binary, target: Target) -> PtxasReport:
    """Triton drops ptxas's log. The cubin has the registers, so ptxas runs again only for spills."""
    from triton import knobs
    from triton.backends.nvidia.compiler import get_ptxas

    (path,) = (path for name, path in compiled.metadata_group.items() if name.endswith(".cubin"))
    command = [knobs.nvidia.cuobjdump.path, "--dump-resource-usage", path]
    usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    own = usage.partition(f"Function {compiled.metadata.name}:")[2]
    registers, stack = map(int, re.findall(r"REG:(\d+) STACK:(\d+)", own)[0])
    if not stack:
        return PtxasReport(registers, 0, 0)
    flags = [] if compiled.metadata.enable_fp_fusion else ["--fmad=false"]
    again = ptxas.assemble(get_ptxas(chips.version(target)).path, binary.ptx, target, flags)
    return PtxasReport(registers, again.reports[compiled.metadata.name].spill_bytes, stack)


def _failure(error: BaseException, lines: Lines) -> CompileError:
    """Triton nests an error for each call that it was in. The innermost has the cause."""
    loc: Location | None = None
    message = ""
    cause: BaseException | None = error
    while cause:
        text, node = getattr(cause, "src", None), getattr(cause, "node", None)
        name = re.match(r"def (\w+)", text or "")
        for source in lines.sources if name and hasattr(node, "lineno") else ():
            if name and node and source.name == name[1]:
                before = source.text[: source.text.index(f"def {name[1]}")].count("\n")
                loc = location(source, source.first_line + before + node.lineno - 1, loc) or loc
        message = (getattr(cause, "error_message", None) if text else str(cause)) or message
        if type(cause).__name__ == "CompileTimeAssertionFailure":
            message = f"a static assertion failed: {message}".removesuffix(": ")
        cause = cause.__cause__
    return CompileError(f"Triton rejected this kernel: {message.strip()[:2000]}", loc)


def parameters(compiled: Any, values: Mapping[str, Any]) -> list[Pointer | Descriptor | bytes]:
    """Of the PTX entry, as Triton's launcher lays them out, up to its scratch memory."""
    maps = iter(getattr(compiled.metadata, "tensordesc_meta", None) or ())

    def flat(kind: Any, value: Any) -> Iterator[Pointer | Descriptor | bytes]:
        if isinstance(kind, tuple):
            for pair in zip(kind, value, strict=True):
                yield from flat(*pair)
        elif kind.startswith("tensordesc"):
            yield from _descriptor(value, next(maps, None))
        elif kind.startswith("*"):
            yield value.pointer if isinstance(value, _StandIn) else np.uint64(value or 0).tobytes()
        elif kind != "constexpr":
            yield _scalar(kind, value)

    return [each for name, kind in compiled.src.signature.items() for each in flat(kind, values[name])]


def _scalar(kind: str, value: Any) -> bytes:
    dtype = as_dtype("u8" if kind in ("i1", "u1") else kind)
    try:
        with np.errstate(over="ignore"):
            return np.array(value, dtype.dtype).tobytes()
    except (OverflowError, TypeError, ValueError):
        raise ArgumentError(f"a parameter of type {kind} cannot take {value!r:.60}") from None


def _descriptor(given: Any, fields: Mapping[str, Any] | None) -> Iterator[Pointer | Descriptor | bytes]:
    pointer = given.base.pointer
    if fields is None:  # with no TMA, Triton does the addressing itself
        yield pointer
        yield from (_scalar("i64", each) for each in (*given.shape, *given.strides))
        yield _scalar("u1", given.padding == "nan")
        if hasattr(given, "round_f32_to_tf32"):
            yield _scalar("u1", given.round_f32_to_tf32)
    elif given.padding == "nan" or fields["fp4_padded"] or getattr(given, "round_f32_to_tf32", False):
        raise ArgumentError(f"{pointer.name}: a tensor descriptor must pad with zeros, and convert nothing")
    else:
        strides = tuple(stride * pointer.dtype.itemsize for stride in given.strides[-2::-1])
        box, swizzle = tuple(fields["block_size"][::-1]), _SWIZZLE_BYTES[fields["swizzle"]]
        yield Descriptor(
            pointer, TensorMap(0, pointer.dtype, tuple(given.shape)[::-1], strides, box, swizzle)
        )
    yield from (_scalar("i32", extent) for extent in given.shape)
    yield from (_scalar("i64", stride) for stride in given.strides)
