"""`te.from_triton`."""

from __future__ import annotations

import copy
import difflib
import importlib.util
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from tileexplore.analysis.checks.proposals import setting
from tileexplore.diagnostics import Diagnostic, Fix
from tileexplore.errors import ArgumentError, CompileError, DeviceError
from tileexplore.foreign.call import MOST_BLOCKS, Call, check_complete, dims, evaluated, is_whole, match
from tileexplore.foreign.compiled import CompiledForeign
from tileexplore.foreign.kernel import ForeignKernel
from tileexplore.foreign.memory import Memory
from tileexplore.foreign.program import Dispatch, Program, Scratch
from tileexplore.foreign.triton import compiling
from tileexplore.foreign.triton.lines import Lines
from tileexplore.records import Source
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.keys import value_key

_USUAL_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
_OLDEST = (3, 6)
_MOST_CONFIGS_TRIED = 6


def from_triton(kernel: Any) -> TritonKernel:
    """A `@triton.jit` function as a kernel that runs in the simulator and opens in the explorer.

        k = te.from_triton(matmul_kernel)
        k(a, b, c, M, N, K, grid=(8, 8), BM=64, num_warps=4, backend="sim")

    Heuristics apply. Nothing is tuned: what a call leaves to `triton.autotune` comes from the configuration
    that it has chosen already, or else from its first that fits the chip.
    """
    with pointing_at_caller():
        return kernel if isinstance(kernel, TritonKernel) else TritonKernel(kernel)


def is_triton(value: Any) -> bool:
    """Whether it is a jit function, with any decorators. It does not import Triton."""
    return any(kind.__name__ == "KernelInterface" for kind in type(value).__mro__)


def require_triton() -> None:
    if importlib.util.find_spec("triton") is None:
        raise DeviceError("Triton is not installed: pip install 'tileexplore[triton]' (Linux only)")
    import triton

    if tuple(map(int, re.findall(r"\d+", triton.__version__)[:2])) < _OLDEST:
        raise DeviceError(f"Triton {triton.__version__} is older than 3.6: pip install --upgrade triton")


