"""PTX from the real compilers, with nothing of ours between them and the machine."""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tileexplore.sim import ptx

TRITON_TYPES = dict(float32="fp32", float16="fp16", bfloat16="bf16", int32="i32", int64="i64", int8="i8")
TRITON_TYPES |= dict(float8_e4m3fn="fp8e4nv", float64="fp64")


@cache
def cuda_module(source, sm=80):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    roots = [Path(entry, "nvidia/cu13/include") for entry in sys.path]
    folders = [each for root in roots for each in (root, root / "cccl") if each.is_dir()]
    if "#include" in source and not folders:
        pytest.skip("needs NVIDIA's headers")
    options = [f"-arch=compute_{sm}{'a' * (sm == 90)}", "-lineinfo", *(f"-I{each}" for each in folders)]
    program = nvrtc.nvrtcCreateProgram(source.encode(), b"k.cu", 0, [], [])[1]
    (error,) = nvrtc.nvrtcCompileProgram(program, len(options), [each.encode() for each in options])
    nvrtc.nvrtcGetProgramLog(program, log := bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1]))
    assert not error, log.decode()
    nvrtc.nvrtcGetPTX(program, text := bytearray(nvrtc.nvrtcGetPTXSize(program)[1]))
    return ptx.parse(text.decode())


def run_cuda(source, *arguments, grid=1, block=32, sm=80, **options):
    return ptx.run(cuda_module(source, sm), None, arguments, grid=grid, block=block, **options)


def line_of(source, text):
    (number,) = (n for n, line in enumerate(source.split("\n"), 1) if text in line)
    return number


def aligned(array):
    spare = np.zeros(array.nbytes + 256, np.uint8)
    copy = spare[-spare.ctypes.data % 256 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def triton_launcher(function, *arguments, sm=80, num_warps=4, num_stages=3, num_ctas=1, **constants):
    """Gives the PTX, and a function that runs it, or an edited copy, on the arguments."""
    import triton
    from triton.backends.compiler import GPUTarget

    signature, hints = dict.fromkeys(function.arg_names, "constexpr"), {}
    for index, (name, value) in enumerate(zip(function.arg_names, arguments, strict=False)):
        is_array = isinstance(value, np.ndarray)
        signature[name] = f"*{TRITON_TYPES[value.dtype.name]}" if is_array else "i32"
        if is_array or value % 16 == 0:
            hints[index,] = [["tt.divisibility", 16]]
    source = triton.compiler.ASTSource(function, signature, constants, hints)
    options = dict(num_warps=num_warps, num_stages=num_stages, num_ctas=num_ctas)
    compiled = triton.compile(source, target=GPUTarget("cuda", sm, 32), options=options)

    def launch(grid, text=compiled.asm["ptx"], **options):
        module, grid = ptx.parse(text), (grid[0] * num_ctas, *grid[1:])
        scratch = aligned(np.zeros(np.prod(grid) * compiled.metadata.global_scratch_size, np.uint8))
        options |= dict(block=module.kernel().directives["reqntid"], shared_bytes=compiled.metadata.shared)
        return ptx.run(
            module, None, [*arguments, scratch, None], grid=grid, cluster=num_ctas, replicated=True, **options
        )

    return compiled.asm["ptx"], launch
