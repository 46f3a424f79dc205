"""Turns what the user asked for into problems and candidates. All that can be refused is refused here."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

from tileexplore.bench.baselines import LibraryBaseline
from tileexplore.bench.checking.trials import Trials, plan_trials
from tileexplore.bench.points import Problem
from tileexplore.bench.timing import check_method
from tileexplore.bench.worker.rig import Outputs
from tileexplore.bench.worker.snapshot import Snapshot
from tileexplore.errors import ArgumentError, CompileError
from tileexplore.kernels.registry import LIBRARY, Entry
from tileexplore.passes.options import Options
from tileexplore.runtime.arguments.binding import Call, check_keywords, plain, run_time_parameters
from tileexplore.runtime.arguments.disjoint import check_disjoint
from tileexplore.runtime.arguments.facts import alias_numbers
from tileexplore.runtime.arguments.spec import Spec
from tileexplore.runtime.arguments.tensors import Tensor
from tileexplore.runtime.backends import choose_target
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.kernel import Kernel
from tileexplore.runtime.keys import value_key
from tileexplore.runtime.process.shipping import Shipped
from tileexplore.runtime.reports.tolerances import usual_tolerance

Settings = dict[str, Any]
Caller = Callable[[Settings], Call]  # the user's call, with these settings added
MOST_CANDIDATES = 20_000


@dataclass(frozen=True)
class Method:
    """How a sweep checks and times. Times are in seconds."""

    reference: Shipped | None = None
    baselines: Mapping[str, Shipped | LibraryBaseline] = field(default_factory=dict)
    check: bool | Sequence[str] = True
    tolerance: float | None = None
    budget: float | None = None
    time_limit: float = 30
    rounds: int = 50
    cache: str = "cold"

    def __post_init__(self) -> None:
        check_method(self.rounds, self.cache)
        for name in ("tolerance", "budget", "time_limit"):
            value = getattr(self, name)
            is_number = (
                isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf
            )
            if not (is_number or value is None) or (name == "time_limit" and not value):
                least = "above 0" if name == "time_limit" else "from 0 up"
                raise ArgumentError(f"{name} must be a number {least}, got {value!r}")
        if not isinstance(self.check, bool | list | tuple):
            raise ArgumentError(f"check must be True, False or a list of outputs' names, got {self.check!r}")


@dataclass(frozen=True)
class Candidate:
    settings: Settings
    compiled: CompiledKernel | None
    problem: str = ""  # why the front end refused it


@dataclass(frozen=True)
class Case:
    """One problem, with every candidate's Graph IR."""

    problem: Problem
    snapshot: Snapshot
    candidates: list[Candidate]
    standard: CompiledKernel | None  # the kernel with its own defaults in place of the candidates' settings
    outputs: Outputs
    device: driver.Device | None  # None if times can only be predicted
    trials: Trials
    fixed: Settings  # the keywords that every candidate is called with
    others: list[Candidate]  # of the space, which can be the reference where the defaults cannot

    @property
    def arguments(self) -> list[Any]:
        return [value.placement if isinstance(value, Tensor) else value for value in self.snapshot.values]

    @property
    def tolerance(self) -> float:
        return usual_tolerance(value.dtype for value in self.snapshot.values if isinstance(value, Tensor))


def configurations(kernel: Kernel, space: Any) -> list[Settings]:
    """`space` maps names to the values that they take, or is a list of such mappings."""
    parts = [space] if isinstance(space, Mapping) else space
    if not isinstance(parts, list | tuple) or not parts or not all(isinstance(p, Mapping) for p in parts):
        raise ArgumentError(f"space must be a dict of lists, as in dict(BM=[64, 128]), got {space!r:.60}")
    found: dict[Any, Settings] = {}
    fixed = {
        "backend",
        "target",
        "sync",
        *(parameter.name for parameter in run_time_parameters(kernel.source)),
    }
    constants = {p.name for p in kernel.source.signature.parameters.values() if p.kind is p.KEYWORD_ONLY}
    for part in parts:
        check_keywords(kernel.source, map(str, part))
        if refused := sorted(set(part) & fixed - constants):
            raise ArgumentError(f"only constants and schedule options can vary, and {refused[0]} cannot")
        axes = {name: given if is_axis(given) else [given] for name, given in part.items()}
        if not 0 < (count := math.prod(map(len, axes.values()))) <= MOST_CANDIDATES:
            raise ArgumentError(f"a space must have 1 to {MOST_CANDIDATES} configurations, got {count}")
        for chosen in itertools.product(*axes.values()):
            settings = dict(zip(axes, map(plain, chosen), strict=True))
            Options(**{name: value for name, value in settings.items() if name not in constants})
            found.setdefault(value_key(sorted(settings.items())), settings)
    return list(found.values())


def is_axis(value: Any) -> bool:
    """A tuple is one value, such as a tile's shape."""
    return isinstance(value, list | range)


def with_extents(examples: Iterable[Any], size: Any) -> list[Any]:
    """Gives lengths to the named extents of specs: one number for all of them, or a dict by name."""
    examples = list(examples)
    names = [extent for e in examples if isinstance(e, Spec) for extent in e.shape if isinstance(extent, str)]
    if not names:
        raise ArgumentError(
            'sizes needs specs with named extents, as in te.spec(("N", "N"), te.float16), '
            "or a function from a size to the arguments"
        )
    lengths = size if isinstance(size, Mapping) else dict.fromkeys(names, size)
    if set(lengths) != set(names) or not all(
        isinstance(n, Integral) and int(n) > 0 for n in lengths.values()
    ):
        wanted = ", ".join(dict.fromkeys(names))
        raise ArgumentError(
            f"a size must be a whole number above 0, or a dict of one for {wanted}, got {size!r}"
        )
    return [
        replace(e, shape=tuple(int(lengths.get(extent, extent)) for extent in e.shape))
        if isinstance(e, Spec)
        else e
        for e in examples
    ]


