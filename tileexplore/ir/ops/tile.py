"""Ops that the Schedule and Tile stages add.

A ring is a row of stages that loads fill and matrix instructions drain. Each of its four steps takes
the stages in turn: acquire, commit, wait, release.
"""

from __future__ import annotations

from tileexplore.ir.ops.graph import ROW_ATTRS, copy_rule, dot_rule, move_rule, same_shape_rule
from tileexplore.ir.ops.table import OpInfo, legal_in

_OPS = [
    OpInfo(
        "sched.tile",
        "extents:int*",
        "",
        "A tile.grid, with the decisions on how it will run. The blocks of a `cluster` take consecutive "
        "indices, as many along each axis as `cluster_shape` says. Any more share those tiles' split loop. "
        "Tiles that wait for each other run `together`.",
        "block warps stages vector swizzle order persistent specialize sync cluster? cluster_shape? fused? "
        "together?",
        regions=1,
        stages="schedule",
    ),
    OpInfo("tile.block_id", "", "index:int", "The block's index in its launch."),
    OpInfo("tile.block_count", "", "count:int", "The number of blocks in the launch."),
    OpInfo(
        "tile.locate",
        "number:int extents:int*",
        "indices:int*",
        "The grid indices of the tile with this number. `order` is row, column, or the rows in a group.",
        "order",
    ),
    OpInfo(
        "tile.roles",
        "",
        "",
        "The compute warps run the first region. One thread of the producer runs the second, or all of "
        "them if it gathers. "
        "`registers` is each side's share, if they trade.",
        "producer_warps registers?",
        regions=2,
        ordered=True,
    ),
    OpInfo(
        "ring.new",
        "",
        "ring:handle",
        "A ring that `copy` (tma or cp.async) fills, with `bytes` a stage. Its mbarriers are at `offset`. "
        "With `cluster`, a stage is free once that many blocks have released it. Each of `sharers` is "
        "a number of them, and the stride of their ranks.",
        "copy stages bytes producer? cluster? sharers? offset?",
        ordered=True,
    ),
    OpInfo("ring.acquire", "ring:handle", "slot:int", "Waits for the next stage to be free.", ordered=True),
    OpInfo("ring.commit", "ring:handle", "", "Ends the copies into a stage.", ordered=True),
    OpInfo(
        "ring.wait",
        "ring:handle",
        "slot:int",
        "Waits for the next stage to be full. `pending` cp.async groups have been committed since its own.",
        "pending?",
        ordered=True,
    ),
    OpInfo("ring.release", "ring:handle", "", "Frees the oldest stage in use.", ordered=True),
    OpInfo(
        "ring.drain", "ring:handle", "", "Waits until every stage is free.", ordered=True, needs="clusters"
    ),
    OpInfo(
        "cluster.sum",
        "scratch:shared part:tile",
        "total:tile",
        "Adds the tiles of `blocks`, spread evenly over the cluster, in order of rank. Only the first gets "
        "the total. Its two mbarriers are at `offset`.",
        "blocks offset?",
        writes="scratch",
        ordered=True,
        needs="clusters",
    ),
    OpInfo(
        "tma.load",
        "buffer:shared tensor:global ring:handle slot:int origin:int*",
        "",
        "Starts the copy engine on a window of the buffer's shape. The ring's stage is full when it ends. "
        "With `multicast`, each of that many blocks, `stride` apart in rank, loads its share for them all.",
        "axes multicast? stride? evict_first?",
        reads="tensor",
        writes="buffer",
        needs="tma",
    ),
    OpInfo(
        "tile.cp_gather",
        "buffer:shared tensor:global indices:tile* mask:tile",
        "",
        "Starts to copy the elements that index tiles name into a ring's stage. The rest become 0.",
        f"ring producer? {ROW_ATTRS}",
        reads="tensor",
        writes="buffer",
        needs="cp.async",
    ),
    OpInfo(
        "tma.store",
        "buffer:shared tensor:global origin:int*",
        "",
        "Starts the copy engine on writing the buffer to a window; atomically, if it has a `combine`.",
        "axes combine?",
        reads="buffer",
        writes="tensor",
        rule=copy_rule,
        needs="tma",
    ),
    OpInfo(
        "tma.store_wait",
        "buffers:shared*",
        "",
        "The thread that started TMA stores waits until all but the last `pending` have read their buffers.",
        "pending",
        ordered=True,
        needs="tma",
    ),
    OpInfo(
        "tile.proxy_fence",
        "",
        "",
        "Lets TMA and wgmma see what threads wrote to shared memory, or to another `space`.",
        "space?",
        ordered=True,
    ),
    OpInfo(
        "tile.convert",
        "tile:tile",
        "result:tile",
        "The same elements in another layout.",
        rule=same_shape_rule,
    ),
    OpInfo(
        "tile.slice",
        "tile:tile",
        "part:tile",
        "A run along one axis; no element changes thread.",
        "axis start",
    ),
    OpInfo("tile.relabel", "tile:tile", "result:tile", "The same registers, taken as another shape."),
    OpInfo(
        "tile.shared.view",
        "buffer:shared",
        "view:shared",
        "The same bytes, taken as another shape, or `transposed`.",
        "transposed?",
    ),
    OpInfo(
        "tile.mma",
        "a:operand b:operand acc:tile",
        "result:tile",
        "acc + a @ b on the tensor cores: one step of mma.sync, or the start of a row of wgmma. "
        "If `fresh`, acc is zero and is not read.",
        "instruction fresh?",
        ordered=True,
        rule=dot_rule,
    ),
    OpInfo(
        "tile.mma_wait",
        "acc:tile buffers:shared*",
        "same:tile",
        "Waits for all but the last `pending` tile.mma to finish. Until then they may read `buffers`.",
        "pending",
        ordered=True,
        needs="wgmma",
    ),
    OpInfo(
        "tile.take_turn", "", "", "Waits until the warpgroup before has passed the turn on.", ordered=True
    ),
    OpInfo("tile.pass_turn", "", "", "Lets the next warpgroup take its turn.", ordered=True),
    OpInfo(
        "warp.reduce",
        "tile:tile",
        "partials:tile",
        "Combines along an axis within each warp, which leaves one element for each warp along it.",
        "axis combine",
    ),
    OpInfo(
        "block.reduce",
        "partials:tile",
        "result:tile",
        "Combines the warps' partial results, which every thread by now holds.",
        "axis combine",
    ),
    OpInfo(
        "warp.shuffle",
        "tile:tile index:value",
        "result:tile",
        "A tile.take in which no element leaves its warp.",
        "axis step",
        rule=move_rule,
    ),
    OpInfo(
        "block.shuffle",
        "buffer:shared index:value",
        "result:tile",
        "A tile.take from a tile in shared memory. With `flip`, each place is first XORed with that.",
        "axis step flip?",
        reads="buffer",
        rule=move_rule,
    ),
    OpInfo(
        "warp.scan",
        "tile:tile",
        "result:tile",
        "Running totals along an axis that lies within a warp; `exclusive` ones leave their own element out.",
        "axis combine exclusive?",
        rule=same_shape_rule,
    ),
    OpInfo(
        "trace.begin",
        "records:global",
        "",
        "In a traced twin, records the block's start. Its compute warps make `groups` roles. Only the chosen "
        "`blocks` record their marks: by default the first and the middle one.",
        "groups blocks?",
        ordered=True,
    ),
    OpInfo("trace.mark", "", "clock:int", "Reads the SM's clock.", ordered=True),
    OpInfo(
        "trace.record",
        "clocks:int*",
        "",
        "Records the readings of the role's marks, whose numbers count up from `first`.",
        "first producer",
        ordered=True,
    ),
    OpInfo("trace.end", "", "", "Records the role's end.", "producer", ordered=True),
]
OPS = legal_in("tile", _OPS)

# The ops at which a role may stand still, with the kind of span that each makes in a timeline.
WAIT_KINDS = {
    "ring.wait": "wait full",
    "ring.acquire": "wait free",
    "ring.drain": "wait free",
    "tile.mma_wait": "wait wgmma",
    "tile.take_turn": "wait turn",
    "tma.store_wait": "wait store",
    "tile.barrier": "wait barrier",
    "tile.wait": "wait load",
    **dict.fromkeys(("cluster.sum", "sync.wait", "sync.barrier"), "wait blocks"),
}
