"""Which of the compiler's paths a kernel took, read from its IR."""

from collections import Counter
from itertools import pairwise

PASSES = (
    "induction-variables",
    "coarsen",
    "speculate-loads",
    "contract-products",
    "split-k",
    "multicast",
    "prefetch",
    "prefetch-loads",
    "async-mma",
    "overlap-dots",
    "pair-iterations",
    "schedule-dots",
    "divide-by-invariants",
)
OPS = {
    "gather by the producer": lambda op: op.name == "tile.cp_gather" and op.attrs["producer"],
    "gather by cp.async": lambda op: op.name == "tile.cp_gather" and not op.attrs["producer"],
    "gather by vectors": lambda op: op.name == "tile.gather" and op.attrs["vector"] > 1,
    "scatter by vectors": lambda op: op.name == "tile.scatter" and op.attrs["vector"] > 1,
    "transposed stage": lambda op: op.name == "tile.shared.view" and op.attrs.get("transposed"),
    "vector by TMA": lambda op: op.name == "tma.load" and len(op.attrs["axes"]) == 1,
    "TMA store": lambda op: op.name == "tma.store" and "combine" not in op.attrs,
    "TMA reduction": lambda op: op.name == "tma.store" and "combine" in op.attrs,
    "multicast with a stride": lambda op: op.name == "tma.load" and op.attrs.get("stride", 1) > 1,
    "ping-pong": lambda op: op.name == "tile.take_turn",
}
ALL = (*PASSES, *OPS, "three or more dots", "shared stage")


def paths_taken(compiled):
    taken = {
        after.name
        for before, after in pairwise(compiled.lowering.steps("tile"))
        if after.name in PASSES and _outline(before.module) != _outline(after.module)
    }
    ops = list(compiled.module("tile").walk())
    taken.update(path for path, is_on_it in OPS.items() if any(map(is_on_it, ops)))
    if sum(op.name == "tile.dot" for op in compiled.module("graph").walk()) >= 3:
        taken.add("three or more dots")
    scheduled = list(compiled.module("schedule").walk())
    uses = Counter(arg for op in scheduled for arg in op.args)
    if any("copy" in op.attrs and uses[op.result] > 1 for op in scheduled):
        taken.add("shared stage")
    return taken


def _outline(module):
    return [(op.name, op.attrs) for op in module.walk()]
