"""From a kernel's source, its argument types and its constants to Graph IR."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tileexplore.errors import ArgumentError, CompileError
from tileexplore.ir.core import Op, Region, Value, definitions, free_values, walk
from tileexplore.ir.ops import read_from, written_to
from tileexplore.ir.ops.views import VIEW_OPS, arguments_behind
from tileexplore.ir.query.memory import facts_of
from tileexplore.ir.query.prune import controls
from tileexplore.ir.types import ScalarType, TensorType
from tileexplore.ir.verifier import verify
from tileexplore.lang.context import GraphBuilder, compiling
from tileexplore.lang.forms import Form, names_in_row, regroup
from tileexplore.lang.frontend.calls import Inliner
from tileexplore.lang.frontend.narrowing import with_range_checks
from tileexplore.lang.frontend.pruning import device_values, prune, reads_one_number
from tileexplore.lang.meshes import Hidden, MeshAxes, MeshState, Sharding
from tileexplore.lang.ops.atomics import with_old_values
from tileexplore.lang.ops.disjoint import Disjoint, disjoint_pairs
from tileexplore.lang.source.definition import KernelSource, capture
from tileexplore.lang.values import Tensor, Tile


@dataclass(frozen=True)
class Parameter:
    """What a compilation knows of one tensor or scalar among the positional arguments."""

    type: TensorType | ScalarType
    weak: bool = False  # a Python number, which takes the dtype of what it meets
    descriptor: Any = None  # the argument is a flat buffer, which the kernel sees through this
    mesh: MeshAxes | None = None  # of a symmetric or sharded tensor. The first has the space "mesh"
    sharding: Sharding | None = None
    form: Form | None = None  # of the argument that starts here, if that is None or a tuple


@dataclass(frozen=True)
class Graph:
    module: Op
    sources: tuple[KernelSource, ...]  # the kernel's, then each inlined helper's
    is_current: Callable[[], bool]  # whether all that was read from outside the kernel is unchanged
    hidden: tuple[Hidden, ...] = ()  # parameters after the kernel's own, which the runtime supplies
    disjoint: tuple[Disjoint, ...] = ()  # arguments that may not share memory


def build_graph(source: KernelSource, parameters: Sequence[Parameter], constants: Mapping[str, Any]) -> Graph:
    """A constant that is not given takes its default."""
    if source.is_stale:
        source = capture(source.function)
    declared = source.signature.parameters.values()
    names = [p.name for p in declared if p.kind is not p.KEYWORD_ONLY]
    forms = [parameter.form for parameter in parameters]
    if len(names) != (count := len(regroup(forms, parameters))):
        expected = f"{len(names)} arguments ({', '.join(names)})"
        raise ArgumentError(f"{source.name} takes {expected}, got {count}", source.loc)
    row = enumerate(names_in_row(names, forms))
    params = tuple(Value(_own_type(parameters, place), name) for place, name in row)
    mesh = _mesh_of(params, parameters)
    given = (
        Tile(value, parameter.weak) if value.is_scalar else Tensor.whole(value, parameter.descriptor)
        for value, parameter in zip(params, parameters, strict=True)
    )
    variables = dict(zip(names, regroup(forms, given), strict=True))
    chosen = _with_defaults(source, constants)
    with compiling() as builder:
        builder.mesh = mesh
        inliner = Inliner(builder)
        inliner.guards.adopt(tuple(chosen.values()))
        inliner.inline(source, source.node, variables | chosen)
        ops = _with_atomics(builder)
    is_current = inliner.guards.seal()
    disjoint = disjoint_pairs(builder, params)
    _share_alias_numbers(params, ops)
    if any(reads_one_number(op) for op in walk(ops)):
        _check_grids(ops, device_values(ops))
    ops = with_range_checks(ops, builder.narrowed)
    if mesh:
        mesh.keep_only(set(free_values(ops)))
        params += tuple(mesh.hidden.values())
    attrs: dict[str, Any] = {"name": source.name} | (mesh.attributes() if mesh else {})
    attrs["privileges"] = _privileges(params, ops, attrs.get("wholes", ()))
    function = Op("tile.func", attrs=attrs, regions=(Region(params, ops),), loc=source.loc)
    module = Op("tile.module", regions=(Region((), (function,)),), loc=source.loc)
    verify(module)
    return Graph(
        module,
        tuple(inliner.sources.values()),
        is_current,
        tuple(mesh.hidden if mesh else ()),
        disjoint,
    )


def _with_atomics(builder: GraphBuilder) -> tuple[Op, ...]:
    if not builder.atomics:
        return prune(builder.ops)
    compared = [atomic.expected for atomic in builder.atomics.values()]
    ops = prune(builder.ops, compared)
    return prune(with_old_values(ops, {*compared, *(arg for op in walk(ops) for arg in op.args)}))


def _share_alias_numbers(params: Sequence[Value], ops: Sequence[Op]) -> None:
    """Gives one number to each slice or choice, the arguments behind it, and all that those overlap."""
    groups: dict[Value, set[Value]] = {}
    for op in (op for op in walk(ops) if op.name in VIEW_OPS):
        tensors = [value for value in (*op.args, op.result) if value.is_global]
        aliases = {facts_of(tensor).alias for tensor in tensors} - {None}
        tensors += [param for param in params if param.is_global and facts_of(param).alias in aliases]
        group = set(tensors).union(*(groups.get(tensor, ()) for tensor in tensors))
        groups |= dict.fromkeys(group, group)
    for tensor, group in groups.items():
        alias = len(params) + next(place for place, param in enumerate(params) if param in group)
        tensor.type = replace(tensor.tensor, facts=replace(facts_of(tensor), alias=alias))


def _own_type(parameters: Sequence[Parameter], place: int) -> TensorType | ScalarType:
    """A symmetric tensor always has an alias number, by which passes tie its peers' copies to it."""
    type = parameters[place].type
    if isinstance(type, TensorType) and type.space == "mesh" and type.facts and type.facts.alias is None:
        return replace(type, facts=replace(type.facts, alias=len(parameters) + place))
    return type