class TritonKernel(ForeignKernel):
    language, main_stage = "Triton", "TTGIR"

    def __init__(self, kernel: Any) -> None:
        require_triton()
        from triton.runtime.autotuner import Autotuner, Heuristics
        from triton.runtime.jit import JITFunction

        self._decorators, function = [], kernel  # from the outside in
        while isinstance(function, Autotuner | Heuristics):
            self._decorators.append(function)
            function = function.fn
        if type(function).__name__ == "InterpretedFunction":
            raise ArgumentError("this kernel was made for Triton's interpreter: unset TRITON_INTERPRET")
        if not isinstance(function, JITFunction):
            raise ArgumentError(f"from_triton takes a @triton.jit function, got {type(kernel).__name__}")
        super().__init__(function.fn.__name__)
        self.function, self.given = function, kernel  # without and with its decorators
        self.stages = (*["TTIR"] * (not function.is_gluon()), "TTGIR", "LLIR", "PTX", "SASS")
        self._tuner = next((each for each in self._decorators if isinstance(each, Autotuner)), None)
        self._derived = {name for each in self._decorators for name in getattr(each, "values", ())}
        tuned = {name for config in self._tuner.configs for name in config.kwargs} if self._tuner else set()
        self._constants = [p.name for p in function.params if p.is_constexpr or p.name in tuned]

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.function)

    def sources(self) -> list[Source]:
        return self.lines.sources

    def take_arguments(self, args: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        given = match(self.name, self.function.arg_names, args, keywords)
        for name in keywords.keys() & given.keys() - {"target", "backend", "sample", "grid"}:
            raise ArgumentError(f"{self.name} got two values for {name}")
        return given

    def make_call(self, given: dict[str, Any], keywords: dict[str, Any]) -> Call:
        grid = keywords.pop("grid")
        for name, value in keywords.items():
            self.check(name, value)
        defaults = {p.name: p.default for p in self.function.params if p.has_default}
        arguments = {name: value for name, value in (defaults | given).items() if name not in self._constants}
        memory = Memory(dict(pair for each in arguments.items() for pair in compiling.tensors_in(*each)))
        usual = {name: compiling.option_defaults()[name] for name in _USUAL_OPTIONS}

        def call_with(config: Any) -> Call:
            values = usual | defaults | (config.all_kwargs() if config else {}) | given | keywords
            check_complete(self.name, self.function.arg_names, values | dict.fromkeys(self._derived))
            names = [*self._constants, *(name for name in values if name not in self.function.arg_names)]
            settings = {name: values[name] for name in names if name not in self._derived}
            target = {"target": keywords.get("target")}
            return Call(arguments, memory, settings | target, {"grid": grid}, config=config)

        calls = [call_with(config) for config in self._configs(arguments | given | keywords)]
        return next(filter(self._fits, calls), calls[0]) if len(calls) > 1 else calls[0]

    def _configs(self, values: Mapping[str, Any]) -> list[Any]:
        """The autotuner's for these arguments, with any that it has chosen alone."""
        if not self._tuner:
            return [None]
        named = {name: values[name] for name in self.function.arg_names if name in values}
        dtypes = (str(value.dtype) for value in named.values() if hasattr(value, "dtype"))
        with suppress(KeyError, TypeError):
            return [self._tuner.cache[*(named[key] for key in self._tuner.keys if key in named), *dtypes]]
        return self._pruned(values)

    def _pruned(self, values: Mapping[str, Any]) -> list[Any]:
        assert self._tuner
        named = {name: values[name] for name in self.function.arg_names if name in values}
        outer = self._decorators[: self._decorators.index(self._tuner)]
        tuner = copy.copy(self._tuner)
        tuner.nargs, tuner.perf_model = self._with_heuristics(named, outer), None
        tuned = {name for config in tuner.configs for name in config.kwargs}
        return tuner.prune_configs({n: v for n, v in tuner.nargs.items() if n in {*self._constants} - tuned})

    def _fits(self, call: Call) -> bool:
        with suppress(CompileError):
            return self.program(call).details.metadata.shared <= call.target.shared_bytes_per_block
        return False

    def _with_heuristics(self, values: Mapping[str, Any], decorators: Sequence[Any]) -> dict[str, Any]:
        values = dict(values)
        for decorator in decorators:
            for name, heuristic in getattr(decorator, "values", {}).items():
                values[name] = evaluated(name, heuristic, values)
        return values

    def _config_of(self, call: Call) -> Any:
        def is_set(config: Any) -> bool:
            return all(
                value_key(call.settings.get(n)) == value_key(v) for n, v in config.all_kwargs().items()
            )

        return next(filter(is_set, [call.config, *self._tuner.configs]), call.config) if self._tuner else None

    def _values(self, call: Call) -> dict[str, Any]:
        """Every argument and option. A `pre_hook` may set a descriptor's block, so it is run on copies."""
        values = {**{n: v for n, v in call.settings.items() if n != "target"}, **call.arguments}
        hook = getattr(self._config_of(call), "pre_hook", None)
        if hook and any(hasattr(value, "block_shape") for value in values.values()):
            hook(copies := {name: _copied(value) for name, value in values.items()})
            values |= {name: copies[name] for name in values if hasattr(values[name], "block_shape")}
        return self._with_heuristics(values, self._decorators)

    def before_run(self, call: Call) -> None:
        if hook := getattr(self._config_of(call), "pre_hook", None):
            hook(self._values(call))

    def _stand_ins(self, call: Call, values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: compiling.stand_in(name, value, call.memory) if name in call.arguments else value
            for name, value in values.items()
        }

    def program(self, call: Call) -> Program:
        target = call.target
        specialized = compiling.specialize(self.function, self._stand_ins(call, self._values(call)), target)
        return self.remembered(
            (specialized.key, target), lambda: compiling.build(specialized, self.lines, target)
        )

    def dispatch(self, call: Call, program: Program) -> Dispatch:
        values, metadata = self._values(call), program.details.metadata
        meta = {name: values[name] for name in self.function.arg_names}
        x, y, z = dims("grid", call.extent("grid", meta), MOST_BLOCKS, 0)
        x *= metadata.num_ctas
        size = metadata.global_scratch_size * x * y * z
        own = compiling.parameters(program.details, self._stand_ins(call, values))
        scratch = Scratch(size) if size else bytes(8), bytes(8)  # the second is for Triton's profiler
        return Dispatch(
            program.binary,
            program.symbol,
            program.target,
            (x, y, z),
            (metadata.num_warps * program.target.lanes, 1, 1),
            metadata.shared,
            [*own, *scratch],
            metadata.num_ctas,
            metadata.launch_cooperative_grid,
        )

    def check(self, name: str, value: Any) -> None:
        super().check(name, value)
        known = ["target", *self._constants, *compiling.option_defaults()]
        if name not in known and name not in self.function.arg_names:
            near = difflib.get_close_matches(name, known, n=1)
            hint = f": did you mean {near[0]}?" if near else ""
            raise ArgumentError(f"{self.name} has no constant or option {name}{hint}")
        if name in ("num_warps", "num_ctas") and not (is_whole(value, 1) and value.bit_count() == 1):
            raise ArgumentError(f"{name} must be a power of 2, got {value!r}")
        if name == "num_stages" and not is_whole(value, 0):
            raise ArgumentError(f"num_stages must be a whole number, got {value!r}")

    def stated(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        usual = {"num_ctas": 1, "maxnreg": None}
        return {name: value for name, value in settings.items() if name not in usual or value != usual[name]}

    def space(self, call: Call) -> list[dict[str, Any]]:
        configs = self._pruned({**call.arguments, **call.settings}) if self._tuner else []
        return [config.all_kwargs() for config in configs] or [{}]

    def choices(self, call: Call) -> dict[str, list[Any]]:
        """A constant gets a control only if the autotuner varies it, since the grid may rest on it."""
        choices: dict[str, list[Any]] = {"num_warps": [1, 2, 4, 8, 16]}
        with suppress(CompileError, ArgumentError):
            if "scf.for" in self.program(call).text("ttgir"):
                choices["num_stages"] = [1, 2, 3, 4, 5]
        space = self.space(call)
        tuned = {name: [each[name] for each in space if name in each] for name in self._constants}
        tuned = {name: values for name, values in tuned.items() if all(is_whole(v, 0) for v in values)}
        choices = {name: sorted(set(values)) for name, values in tuned.items() if values} | choices
        return {name: values for name, values in choices.items() if name in call.settings}

    def candidates(self, compiled: CompiledForeign, found: Diagnostic) -> Iterator[Fix]:
        settings = compiled.settings
        warps, stages = settings.get("num_warps"), settings.get("num_stages")
        if found.code in ("shared-memory", "register-pressure") and stages:
            yield from (setting(num_stages=fewer) for fewer in range(stages - 1, 0, -1)[:3])
        if found.code == "register-pressure" and settings.get("maxnreg"):
            yield setting(maxnreg=None)
        if found.code in ("register-pressure", "bank-conflict", "coalescing", "threads") and warps:
            others = (2 * warps, warps // 2, 4 * warps, warps // 4)
            yield from (setting(num_warps=count) for count in others if 1 <= count <= 32)
        if found.code == "bank-conflict" and stages and "async_copy" in compiled.program.text("ttgir"):
            yield setting(num_stages=1)
        if found.code in ("shared-memory", "register-pressure"):
            for config in self.space(compiled.call)[:_MOST_CONFIGS_TRIED]:
                if changes := {name: v for name, v in config.items() if settings.get(name, v) != v}:
                    yield setting(**changes)


def _copied(value: Any) -> Any:
    if hasattr(value, "block_shape"):
        return copy.copy(value)
    return (
        value.clone() if hasattr(value, "clone") else copy.copy(value) if hasattr(value, "shape") else value
    )
