"""Fits the time model's rates to recorded times, spans and clocks, and holds kernels out of the fit."""

from collections import Counter
from dataclasses import dataclass, fields, replace

import numpy as np

from tileexplore.analysis.time.cost import call_seconds, times
from tileexplore.analysis.time.rates import Rates
from tileexplore.analysis.time.work import launched
from tileexplore.passes.instrument import instrument

NAMES = [field.name for field in fields(Rates)]
# These leave a block's timeline as it is.
_OF_THE_CHIP = {
    *(
        "call_seconds",
        "launch_seconds",
        "cold_start",
        "block_start",
        "dram_share",
        "dirty_share",
        "passing_eviction",
        "cluster_load",
        "l2_store",
        "l2_wasted",
        "random_read",
        "partial_store",
        "hot_atomic",
    ),
    *("l2_bytes_per_cycle", "l2_atomic_bytes_per_cycle", "tensor_drop", "throttle", "warming"),
    *("wave_norm", "l2_norm", "chip_norm"),
}
_PULL = 0.25  # towards the rates that the fit starts from
_OUTLIER = 0.1  # larger errors count by their size, and not by its square
_MARK_CYCLES, _LONG_SPAN = 20, 250  # what a mark adds to its span; shorter spans are left out
_SPAN_WEIGHT, _CLOCK_WEIGHT = 0.25, 1


@dataclass
class Fitted:
    """One sample's part in the fit."""

    sample: object
    launches: list
    spans: list  # for each: its launch's place, its ops, and its measured cycles
    hertz: list
    weight: float

    def residuals(self, rates, launches=None):
        """In logarithms: the time, then each clock, then each span of work."""
        launches = launches or [own.at_rates(rates) for own in self.launches]
        found = [times(own.work, own.gpu, rates) for own in launches]
        seconds = call_seconds(
            (own.launches * each.seconds for own, each in zip(launches, found, strict=True)), rates
        )
        errors = [
            seconds / self.sample.seconds,
            *(each.hertz / hertz for each, hertz in zip(found, self.hertz, strict=False)),
        ]
        errors += [_cycles(launches[place], ops) / cycles for place, ops, cycles in self.spans]
        return np.log(errors), launches

    @property
    def weights(self):
        spans = [_SPAN_WEIGHT / len(self.spans) ** 0.5 for _ in self.spans]
        return self.weight * np.array([1, *[_CLOCK_WEIGHT] * len(self.hertz), *spans])


def _cycles(own, ops):
    lengths = {}
    for visit, start, end, _ in own.block.roles[0]:
        if not ops.isdisjoint(visit.step.ops):
            lengths.setdefault(visit.step, []).append(end - start)
    return sum(map(np.mean, lengths.values())) + _MARK_CYCLES


def _spans(sample, launches):
    """Of work in loops, where the block has the SM to itself and the code is still what was traced."""
    traced = sample.row.get("trace", {}).get("launches", ())
    marks = instrument(sample.compiled.module("tile"), None)[1] if traced else {}
    for place, (own, launch) in enumerate(zip(launches, traced, strict=False)):
        own_marks, steps = marks[own.function.attrs["name"]], {visit.step for visit in own.program.compute}
        if own.blocks_per_sm == 1 and len(own_marks) == launch["marks"] and not own.control.guessed:
            for number, _, cycles in launch["roles"][0]:
                mark, ops = own_marks[number], set(own_marks[number].ops)
                names = {step.name for step in steps if not ops.isdisjoint(step.ops)}
                if mark.in_loop and cycles >= _LONG_SPAN and names == {"work"}:
                    yield place, ops, cycles


def prepared(samples):
    """Kernels count nearly alike, however many samples each has. Very slow configurations count less."""
    counts, fastest, found = Counter(sample.kernel for sample in samples), {}, []
    for sample in samples:
        key = sample.problem, sample.kernel
        fastest[key] = min(fastest.get(key, np.inf), sample.seconds)
    for sample in samples:
        launches = list(launched(sample.compiled.analysis).values())
        hertz = [launch["mhz"] * 1e6 for launch in sample.row.get("trace", {}).get("launches", ())]
        weight = (10 / counts[sample.kernel]) ** 0.3 * (
            fastest[sample.problem, sample.kernel] / sample.seconds
        ) ** 0.3
        found.append(Fitted(sample, launches, list(_spans(sample, launches)), hertz[: len(launches)], weight))
    return found


def rates_of(logs):
    return replace(
        Rates(),
        **{name: float(getattr(Rates, name) * np.exp(log)) for name, log in zip(NAMES, logs, strict=True)},
    )


def logs_of(rates):
    return np.log([getattr(rates, name) / getattr(Rates, name) for name in NAMES])


def slopes(data, logs, step=0.04):
    """For each sample, how its residuals change with each rate's logarithm."""
    found = []
    moved = [rates_of(logs + step * unit) for unit in np.eye(len(NAMES))]
    for each in data:
        now, launches = each.residuals(rates_of(logs))
        others = (
            each.residuals(rates, launches if name in _OF_THE_CHIP else None)[0]
            for name, rates in zip(NAMES, moved, strict=True)
        )
        found.append((np.stack(list(others), 1) - now[:, None]) / step)
    return found


def _step(data, residuals, jacobians, logs, damping):
    """Of Levenberg and Marquardt's method."""
    errors, jacobian = np.concatenate(residuals), np.concatenate(jacobians)
    weights = np.concatenate([each.weights for each in data]) ** 2 / np.hypot(errors / _OUTLIER, 1)
    normal = jacobian.T @ (jacobian * weights[:, None]) + (_PULL**2 + damping) * np.eye(len(logs))
    return np.linalg.solve(normal, -jacobian.T @ (weights * errors) - _PULL**2 * logs)


def _loss(data, residuals, logs):
    errors, weights = np.concatenate(residuals), np.concatenate([each.weights for each in data])
    return 2 * _OUTLIER**2 * weights**2 @ (np.hypot(errors / _OUTLIER, 1) - 1) + _PULL**2 * logs @ logs


def improved(data, jacobians, logs, steps=6):
    """Slopes take far longer than residuals, so several steps share them."""
    damping, residuals = 0.02, [each.residuals(rates_of(logs))[0] for each in data]
    for _ in range(steps):
        tried = (logs + _step(data, residuals, jacobians, logs, damping).clip(-0.5, 0.5)).clip(-1.5, 1.5)
        others = [each.residuals(rates_of(tried))[0] for each in data]
        if _loss(data, others, tried) < _loss(data, residuals, logs):
            logs, residuals, damping = tried, others, damping / 2
        else:
            damping *= 8
    return logs


def held_out(data, jacobians, logs):
    """Each sample's predicted time, at rates fitted again, to first order, without its kernel.

    The last of `data` are gemm's tiles, which leave the fit with gemm.
    """
    residuals, predicted = [each.residuals(rates_of(logs))[0] for each in data], np.zeros(len(data) - 1)
    kernels = np.array([*(each.sample.kernel for each in data[:-1]), "gemm"])
    for kernel in set(kernels):
        kept, change = np.flatnonzero(kernels != kernel), np.zeros(len(logs))
        own, slope = [data[k] for k in kept], [jacobians[k] for k in kept]
        for _ in range(5):
            change += _step(
                own, [residuals[k] + jacobians[k] @ change for k in kept], slope, logs + change, 0.01
            )
        for k in np.flatnonzero(kernels[:-1] == kernel):
            predicted[k] = data[k].sample.seconds * np.exp(data[k].residuals(rates_of(logs + change))[0][0])
    return predicted
