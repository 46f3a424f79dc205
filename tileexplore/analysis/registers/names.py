"""The user's name for each tile of Tile IR, and for a register that an instruction of the SASS writes."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from tileexplore.analysis.effects import LOADS, PRODUCTS
from tileexplore.analysis.registers.liveness import Liveness, registers_of
from tileexplore.errors import Location
from tileexplore.ir.core import Op, Value

OTHERS = "addresses and scalars"
_NO_NAMES = ("", "_")
# The kinds of op, and the SASS that each becomes.
_KINDS = {**dict.fromkeys(LOADS, "load"), **dict.fromkeys(PRODUCTS, "product"), "arith.cast": "cast"}
_OPCODES = {
    "scalar": re.compile("S2R|LDC|P2R"),
    "integer": re.compile("V?I(MAD|ADD|ABS|MNMX)|LEA|SHF$|LOP3|SGXT|BMSK"),
    "product": re.compile(".*MMA"),
    "load": re.compile("LD"),
    "cast": re.compile("[FI]2[FI]"),
}


def tile_names(liveness: Liveness) -> dict[Value, str]:
    """Its own; or that of the tile which it becomes or is made from; or words for where it comes from."""
    becomes: dict[Value, str] = {}
    for tile in reversed(liveness.defined_by):
        if tile.is_tile:
            later = _successor(liveness, tile) if tile.name in _NO_NAMES else None
            becomes[tile] = becomes.get(later, "") if later else tile.name
    names = {tile: _origin(liveness, tile) if name in _NO_NAMES else name for tile, name in becomes.items()}
    for loop in (op for op in reversed(liveness.steps) if op.name == "scf.for"):
        for *carried, yielded in zip(loop.region.params[1:], loop.results, loop.region.yielded, strict=True):
            names |= {tile: names[yielded] for tile in carried if yielded in names and not becomes[tile]}
    return names


def _origin(liveness: Liveness, tile: Value) -> str:
    op = liveness.defined_by[tile]
    if op.name in LOADS:
        memory = op.operand("tensor")
        if not memory.name and memory in liveness.defined_by and liveness.defined_by[memory].args:
            memory, *_ = liveness.defined_by[memory].args  # what it is a stage, a view or a peer's copy of
        buffer = memory.name.removesuffix("_shared").removesuffix("_stages")
        names = [f"tile of {buffer}"] if buffer not in ("", "tile") else []
    else:
        operands = () if op.name in PRODUCTS else op.args
        names = [arg.name for arg in operands if arg.is_tile and arg.shape == tile.shape and arg.name]
    return names[0] if names else f"line {op.loc.line}'s temporary" if op.loc else "temporary"


def _successor(liveness: Liveness, tile: Value) -> Value | None:
    """The next version of a tile: what its one user makes of it, and of no other tile of its size."""
    users = liveness.users[tile]
    if len(users) != 1 or len(users[0].results) != 1 or users[0].result.shape != tile.shape:
        return None
    operands = users[0].operands("acc") if users[0].name in PRODUCTS else users[0].args
    return users[0].result if [arg for arg in operands if arg.is_tile] == [tile] else None


class Writers:
    """Which tile an instruction writes. The SASS has only lines, so its opcode chooses among a line's ops."""

    def __init__(self, ops: Sequence[Op]) -> None:
        liveness = Liveness(ops)
        self._sizes: dict[tuple[object, str], Counter[str]] = defaultdict(Counter)  # by line and kind
        held = {span.tile for span in liveness.spans}
        for tile, name in reversed(tile_names(liveness).items()):
            op = liveness.defined_by[tile]
            if op.regions:
                continue
            kinds = [_KINDS.get(op.name, "other"), "any"]
            if tile.dtype.is_integer and tile in held:
                kinds.append("integer")
            for kind in kinds:
                sizes = self._sizes[line_of(op.loc), kind]
                sizes[name] = max(sizes[name], registers_of(tile) * (1 + (tile in held)))

    def name(self, opcode: str, loc: Location | None) -> str:
        kind = next((kind for kind, opcodes in _OPCODES.items() if opcodes.match(opcode)), "other")
        kinds = [kind] if kind in ("scalar", "integer") else [kind, "any"]
        found = next(filter(None, (self._sizes.get((line_of(loc), kind)) for kind in kinds)), None)
        return found.most_common(1)[0][0] if found else OTHERS


def line_of(loc: Location | None) -> object:
    return loc and tuple((each.file, each.line) for each in loc.chain())
