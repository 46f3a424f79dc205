"""The recorded times, and the model's inputs for each, compiled again with no GPU."""

import json
import pkgutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tileexplore as te
from tileexplore.hardware.gpus import named_in
from tileexplore.hardware.targets import find_target
from tileexplore.runtime.compiled import CompiledKernel

PATH = Path(__file__).with_name("recorded.json")


@dataclass
class Sample:
    problem: str
    kernel: str
    is_sweep: bool
    row: dict
    compiled: CompiledKernel

    @property
    def seconds(self):
        return self.row["us"] / 1e6


def _argument(given):
    if not isinstance(given, dict):
        return given
    if "data" in given:
        return np.array(given["data"], given["dtype"])
    return te.spec(given["shape"], given["dtype"], given["strides"])


def samples(path=PATH, wanted=lambda problem: True):
    """Those that today's compiler still takes."""
    for problem in filter(wanted, json.loads(Path(path).read_text())["problems"]):
        kernel, arguments = (
            pkgutil.resolve_name(problem["kernel"]),
            list(map(_argument, problem["arguments"])),
        )
        gpu = named_in(problem["device"], "sm_90")
        for row in problem["rows"]:
            settings = {name: tuple(v) if isinstance(v, list) else v for name, v in row["settings"].items()}
            try:
                compiled = kernel.with_settings({}).compile(*arguments, **settings)
                compiled.check_runnable()
            except te.TileError:
                continue
            compiled.analysis.target = find_target(gpu.name)  # the code of older targets ran on it too
            name = problem["kernel"].partition(":")[2]
            yield Sample(problem["name"], name, problem["is_sweep"], row, compiled)
