"""What a CUDA file may include: NVIDIA's headers, and stand-ins for the host's."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from tileexplore.codegen.cuda import nvrtc
from tileexplore.hardware.target import Target

_WHEEL_FOLDERS = {13: ("cu13",), 12: ("cuda_runtime", "cuda_nvcc", "cuda_cccl")}  # under site-packages/nvidia
_HOST_ONLY = ("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "device_launch_parameters.h")
_NVIDIAS = re.compile(r"(cuda[_/]|cooperative_groups|mma\.h|cub/|thrust/|cutlass/|cute/)")

# NVRTC has the math functions, printf and size_t, but no header of the C or C++ library.
STANDARD = """#pragma once
typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long long int64_t;
typedef unsigned char uint8_t; typedef unsigned short uint16_t; typedef unsigned uint32_t, uint;
typedef unsigned long long uint64_t; typedef long long intptr_t; typedef unsigned long long uintptr_t;
namespace std {
using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::size_t;
using ::uint8_t; using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::uintptr_t;
using ::abs; using ::exp; using ::fabs; using ::log; using ::max; using ::min; using ::pow; using ::sqrt;
}
""" + "".join(
    f"#ifndef {name}\n#define {name} {value}\n#endif\n"
    for name, value in {
        "INFINITY": "__int_as_float(0x7f800000)",
        "NAN": "__int_as_float(0x7fffffff)",
        "FLT_MAX": "3.402823466e+38f",
        "FLT_MIN": "1.175494351e-38f",
        "FLT_EPSILON": "1.192092896e-7f",
        "DBL_MAX": "1.7976931348623157e+308",
        "M_PI": "3.14159265358979323846",
        "INT_MAX": "2147483647",
        "INT_MIN": "(-2147483647 - 1)",
        "UINT_MAX": "4294967295u",
    }.items()
)


def folders(target: Target) -> list[Path]:
    """Those of the wheels that go with this NVRTC, or else a toolkit's."""
    wheels = _WHEEL_FOLDERS[nvrtc.version(target)[0]]
    roots = [Path(entry, "nvidia", wheel) for entry in sys.path if entry for wheel in wheels]
    roots += map(Path, filter(None, [*map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")), "/usr/local/cuda"]))
    return [path for root in roots for path in (root / "include", root / "include/cccl") if path.is_dir()]


def _is_in(searched: Sequence[Path], name: str) -> bool:
    return any((folder / name).is_file() for folder in searched)


def missing(text: str, searched: Sequence[Path]) -> list[str]:
    """The headers in angle brackets that are taken to be the host's. NVIDIA's own never are."""
    names = re.findall(r"(?m)^[ \t]*#[ \t]*include[ \t]*<([^>\n]+)>", text)
    return [name for name in names if not _NVIDIAS.match(name) and not _is_in(searched, name)]


def stand_ins(text: str, searched: Sequence[Path]) -> dict[str, str]:
    """libcu++ serves as `std` only if the text asks for more than STANDARD has: it is slow to compile."""
    absent, standard = missing(text, searched), STANDARD
    if set(re.findall(r"(?<!cuda::)\bstd::(\w+)", text)) - set(re.findall(r"using ::(\w+)", STANDARD)):
        wanted = (f"cuda/std/{name}" for name in dict.fromkeys(["limits", "type_traits", *absent]))
        if lines := "".join(f"#include <{name}>\n" for name in wanted if _is_in(searched, name)):
            standard += lines + "namespace std { using namespace ::cuda::std; }\n"
    included = dict.fromkeys([*_HOST_ONLY, *absent], '#include "tileexplore_standard.h"\n')
    return {name: included[name] for name in included if name in text} | {"tileexplore_standard.h": standard}