def library_entry(kernel: Kernel) -> Entry | None:
    entry = LIBRARY.get(kernel.source.name)
    return entry if entry and entry.kernel.source.function is kernel.source.function else None


def usual_extents(kernel: Kernel) -> dict[str, int]:
    """The named extents of a library kernel's usual problem. Any other kernel has none."""
    entry = library_entry(kernel)
    return dict(zip(entry.extents, entry.shape, strict=True)) | entry.derived(*entry.shape) if entry else {}


def caller(
    kernel: Kernel, args: Sequence[Any], fixed: Mapping[str, Any], space: Sequence[Settings]
) -> Caller:
    """A constant that has no default takes its first value in the space, where settings leave it out."""
    required = {p.name for p in kernel.source.signature.parameters.values() if p.default is p.empty}
    first = {name: value for name, value in space[0].items() if name in required - set(kernel.defaults)}
    return lambda settings: Kernel.bind(kernel, args, {**first, **fixed, **settings})


def make_case(
    kernel: Kernel,
    call_with: Caller,
    space: Sequence[Settings],
    check: bool | Sequence[str] = True,
    size: float | None = None,
    *,
    keywords: Mapping[str, Any] | None = None,
    for_later: bool = False,
    only: Settings | None = None,
) -> Case:
    """It copies the tensors and runs the front end, so nothing that the user does later matters.

    `keywords` are the call's own. `for_later` checks for later calls' data too. `only` is the one to try.
    """
    call = call_with({})
    standard, *candidates = (_candidate(kernel, call_with(settings), settings) for settings in ({}, *space))
    if not any(each.compiled for each in candidates):
        compile_for(kernel, call_with(space[0]))  # raises the first error, at its line
    compilations = [each.compiled for each in (standard, *candidates) if each.compiled]
    written = sorted({position for compiled in compilations for position in compiled.written})
    with_data = [replace(v, has_data=True) if isinstance(v, Tensor) else v for v in call.values]
    replace(call, values=tuple(with_data)).check_runnable(written)
    problem = Problem(kernel.source.name, _label(kernel, call), size)
    outputs = Outputs(written, _never_read(call, compilations, written), _checked(call, written, check))
    snapshot, modules = Snapshot.of(call), {id(each.graph): each.graph.module for each in compilations}
    trials = plan_trials(snapshot, list(modules.values()), written, for_later)
    given = call.by_parameter(kernel.source, call.values)
    tensors = [name for name, value in given.items() if isinstance(value, Tensor | tuple)]
    fixed = {name: plain(v) for name, v in (keywords or {}).items() if name not in (*tensors, "backend")}
    tried = candidates if only is None else [_candidate(kernel, call_with(only), only)]
    return Case(
        problem, snapshot, tried, standard.compiled, outputs, timing_device(call), trials, fixed, candidates
    )


def compile_for(kernel: Kernel, call: Call) -> CompiledKernel:
    """It raises if the kernel forbids the way in which these tensors overlap."""
    compiled = kernel.compile_call(call)
    check_disjoint(compiled.graph.disjoint, call)
    return compiled


def _candidate(kernel: Kernel, call: Call, settings: Settings) -> Candidate:
    latest = kernel.latest
    try:
        return Candidate(settings, compile_for(kernel, call))
    except (CompileError, ArgumentError) as error:
        return Candidate(settings, None, error.message)
    finally:
        kernel.latest = latest


def _never_read(call: Call, compilations: Sequence[CompiledKernel], written: Sequence[int]) -> list[int]:
    rights = {compiled.graph.module.region.ops[0].attrs["privileges"] for compiled in compilations}
    return [
        position
        for position in written
        if all(each[position] in ("write", "none") for each in rights)
        and position not in alias_numbers(call.values)
    ]


def _checked(call: Call, written: list[int], check: bool | Sequence[str]) -> list[int]:
    if isinstance(check, bool):
        return written if check else []
    names = [call.names[position] for position in written]
    if unknown := [name for name in check if name not in names]:
        raise ArgumentError(f"check can name the outputs {', '.join(names)}, got {unknown[0]!r}")
    return [position for position in written if call.names[position] in check]


def timing_device(call: Call) -> driver.Device | None:
    if call.backend == "cuda":
        driver.require_gpu()
    if call.backend not in (None, "cuda") or driver.why_unavailable():
        return None
    device = driver.default_device() if call.device is None else driver.device(call.device)
    return device if device.runs(choose_target(call)) else None


def _named_extents(kernel: Kernel, call: Call) -> dict[str, int]:
    extents: dict[str, int] = {}
    for name, value in call.by_parameter(kernel.source, call.values).items():
        wanted = kernel.source.signature.parameters[name].annotation
        if isinstance(wanted, Spec) and isinstance(value, Tensor) and not value.descriptor:
            extents |= {s: n for s, n in zip(wanted.shape, value.shape, strict=False) if isinstance(s, str)}
    return extents


def _label(kernel: Kernel, call: Call) -> str:
    tensors = {name: v for name, v in zip(call.names, call.values, strict=True) if isinstance(v, Tensor)}
    extents, entry = _named_extents(kernel, call), library_entry(kernel)
    words = [f"{name}={extents[name]}" for name in (entry.extents if entry else extents) if name in extents]
    words = words or [f"{name}[{', '.join(map(str, tensor.shape))}]" for name, tensor in tensors.items()]
    return ", ".join([" ".join(words), *dict.fromkeys(tensor.dtype.name for tensor in tensors.values())])
