"""Hashes of the Graph IR and CUDA of some 500 compilations, to show that a refactoring changes neither.

    python -m benchmarks.fingerprints > before.txt      # then make the change
    python -m benchmarks.fingerprints | diff before.txt -

Words after the command keep the cases whose label has one of them. `--texts DIRECTORY` saves the texts too.
"""

import argparse
import hashlib
import re
from pathlib import Path

import tileexplore as te
from support import problems
from support.fuzz.expressions import generate
from tileexplore.kernels.registry import LIBRARY

TARGETS = ("sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120")
PATHS = ("sm_80", "sm_90")
OPTIONS = dict(
    warps=[2, 8],
    stages=[1, 2],
    vector=[1],
    swizzle=["none", "xor"],
    order=["column", 4],
    persistent=[False, True],
    specialize=[False],
    cluster=[2],
    split=[2],
    overlap=[False],
    pingpong=[False],
    decouple=[False],
    fuse=[False],
    sync=["manual"],
)
RANKS, SEEDS = 4, range(60)


def library():
    for name, entry in LIBRARY.items():
        for target in TARGETS:
            yield name, entry.kernel, entry.specs(), dict(target=target)
    for name in ("gemm", "attention", "transpose", "cast_fp8"):
        entry = LIBRARY[name]
        for option, values in OPTIONS.items():
            for keywords in ({"target": target, option: value} for target in PATHS for value in values):
                yield name, entry.kernel, entry.specs(), keywords
    for dtype, result in ((te.float8_e4m3fn, te.float16), (te.int8, te.int32), (te.float32, te.float32)):
        a, c = te.spec((512, 512), dtype), te.spec((512, 512), result)
        for order, b in dict(rows=a, columns=te.spec((512, 512), dtype, (1, 512))).items():
            yield from ((f"gemm {dtype} {order}", te.kernels.gemm, (a, b, c), dict(target=t)) for t in PATHS)


def distributed():
    for name in (*problems.COLLECTIVES, *problems.PRODUCTS, *problems.SQUARE):
        problem, mesh = problems.make(name, RANKS), problems.mesh_for(name, RANKS)
        arrays = zip([*problem.inputs, problem.expected], problem.symmetric, strict=True)
        specs = [te.distributed.spec(x[0].shape, x[0].dtype, mesh, symmetric=flag) for x, flag in arrays]
        specs += [te.distributed.spec(shape, dtype, mesh) for shape, dtype in problem.scratch]
        for target in TARGETS:
            kernel = getattr(te.distributed.kernels, name)
            yield name, kernel, specs, dict(problems.small_options(name), target=target)


def fuzzed():
    for seed in SEEDS:
        program = generate(seed)
        for target in (*PATHS, TARGETS[seed % len(TARGETS)]):
            keywords = program.options | dict(target=target)
            yield f"fuzz {seed}", te.kernel(program.source), program.arguments(), keywords


def texts(kernel, arguments, keywords):
    try:
        compiled = kernel.compile(*arguments, **keywords)
        return [compiled.inspect_ir(stage) for stage in ("graph", "cuda")]
    except te.TileError as error:
        return [type(error).__name__]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("words", nargs="*")
    parser.add_argument("--texts", type=Path)
    options, seen = parser.parse_args(), set()
    for name, kernel, arguments, keywords in (*library(), *distributed(), *fuzzed()):
        label = " ".join([name, *(f"{key}={value}" for key, value in keywords.items())])
        if label not in seen and any(word in label for word in options.words or [""]):
            seen.add(label)
            found = texts(kernel, arguments, keywords)
            print(*(hashlib.sha256(text.encode()).hexdigest()[:12] for text in found), label)
            if options.texts:
                (options.texts / re.sub(r"\W+", "_", label)).write_text("\n".join(found))


if __name__ == "__main__":
    main()
