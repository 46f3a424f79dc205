"""Exported kernels, built with nvcc and run from C++, beside the same calls from Python. It needs a GPU.

python -m benchmarks.export

Each is built twice: with the machine code that its launcher holds, and from its CUDA source. Both sides
take the median of 9 batches of 20 launches between CUDA events, after 10 batches to warm up.
"""

import ctypes
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

import tileexplore as te
from tileexplore.hardware.nvidia.chips import architecture

CASES = {
    "gemm": (te.kernels.gemm, [(4096, 4096)] * 3, {}),
    "attention": (te.kernels.attention, [(2, 16, 2048, 128)] * 4, {}),
    "softmax": (te.kernels.softmax, [(8192, 4096)] * 2, {}),
    "gemm_cluster": (te.kernels.gemm, [(4096, 4096)] * 3, {"cluster": 2}),
    "softmax_sm_80": (te.kernels.softmax, [(8192, 4096)] * 2, {"target": "sm_80"}),
}
FROM_SOURCE = ("gemm", "attention", "softmax")
WARM, BATCHES, LAUNCHES = 10, 9, 20

PROGRAM = """
#include <cuda_runtime.h>
#include <algorithm>
#include <cstdio>
#include <vector>
#include "NAME.launch.h"

te_tensor read(const char *path, std::initializer_list<int64_t> shape) {
  size_t size = 2;
  for (int64_t extent : shape) size *= extent;
  std::vector<char> bytes(size);
  if (FILE *file = fopen(path, "rb")) size = fread(bytes.data(), 1, size, file);
  void *data;
  cudaMalloc(&data, size);
  cudaMemcpy(data, bytes.data(), size, cudaMemcpyHostToDevice);
  return te_dense(data, TE_BFLOAT16, shape);
}

int main() {
  te_tensor t[] = {TENSORS};
  cudaStream_t stream;
  cudaEvent_t start, stop;
  cudaStreamCreate(&stream), cudaEventCreate(&start), cudaEventCreate(&stop);
  std::vector<float> times(WARM + BATCHES);
  for (float &time : times) {
    cudaEventRecord(start, stream);
    for (int k = 0; k < LAUNCHES; ++k)
      if (NAME_launch(ARGUMENTS, stream)) return fputs(NAME_launch_error(), stderr), 1;
    cudaEventRecord(stop, stream);
    if (cudaError_t error = cudaEventSynchronize(stop)) return fputs(cudaGetErrorName(error), stderr), 1;
    cudaEventElapsedTime(&time, start, stop);
  }
  std::sort(times.begin() + WARM, times.end());
  printf("%f\\n", times[WARM + BATCHES / 2] / LAUNCHES * 1e3);

  te_tensor &out = t[sizeof t / sizeof *t - 1], good = out;
  std::vector<char> bytes(2 * out.shape[0] * out.strides[0]);
  cudaMemcpy(bytes.data(), out.data, bytes.size(), cudaMemcpyDeviceToHost);
  FILE *file = fopen("result", "wb");
  fwrite(bytes.data(), 1, bytes.size(), file), fclose(file);

  for (int fault = 0; fault < 4; ++fault, out = good) {
    if (fault == 0) out.dtype = TE_FLOAT16;
    if (fault == 1) out.data = static_cast<const char *>(out.data) + 2;
    if (fault == 2) out.shape[out.rank - 1] /= 2;
    if (fault == 3) out.data = static_cast<const char *>(t[0].data) + 256;
    if (NAME_launch(ARGUMENTS, stream) == TE_BAD_ARGUMENT) puts(NAME_launch_error());
  }
}
"""


def nvcc(output, *inputs):
    """It links the driver that Python loads, since not every toolkit has a stub for -lcuda."""
    ctypes.CDLL("libcuda.so.1")
    driver = next(
        line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "libcuda.so" in line
    )
    subprocess.run(["nvcc", "-std=c++17", "-O2", *inputs, "-Xlinker", driver, "-o", output], check=True)
    return output


def builds(name, compiled, shapes, folder):
    """The arguments of `nvcc` for each way to build it."""
    compiled.export(folder, name)
    reads = (f'read("{k}", {{{", ".join(map(str, shape))}}})' for k, shape in enumerate(shapes))
    arguments = ", ".join(f"t[{k}]" for k in range(len(shapes)))
    words = {"NAME": name, "TENSORS": ", ".join(reads), "ARGUMENTS": arguments}
    text = PROGRAM
    for word, value in (words | {"WARM": WARM, "BATCHES": BATCHES, "LAUNCHES": LAUNCHES}).items():
        text = text.replace(word, str(value))
    (folder / "main.cpp").write_text(text)
    sources, chip = [folder / "main.cpp", folder / f"{name}.launch.cpp"], architecture(compiled.target)
    yield folder / "embedded", *sources
    if name in FROM_SOURCE:
        flags = ["-DTE_FROM_SOURCE", "--fmad=false", f"-gencode=arch=compute{chip[2:]},code={chip}"]
        yield folder / "from-source", *sources, *flags, folder / f"{name}.cu"


def as_bytes(tensor):
    return tensor.view(torch.int16).cpu().numpy().tobytes()


def time_in_python(compiled, tensors):
    start, stop, times = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True), []
    for _ in range(WARM + BATCHES):
        start.record()
        for _ in range(LAUNCHES):
            compiled(*tensors)
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop) / LAUNCHES * 1e3)
    return statistics.median(times[WARM:])


def main():
    is_good = True
    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(8) as pool:
        made = {}
        for name, (kernel, shapes, options) in CASES.items():
            tensors = [torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in shapes]
            compiled, folder = kernel.compile(*tensors, **options), Path(root, name)
            programs = [pool.submit(nvcc, *each) for each in builds(name, compiled, shapes, folder)]
            for k, tensor in enumerate(tensors[:-1]):
                (folder / str(k)).write_bytes(as_bytes(tensor))
            made[name] = compiled, tensors, programs
        print(torch.cuda.get_device_name())
        for name, (compiled, tensors, programs) in made.items():
            for program in (each.result() for each in programs):
                ours = time_in_python(compiled, tensors)
                printed = subprocess.check_output([program], cwd=program.parent, text=True, timeout=20)
                theirs, *refusals = printed.splitlines()
                is_same = (program.parent / "result").read_bytes() == as_bytes(tensors[-1])
                is_good &= is_same and len(refusals) == 4
                print(
                    f"{name:<14}{program.name:<12}C++ {float(theirs):7.1f} us, Python {ours:7.1f} us; "
                    f"{'the same' if is_same else 'OTHER'} bits; {len(refusals)} of 4 bad calls refused",
                    flush=True,
                )
    return int(not is_good)


if __name__ == "__main__":
    sys.exit(main())
