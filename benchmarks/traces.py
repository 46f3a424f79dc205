"""Records the traces that come with the package. It needs an H100 or an H200, and torch.

python -m benchmarks.traces [NAME ...] [--into FOLDER]

Run it when a change to a kernel or to the Graph IR's text gives one of them another identity.
"""

import argparse
from pathlib import Path

import tileexplore as te
from tileexplore.bench.tracing.matching import FOLDER

SQUARE, HEADS = [(4096, 4096)] * 3, [(4, 16, 4096, 128)] * 4
TAIL = [(2176, 4096), (4096, 2048), (2176, 2048)]  # 136 tiles of 128x256, for 132 SMs
WIDE = {"BM": 128, "BN": 256, "BK": 64}
# The kernel, its tensors' shapes, and its settings.
CASES = {
    "gemm": ("gemm", SQUARE, WIDE),
    "gemm_two_stages": ("gemm", SQUARE, WIDE | {"stages": 2}),
    "gemm_tail": ("gemm", TAIL, WIDE),
    "gemm_no_tail": ("gemm", TAIL, WIDE | {"BM": 192, "BN": 192}),
    "attention": ("attention", HEADS, {}),
    "attention_causal": ("attention", HEADS, {"causal": True}),
    "attention_no_overlap": ("attention", HEADS, {"overlap": False}),
}


def compiled(name):
    kernel, shapes, settings = CASES[name]
    specs = (te.spec(shape, te.bfloat16) for shape in shapes)
    return getattr(te.kernels, kernel).compile(*specs, **settings, target="sm_90")


def record(name, folder):
    import torch

    tensors = [torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in CASES[name][1]]
    trace = compiled(name).trace(*tensors)
    outdated = set(folder.glob(f"{name}-*.json"))
    trace.save(path := folder / f"{name}-{trace.identity}.json")
    for each in outdated - {path}:
        each.unlink()
    print(f"{name}: {trace.headline}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--into", type=Path, default=FOLDER)
    args = parser.parse_args()
    for name in args.names or CASES:
        record(name, args.into)
