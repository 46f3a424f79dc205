"""Runs each kernel of corpus/ on the GPU, and records Nsight Compute's counts for test_nsight.py to replay.

python -m tests.foreign.record_nsight DIRECTORY    # then copy h200_foreign_nsight.json to tests/data/
"""

import json
import pickle
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.foreign.corpus.cases import CASES, QUIRKS
from tileexplore.bench import nsight
from tileexplore.codegen.cuda import nvrtc
from tileexplore.foreign import gpu
from tileexplore.runtime.cuda import driver

FORMAT_VERSION = 1
ALL = CASES | QUIRKS


def launch_all(path):
    """What ncu profiles. The file is the parent's own."""
    device = driver.default_device()
    for dispatch, regions, copies in pickle.loads(Path(path).read_bytes()):
        with (
            gpu.staged(device, regions, copies) as addresses,
            gpu.launcher(device, dispatch, addresses) as go,
        ):
            go(0)
            device.synchronize()


def profile(compilations):
    jobs = [(each.dispatch, each.call.memory.regions, each.call.memory.read()) for each in compilations]
    ncu = nsight.find_ncu()
    with tempfile.TemporaryDirectory() as folder:
        work, report = Path(folder, "jobs.pickle"), Path(folder, "run.ncu-rep")
        work.write_bytes(pickle.dumps(jobs))
        child = [sys.executable, "-c", f"from {__spec__.name} import launch_all; launch_all({str(work)!r})"]
        collect = ["--section", "SourceCounters", "--clock-control", "none", "--export", report]
        subprocess.run([ncu, *collect, *child], check=True, stdout=subprocess.DEVNULL)
        page = [ncu, "--import", report, "--page", "source", "--print-source", "sass", "--csv"]
        return nsight.parse_source_page(
            subprocess.run(page, capture_output=True, text=True, check=True).stdout
        )


def record(names):
    import torch  # noqa: F401  # or else Triton imports it, while other threads look for it
    import triton

    with ThreadPoolExecutor() as pool:
        compilations = list(pool.map(lambda name: ALL[name].compile(), names))
    about = subprocess.run([nsight.find_ncu(), "--version"], capture_output=True, text=True, check=True)
    tools = (
        f"Nsight Compute {re.search(r'Version (.*?) ', about.stdout)[1]}, "
        f"NVRTC {'.'.join(map(str, nvrtc.version()))}, Triton {triton.__version__}"
    )
    device = driver.default_device().name
    return {
        "version": FORMAT_VERSION,
        "method": f"tests/foreign/record_nsight.py on {device}: section SourceCounters of {tools}",
        "columns": ["sass", "executed", "wavefronts", "sectors"],
        "kernels": {
            name: [[e.text, e.executed, e.wavefronts, e.sectors] for e in launch if e.wavefronts or e.sectors]
            for name, launch in zip(names, profile(compilations), strict=True)
        },
    }


def main(directory):
    document = record(list(ALL))
    for case in ALL.values():
        case.check("cuda")
    Path(directory, "h200_foreign_nsight.json").write_text(json.dumps(document).replace('["', '\n["') + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
