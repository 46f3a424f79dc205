"""Which scalars decide what a block does to shared memory, and what those are computed from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from tileexplore.analysis.effects import LOADS, WINDOWED
from tileexplore.ir.core import Op, Value, definitions
from tileexplore.ir.query.memory import storage, written_storage
from tileexplore.ir.query.prune import controls


def shared_indices(op: Op) -> Sequence[Value]:
    if op.name == "tile.slot":
        return op.operands("index")
    return op.operands("origin") if op.name in WINDOWED and op.operand("tensor").space == "shared" else ()


def deciding(op: Op) -> Sequence[Value]:
    """The scalars that say how often its regions run, or where in shared memory it points."""
    return controls(op) if op.regions else shared_indices(op)


def sources(module: Op) -> Callable[[Sequence[Value]], set[Value]]:
    """A function from scalars to all that they are computed from, through loops, branches and launches."""
    inputs: dict[Value, list[Value]] = {result: list(op.args) for result, op in definitions([module]).items()}
    functions = {op.attrs["name"]: op for op in module.region.ops[:-1]}
    for op in module.walk():
        if op.name == "host.launch":
            params = functions[op.attrs["function"]].region.params
            for param, given in zip(params, op.operands("arguments"), strict=True):
                inputs.setdefault(param, []).append(given)
        elif op.name == "scf.if":
            for result, *ends in zip(op.results, *(region.yielded for region in op.regions), strict=True):
                inputs[result] = [*controls(op), *ends]
        elif op.name in ("scf.for", "scf.while"):
            for k in range(-len(op.results), 0):
                end, carried = op.regions[-1].yielded[k], [region.params[k] for region in op.regions]
                inputs.update((param, [op.operands("initial")[k], end]) for param in carried)
                inputs[op.results[k]] = [*controls(op), end, *carried]
            if op.name == "scf.for":
                inputs[op.region.params[0]] = list(controls(op))

    def closure(values: Sequence[Value]) -> set[Value]:
        found, waiting = set(), list(values)
        while waiting:
            if (value := waiting.pop()) not in found:
                found.add(value)
                waiting += inputs.get(value, ())
        return found

    return closure


def deciding_reads(module: Op) -> dict[Op, list[Op]]:
    """For each barrier under a condition that comes from memory that is written, the loads behind it."""
    written = written_storage([module])
    defined_by = definitions([module])
    for op in module.walk():
        if op.name.startswith("scf."):
            defined_by.update((param, op) for region in op.regions for param in region.params)
    found: dict[Op, list[Op]] = defaultdict(list)
    for op in module.walk():
        if op.name.startswith("scf.") and op.regions:
            barriers = [inner for inner in op.walk() if inner.name == "tile.barrier"]
            for read in _loads_behind(deciding(op), defined_by) if barriers else ():
                tensor = read.operand("tensor")
                for barrier in barriers if not tensor.is_global or storage(tensor) in written else ():
                    found[barrier].append(read)
    return found


def _loads_behind(values: Sequence[Value], defined_by: dict[Value, Op]) -> list[Op]:
    loads, seen, waiting = [], set(), list(values)
    while waiting:
        op = defined_by.get(waiting.pop())
        # A reduction passes through all the threads, so they agree on its result.
        if op is None or op in seen or op.name in ("block.reduce", "tile.shared.alloc"):
            continue
        seen.add(op)
        if op.name in LOADS:
            loads.append(op)
        waiting += [*op.args, *(value for region in op.regions for value in region.yielded)]
    return loads
