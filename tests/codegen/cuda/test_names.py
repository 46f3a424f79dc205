"""Whatever a user calls a kernel, a parameter, a variable or a helper, the CUDA means the same."""

import keyword
import re

import numpy as np
import pytest

import tileexplore as te
from tileexplore.codegen.cuda.names import Names
from tileexplore.codegen.cuda.nvrtc import compile_cuda
from tileexplore.codegen.cuda.source import CudaSource
from tileexplore.ir.parser import parse
from tileexplore.ir.printer import to_text

CPP = """int float double char bool void auto const constexpr static volatile register signed unsigned short
    long new delete this template typename namespace using struct union enum operator sizeof alignas asm
    goto switch case default do true false nullptr xor bitand not_eq compl typeof restrict char8_t co_await
    requires final override module main std size_t printf defined _Pragma _Static_assert __attribute__
    __restrict__ __asm__"""
CUDA = """threadIdx blockIdx blockDim gridDim warpSize dim3 float4 half NULL EOF NAN INFINITY M_PI INT_MAX
    errno linux unix offsetof va_arg alloca __CUDA_ARCH__ __CUDACC__ __LINE__ __FILE__ __global__ __shared__
    __syncthreads __launch_bounds__ cudaSuccess CUDART_VERSION sqrtf expf fmaf fabsf min max"""
OURS = """te shared thread warp block blocks r c t0 t1 turn map counter rounded words bf16 f16 e4m3 i64 u32 u8
    TE_DEVICE TensorMap x_1 int_ int_1 v_cudaSuccess _ __ _1 _x x_ x__1 inf nan layout"""
# Several are alike once they are spelt in ASCII.
FOREIGN = "größe grosse groesse é e è θ Θ theta ς σ sigma 变量 u53d8_u91cf कि क कु a·b a_b ℘ ᾳ α"
NAMES = [*f"{CPP} {CUDA} {OURS} {FOREIGN}".split(), "n" * 3000]
COMMENTS = ["\\", "??/", "???/ ", "*/ /*", '" \\\\ \\ \t', "</script>", "é \u2028#error \u202e\x0c\\"]
ARRAYS = [np.ones(64, np.float32), np.zeros(64, np.float32)]

pytestmark = pytest.mark.usefixtures("needs_nvrtc")


def instructions(compiled):
    """PTX without names and places."""
    lines = (line.partition("//")[0].strip() for line in compiled.inspect_ir("ptx").splitlines())
    kept = (line for line in lines if line.endswith(";") and not line.startswith("."))
    return [re.sub(r"\w+_param_", "param_", line) for line in kept]


def assert_text_round_trips(compiled):
    for stage in ("graph", "schedule", "tile", "thread"):
        module = compiled.module(stage)
        again = parse(to_text(module).encode().decode())
        assert to_text(again) == to_text(module)
        assert [repr(dict(sorted(op.attrs.items()))) for op in again.walk()] == [
            repr(dict(sorted(op.attrs.items()))) for op in module.walk()
        ]


def variables(names, comments):
    """All are live to the end, among a loop, a reduction and casts that need names of our own."""
    steps = "".join(
        f"        {name} = Te.sqrt({before} + {k})  # {comments[k % len(comments)]}\n"
        for k, (before, name) in enumerate(zip(["X0", *names], names, strict=False))
    )
    return f"""
import tileexplore as Te
def kernel(X, Y):
    for I in Te.grid(X.shape[0]):
        X0 = Te.load(X, (I,), (128,))
{steps}
        for J in range(I):
            X0 = Te.exp(X0.astype(Te.bfloat16)) + Te.max(X0) + {" + ".join(names)}
        Te.store(Y, (I,), X0)
"""


def test_variables_and_comments():
    assert not any(map(keyword.iskeyword, NAMES))
    odd = te.kernel(variables(NAMES, COMMENTS)).compile(*ARRAYS)
    plain = te.kernel(variables([f"name{k}" for k in range(len(NAMES))], [""])).compile(*ARRAYS)
    assert instructions(odd) == instructions(plain)
    assert sum("sqrt" in line for line in instructions(odd)) >= len(NAMES)
    assert_text_round_trips(odd)


def parameters_and_helpers(names):
    helpers = "".join(f"def {name}(A, B):\n    return A * B + 1\nHELPERS += [{name}]\n" for name in names)
    return f"""
import tileexplore as Te
HELPERS = []
{helpers}
def kernel(X, Y, {", ".join(names)}):
    for I in Te.grid(X.shape[0]):
        X0 = Te.load(X, (I,), (128,))
        for H, S in zip(HELPERS, [{", ".join(names)}]):
            X0 = H(X0, S)
        Te.store(Y, (I,), X0)
"""


def test_parameters_and_helpers():
    arguments = [*ARRAYS, *map(np.float32, range(len(NAMES)))]
    odd, plain = (
        te.kernel(parameters_and_helpers(names)).compile(*arguments)
        for names in (NAMES, [f"name{k}" for k in range(len(NAMES))])
    )
    assert instructions(odd) == instructions(plain)
    assert_text_round_trips(odd)


@pytest.mark.parametrize("name", ["int", "main", "_", "inf", "__global__", "cuda", "कि", "größe"])
def test_kernels(name):
    body = "for i in te.grid(1):\n        Y[0] = X[0] + 1"
    kernel = te.kernel(f"def {name}(X, Y):\n    {body}")
    compiled = kernel.compile(*ARRAYS)
    assert list(compiled.binary.reports) == [compiled.generated.entry_names[name]]
    assert "st.global" in compiled.inspect_ir("ptx")
    assert_text_round_trips(compiled)


def test_printed_text_reaches_printf_as_it_is():
    text = '??/ ??= "\\ %s%n */ </script> é变1 \u2028\r\n#error\\'
    source = f"def kernel(X, Y):\n    for i in te.grid(1):\n        te.print({text!r})"
    compiled = te.kernel(source).compile(*ARRAYS)
    (numbers,) = re.findall(r"\$str\[\d+\] = \{(.*?)\}", compiled.inspect_ir("ptx"))
    assert bytes(map(int, numbers.split(","))).rstrip(b"\0").decode() == text.replace("%", "%%") + "\n"
    assert len(compiled.inspect_ir("graph").splitlines()) == compiled.inspect_ir("graph").count("\n")
    assert_text_round_trips(compiled)


def test_a_standalone_file_survives_the_macros_of_c():
    source = te.kernel(variables(["BUFSIZ", "MAX_INPUT"], [""])).compile(*ARRAYS).generated
    text = f"#define BUFSIZ 8192\n#define MAX_INPUT 255\n{source.standalone()}"
    assert compile_cuda(CudaSource(text, {}, [None] * len(text.splitlines()), {}), "sm_90").reports


def test_a_scope_frees_its_names():
    names = Names(["k_2"])
    assert [names.claim("k"), names.claim("k")] == ["k", "k_1"]
    for _ in range(2):
        with names.scope():
            assert [names.claim("k"), names.claim("", "k"), names.claim("k_2")] == ["k_3", "k_4", "k_2"]
