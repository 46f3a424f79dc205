"""Ops of every stage: modules, functions, control flow and elementwise arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore import dtypes
from tileexplore.ir.core import Op, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops.table import OpInfo, legal_in
from tileexplore.ir.types import BOOL, with_dtype


def _same_types(*groups: Sequence[Value]) -> bool:
    first, *rest = ([value.type for value in group] for group in groups)
    return all(types == first for types in rest)


def _for_rule(op: Op) -> str | None:
    if not op.region.params or not _same_types(
        *([v] for v in (*op.operands("start", "stop", "step"), op.region.params[0]))
    ):
        return "start, stop, step and the index need one type"
    if not _same_types(op.operands("initial"), op.region.params[1:], op.region.yielded, op.results):
        return "initial, carried, yielded and result values need the same types"
    return None


def _if_rule(op: Op) -> str | None:
    matches = _same_types(op.results, *(region.yielded for region in op.regions))
    return None if matches else "both branches must yield the results' types"


def _while_rule(op: Op) -> str | None:
    test, body = op.regions
    if [value.type for value in test.yielded] != [BOOL]:
        return "the first region must yield one bool"
    matches = _same_types(op.args, test.params, body.params, body.yielded, op.results)
    return None if matches else "initial, carried, yielded and result values need the same types"


def _elementwise_rule(op: Op) -> str | None:
    info, result = ELEMENTWISE[op.name], op.result
    shaped = [arg for arg in op.args if not arg.is_scalar]
    if any(with_dtype(arg.type, result.dtype) != result.type for arg in shaped):
        return "operands that are not scalars need the result's shape and layout"
    if not shaped and not result.is_scalar:
        return "scalar operands give a scalar"
    if op.name == "arith.select" and op.operand("condition").dtype is not dtypes.bool:
        return "the condition must be bool"
    dtype, *others = (arg.dtype for arg in (op.operands("a", "b") if op.name == "arith.select" else op.args))
    if any(other is not dtype for other in others) or dtype.kind not in info.kinds.split():
        return f"operands need one dtype, of kind {info.kinds}"
    if op.name == "arith.bitcast":
        return None if dtype.itemsize == result.dtype.itemsize else "the dtypes need equal sizes"
    expected = dtypes.bool if info.gives_bool else dtype
    return None if op.name == "arith.cast" or result.dtype is expected else f"the result must be {expected}"


def _operand_names(name: str) -> Sequence[str]:
    return ("condition", "a", "b") if name == "arith.select" else "abc"[: ELEMENTWISE[name].arity]


_OPS = [
    OpInfo("tile.module", "", "", "Holds the functions of one kernel.", "target?", regions=1, ordered=True),
    OpInfo(
        "tile.func",
        "",
        "",
        "The whole kernel, until Tile IR; from there, what one block of one launch runs.",
        "name privileges? fusion_groups? block? warps? stages? vector? swizzle? sync? specialize? threads? "
        "shared_bytes? cluster? mesh? wholes? together?",
        regions=1,
        ordered=True,
        stages="graph schedule tile",
    ),
    OpInfo("scf.yield", "values:any*", "", "Hands values back from a region."),
    OpInfo(
        "scf.for",
        "start:int stop:int step:int initial:value*",
        "final:value*",
        "Python's range loop; a step of 0 runs nothing. The region takes the index and carried values. "
        "A `persistent` one counts a block's tiles upwards, and a `remainder` follows a loop of pairs.",
        "persistent? split? fused? remainder?",
        regions=1,
        rule=_for_rule,
    ),
    OpInfo(
        "scf.if",
        "condition:bool",
        "values:value*",
        "Runs one of two regions. With `assumes`, both compute the same, and the first is the quicker.",
        "assumes?",
        regions=2,
        rule=_if_rule,
    ),
    OpInfo(
        "scf.while",
        "initial:value*",
        "final:value*",
        "Runs the second region while the first yields true. Both take the carried values.",
        regions=2,
        rule=_while_rule,
    ),
    *(
        OpInfo(
            name,
            " ".join(f"{operand}:value" for operand in _operand_names(name)),
            "result:value",
            f"Elementwise: {info.help}.",
            "width?" if name == "arith.cast" else "",
            rule=_elementwise_rule,
            same_layout=True,
        )
        for name, info in ELEMENTWISE.items()
    ),
]
OPS = legal_in("graph schedule tile thread", _OPS)