def _mesh_of(params: tuple[Value, ...], parameters: Sequence[Parameter]) -> MeshState | None:
    if (axes := next((parameter.mesh for parameter in parameters if parameter.mesh), None)) is None:
        return None
    pairs = zip(params, parameters, strict=True)
    return MeshState(axes, params, {value: p.sharding for value, p in pairs if p.sharding is not None})


def _with_defaults(source: KernelSource, constants: Mapping[str, Any]) -> dict[str, Any]:
    declared = {p.name: p for p in source.signature.parameters.values() if p.kind is p.KEYWORD_ONLY}
    if unknown := [name for name in constants if name not in declared]:
        known = ", ".join(declared) or "none"
        raise ArgumentError(f"{source.name} has no constant {unknown[0]}; it has {known}", source.loc)
    if missing := [name for name, p in declared.items() if name not in constants and p.default is p.empty]:
        raise ArgumentError(f"{source.name} needs a value for the constant {missing[0]}", source.loc)
    return {name: constants.get(name, parameter.default) for name, parameter in declared.items()}


def _privileges(params: Sequence[Value], ops: Sequence[Op], wholes: Sequence[Any]) -> tuple[str, ...]:
    uses: dict[Value, set[str]] = defaultdict(set)
    defined_by = definitions(ops)
    for op in walk(ops):
        if op.name == "mesh.peer":
            uses[op.result] = uses[op.operand("tensor")]
        writes = "reduce" if "combine" in op.attrs else "write"
        for tensor, use in ((read_from(op), "read"), (written_to(op), writes)):
            for argument in arguments_behind(tensor, defined_by) if tensor else ():
                uses[argument].add(use)
    for whole, shard, _ in wholes:
        uses[params[shard]] |= uses[params[whole]]
        uses[params[whole]] = {"read", "write"}
    return tuple("readwrite" if len(uses[p]) > 1 else next(iter(uses[p]), "none") for p in params)


def _check_grids(ops: Sequence[Op], on_device: set[Value]) -> None:
    rule = (
        "must come from shapes, scalar arguments and arithmetic, but depend on a tile or a tensor's contents"
    )
    for op in walk(ops):
        if op.regions and not on_device.isdisjoint(controls(op)):
            if op.name == "tile.grid":
                raise CompileError(f"a grid's extents {rule}", op.loc)
            if any(inner.name == "tile.grid" for inner in op.walk()):
                raise CompileError(f"the conditions and bounds around a grid loop {rule}", op.loc)
