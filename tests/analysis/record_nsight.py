"""Records Nsight Compute's counts for each kernel of kernels.py, for test_nsight.py to replay.

python -m tests.analysis.record_nsight DIRECTORY    # then copy h100_nsight.json to tests/data/
"""

import argparse
import json
import re
import subprocess
from pathlib import Path

from tests.analysis.kernels import CASES
from tileexplore.bench import nsight
from tileexplore.codegen.cuda import nvrtc

FORMAT_VERSION = 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, help="gets h100_nsight.json, and ncu's own log and CSV")
    directory = parser.parse_args().directory
    directory.mkdir(parents=True, exist_ok=True)
    arguments = {name: case.arguments() for name, case in CASES.items()}
    runs = [(case.compile(arguments[name]), arguments[name]) for name, case in CASES.items()]
    profiles = dict(zip(CASES, nsight.measure_all(runs, keep=directory), strict=True))

    about = subprocess.run([nsight.find_ncu(), "--version"], capture_output=True, text=True, check=False)
    version = re.search(r"Version (\S+)", about.stdout)
    device = next(iter(profiles.values())).device
    tools = f"Nsight Compute {version[1] if version else ''}, NVRTC {'.'.join(map(str, nvrtc.version()))}"
    record = {
        "version": FORMAT_VERSION,
        "method": f"tests/analysis/record_nsight.py on {device}: section SourceCounters of {tools}",
        "columns": ["sass", "executed", "wavefronts", "ideal", "sectors"],
        "kernels": {
            name: [
                [each.text, each.executed, each.wavefronts, each.ideal, each.sectors]
                for each in profile.instructions
                if each.wavefronts or each.sectors
            ]
            for name, profile in profiles.items()
        },
    }
    (directory / "h100_nsight.json").write_text(json.dumps(record).replace('["', '\n["') + "\n")
    for name, profile in profiles.items():
        print(name, *(f"{e.loc and e.loc.line}:{e.kind}={e.measured}/{e.predicted}" for e in profile.lines))


if __name__ == "__main__":
    main()
