"""gemm's tiles in the fit, as `python -m benchmarks.waves measure` timed them on random shapes."""

import json
from pathlib import Path

import numpy as np

from benchmarks.waves import specs
from tileexplore.hardware.gpus import named_in
from tileexplore.kernels.tiles import as_case
from tileexplore.kernels.waves import Case, predicted_time

PATH = Path(__file__).with_name("gemm_tiles.json")
_SHARED = 0.7  # of an error that all of a shape's tiles share, is forgiven: it changes no choice
_WEIGHT = 6  # of all of them together, where a sample's is about 1


class Tiles:
    """`use` is "fit" or "judge"."""

    def __init__(self, use):
        document = json.loads(PATH.read_text())
        records = [record for record in document["shapes"] if record["use"] == use]
        rows = [
            (number, micro, as_case(*specs(*record["shape"]), choice))
            for number, record in enumerate(records)
            for place, micro in record["times"]
            if (choice := document["choices"][place])
        ]
        shape, micros, cases = zip(*rows, strict=True)
        self.shape, self.seconds = np.array(shape), np.array(micros) / 1e6
        self.case = Case(*map(np.array, zip(*cases, strict=True)))
        self.gpu = named_in(document["device"], "sm_90")
        self.best = np.array([min(micro for _, micro in record["times"]) for record in records]) / 1e6
        contends = self.seconds < 1.15 * self.best[self.shape]
        self.weights = np.where(contends, 1, 0.4) * _WEIGHT * (20 / len(rows)) ** 0.5

    def residuals(self, rates, launches=None):
        error = np.log(predicted_time(self.case, self.gpu, rates) / self.seconds)
        return error - _SHARED * (np.bincount(self.shape, error) / np.bincount(self.shape))[self.shape], None

    def choices(self, rates):
        """For each shape, the time of the tile that is chosen over that of the best one timed."""
        predicted = predicted_time(self.case, self.gpu, rates)
        order = np.lexsort((predicted, self.shape))
        return self.seconds[order[np.unique(self.shape[order], return_index=True)[1]]] / self.best
