"""Records what an H100 does with each probe, for test_hardware.py to replay.

python -m tests.sim.record_h100 tests/data/h100_intrinsics.npz
"""

import argparse
import sys

import numpy as np

from tests.sim.probes import PROBES, on_gpu, outcome
from tileexplore.codegen.cuda import nvrtc
from tileexplore.errors import TileError
from tileexplore.runtime.cuda import driver
from tileexplore.sim.simulator import simulate

FORMAT_VERSION = 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", help="the .npz file to write")
    path = parser.parse_args().path
    device, records, problems = driver.default_device(), {}, 0
    for name in PROBES:
        try:
            records[name] = outcome(name, on_gpu)
        except TileError as error:
            problems += 1
            print(f"{name}: failed: {error}")
            continue
        if wrong := np.count_nonzero(records[name] != outcome(name, simulate)):
            problems += 1
            print(f"{name}: the simulator differs in {wrong} of {records[name].size} cells")
    method = f"tests/sim/record_h100.py on {device.name}, NVRTC {'.'.join(map(str, nvrtc.version()))}"
    np.savez_compressed(path, version=FORMAT_VERSION, method=method, **records)
    print(f"{len(records)} of {len(PROBES)} probes recorded by {method}; {problems} problems")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
