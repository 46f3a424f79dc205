"""Ops of Thread IR: the host's part, then what one thread runs. CUDA is printed from these ops, and
the simulator runs them.

A value is a scalar or an array of registers, and elementwise ops take either. A memory op with n
addresses stands for n instructions, in order; a scalar address is one. A mask or fill may be a scalar.
Addresses are in bytes: int64 in global memory, int32 in shared memory.
"""

from __future__ import annotations

from math import prod

from tileexplore.ir.core import Op
from tileexplore.ir.ops.graph import PTX_ATTRS
from tileexplore.ir.ops.table import OpInfo, legal_in


def _vector_rule(op: Op) -> str | None:
    address, mask, last = op.args
    data = op.result if op.results else last
    if not mask.is_scalar and mask.length != address.length:
        return "it needs one mask for each address"
    expected = address.length * op.attrs.get("vector", 1)
    return None if data.length == expected else f"it moves {expected} elements, not {data.length}"


def _rows_rule(op: Op) -> str | None:
    data, rows = op.result if op.results else op.operand("data"), op.operand("address").length
    if any(not bound.is_scalar and bound.length != rows for bound in op.operands("low", "high")):
        return "it needs bounds for each address"
    if any(op.attrs[name] * data.dtype.itemsize % op.attrs["bytes"] for name in ("vector", "step")):
        return "its vectors and their step must be whole chunks"
    expected = rows * op.attrs["count"] * op.attrs["vector"]
    return None if data.length == expected else f"it moves {expected} elements, not {data.length}"


def _matrices_rule(op: Op) -> str | None:
    data, expected = (op.results or op.args)[-1], op.operand("address").length * op.attrs["count"] * 4
    return None if data.length * data.dtype.itemsize == expected else f"it moves {expected} bytes a thread"


def _strided_rule(op: Op) -> str | None:
    shape, strides = op.attrs["shape"], op.attrs["strides"]
    if len(shape) != len(strides) or prod(shape) != op.result.length:
        return "shape must match the strides and the result's length"
    last = op.attrs["offset"] + sum(
        (extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)
    )
    return "it reads past the array" if op.args and last >= op.operand("array").length else None


def _mma_rule(op: Op) -> str | None:
    m, n = op.attrs["tiles"]
    fits = [value.length * value.dtype.itemsize for value in op.args] == [16 * m, 8 * n, 16 * m * n]
    return None if fits else "each tile has 16 bytes of a, 8 of b and 16 of acc"


def _mfma_rule(op: Op) -> str | None:
    (m, n), (a, b, acc) = op.attrs["tiles"], op.args
    run = 1 if a.dtype.itemsize == 4 else 8 // a.dtype.itemsize
    fits = [a.length, b.length, acc.length] == [run * m, run * n, op.attrs["extent"] ** 2 // 64 * m * n]
    return None if fits else "each tile has 8 bytes or one float32 of a and of b, and a 64th of acc"


def _dpas_rule(op: Op) -> str | None:
    (m, n), (a, b, acc) = op.attrs["tiles"], op.args
    fits = [a.length * a.dtype.itemsize, b.length * b.dtype.itemsize, acc.length] == [
        16 * m,
        32 * n,
        8 * m * n,
    ]
    return None if fits else "each tile has 16 bytes of a, 32 of b and 8 elements of acc"


HOST_OPS = [
    OpInfo(
        "host.func",
        "",
        "",
        "What the CPU runs. It takes the kernel's arguments, and holds scalar code and launches.",
        "name privileges? fusion_groups? mesh? wholes?",
        regions=1,
        ordered=True,
        stages="tile thread",
    ),
    OpInfo("host.address", "tensor:global", "address:int", "The address of the element at index 0."),
    OpInfo("host.stride", "tensor:global", "stride:int", "The stride of one axis, in elements.", "axis"),
    OpInfo(
        "host.tensor_map",
        "tensor:global",
        "map:handle",
        "A tiled TMA descriptor with zero fill. `axes` orders all the tensor's axes, contiguous first, and "
        "`box` follows it. `swizzle` is 0, 32, 64 or 128 bytes. A map for slices has only the box's axes, "
        "of which those `sliced` are 2**30 long, and then two that add an offset: by 16 bytes, and by 2**34.",
        "axes box swizzle sliced? flushes?",
        needs="tma",
    ),
    OpInfo(
        "host.resident_blocks",
        "",
        "count:int",
        "Blocks of a function that the GPU holds at once.",
        "function",
        stages="tile thread",
    ),
    OpInfo(
        "host.launch",
        "blocks:int arguments:any*",
        "",
        "Runs a function on a row of blocks, after earlier launches. With no blocks it does nothing.",
        "function",
        ordered=True,
        stages="tile thread",
    ),
]

REGISTER_OPS = [
    OpInfo(
        "thread.func",
        "",
        "",
        "What one thread runs. It takes scalars and tensor maps. `buffers` lists (name, offset, bytes) in "
        "shared memory; `min_blocks` is the second figure of __launch_bounds__; `cluster` consecutive "
        "blocks run as a cluster. With `together`, blocks wait for each other, so all must be resident.",
        "name threads shared_bytes buffers min_blocks? cluster? together?",
        regions=1,
        ordered=True,
    ),
    OpInfo("thread.id", "", "index:int", "The thread's index in its block."),
    OpInfo("thread.warp_id", "", "index:int", "The warp's index, in a form that ptxas knows to be uniform."),
    OpInfo("thread.block_id", "", "index:int", "The block's index in its launch."),
    OpInfo("thread.block_count", "", "count:int", "The number of blocks in the launch."),
    OpInfo("thread.shared_base", "", "address:int", "Where shared memory starts: a multiple of 1024."),
    OpInfo("thread.elect", "", "chosen:bool", "True in one lane of a whole warp (elect.sync).", ordered=True),
    OpInfo(
        "thread.read",
        "",
        "word:int",
        "A special `register`, read here: clock (the SM's cycles), globaltimer_lo (nanoseconds) or smid.",
        "register",
        ordered=True,
    ),
    OpInfo("thread.splat", "value:scalar", "array:array", "An array with one value in every register."),
    OpInfo("thread.undefined", "", "array:array", "Registers that a wgmma will overwrite.", ordered=True),
    OpInfo(
        "thread.iota",
        "",
        "array:array",
        "Constants: offset + sum(index * stride), for each index of `shape` in row-major order.",
        "shape strides offset",
        rule=_strided_rule,
    ),
    OpInfo(
        "thread.view",
        "array:array",
        "result:value",
        "The registers that a thread.iota with these attributes would number. It may give one scalar.",
        "shape strides offset",
        rule=_strided_rule,
    ),
    OpInfo(
        "thread.settle",
        "number:int",
        "same:int",
        "An int32 as it is. The code generator's compiler may not work it out again where it is used.",
    ),
    OpInfo("thread.concat", "parts:value*", "array:array", "Arrays or scalars, end to end."),
    OpInfo(
        "thread.reduce",
        "array:array",
        "result:array",
        "Cuts the array into as many equal runs as the result has registers, and combines each in order.",
        "combine",
    ),
    OpInfo(
        "thread.scan", "array:array", "result:array", "Running totals within runs of `run`.", "combine run"
    ),
    OpInfo(
        "thread.print", "numbers:scalar*", "", "Prints `parts` around the numbers.", "parts", ordered=True
    ),
    OpInfo(
        "cvt.satfinite", "data:value", "result:value", "float32 to the nearest finite 8-bit float, or NaN."
    ),
    OpInfo("thread.ptx", "operands:array*", "result:array", "A tile.ptx, on whole packs.", PTX_ATTRS),
    OpInfo("counter.new", "", "counter:handle", "A thread's own uint32, at 0.", ordered=True),
    OpInfo("counter.next", "counter:handle", "count:int", "Gives the count, then adds 1.", ordered=True),
    OpInfo(
        "shfl.sync",
        "data:value lane:int",
        "result:value",
        "Each register's value in another lane of a whole warp. With `mode=xor` the operand "
        "is XORed with the thread's own lane; with `mode=index` it is the lane.",
        "mode",
        ordered=True,
    ),
    OpInfo(
        "setmaxnreg",
        "",
        "",
        "Shrinks or grows a warpgroup's registers to `count`.",
        "count grow",
        ordered=True,
        needs="setmaxnreg",
    ),
]

MEMORY_OPS = [
    *(
        info
        for space in ("global", "shared")
        for info in (
            OpInfo(
                f"ld.{space}",
                "address:value mask:value fill:scalar",
                "data:value",
                "Reads `vector` elements (up to 16 bytes, aligned) at each address, or `fill` if masked off.",
                "vector",
                reads="address",
                rule=_vector_rule,
            ),
            OpInfo(
                f"st.{space}",
                "address:value mask:value data:value",
                "",
                "Writes `vector` elements (up to 16 bytes, aligned) at each address not masked off.",
                "vector",
                writes="address",
                rule=_vector_rule,
            ),
            OpInfo(
                f"red.{space}",
                "address:value mask:value data:value",
                "",
                "Atomically combines one element into each address not masked off, by `combine`. Floats "
                "in global memory can be added `vector` at a time (up to 16 bytes, aligned). "
                "With `scope=system` it is atomic for other GPUs too.",
                "combine scope? vector?",
                writes="address",
                rule=_vector_rule,
            ),
        )
    ),
    OpInfo(
        "ld.unaligned",
        "address:value low:value high:value fill:scalar",
        "chunks:array",
        "Reads a row at each address, which is a multiple of `align`: `count` vectors of `vector` elements, "
        "`step` elements apart. Those before `low` or from `high` on, counted from the address, are `fill`. "
        "A whole warp runs it, in aligned chunks of `bytes`.",
        "vector count step align bytes",
        reads="address",
        rule=_rows_rule,
    ),
    OpInfo(
        "ld.realign",
        "chunks:array",
        "data:array",
        "Waits for an ld.unaligned, and shifts its elements into place. Nothing else may read its chunks.",
        ordered=True,
    ),
    OpInfo(
        "st.unaligned",
        "address:value low:value high:value data:array",
        "",
        "Writes the elements that ld.unaligned would read. Each run of `lanes` lanes must hold neighbouring "
        "vectors of one row, since they fill each other's chunks.",
        "vector count step align bytes lanes",
        writes="address",
        rule=_rows_rule,
    ),
    OpInfo(
        "atom.global",
        "address:value mask:value data:value expected:value",
        "old:value",
        "A red.global that gives what each held, or 0 if masked off. `update` may be set or cas too.",
        "update scope?",
        writes="address",
    ),
    OpInfo(
        "ldmatrix",
        "address:value",
        "data:array",
        "`count` 8x8 matrices of 16-bit elements an address. Lanes 8i to 8i + 7 point at matrix i's rows.",
        "count transpose",
        reads="address",
        rule=_matrices_rule,
        needs="ldmatrix",
    ),
    OpInfo(
        "stmatrix",
        "address:value data:array",
        "",
        "The reverse of ldmatrix.",
        "count transpose",
        writes="address",
        rule=_matrices_rule,
        needs="stmatrix",
    ),
    OpInfo(
        "cp.async",
        "target:value source:value mask:value valid:value",
        "",
        "Unless masked off, starts to copy `valid` bytes, and zeros up to `bytes` (4, 8 or 16).",
        "bytes",
        reads="source",
        writes="target",
        needs="cp.async",
    ),
    OpInfo(
        "cp.async.commit",
        "",
        "",
        "Closes this thread's open copies into a group.",
        ordered=True,
        needs="cp.async",
    ),
    OpInfo(
        "cp.async.wait",
        "",
        "",
        "Waits until at most `pending` groups are unfinished.",
        "pending",
        ordered=True,
        needs="cp.async",
    ),
    OpInfo(
        "bar.sync",
        "",
        "",
        "Waits until `threads` threads are at barrier `id`. `space=shared` orders no other memory.",
        "id threads space?",
        ordered=True,
    ),
    OpInfo("bar.arrive", "", "", "Counts towards a bar.sync, and goes on.", "id threads", ordered=True),
    OpInfo("bar.warp.sync", "", "", "Orders the memory accesses of one warp's lanes.", ordered=True),
    OpInfo(
        "fence.proxy.async",
        "",
        "",
        "Lets TMA and wgmma see this thread's earlier writes to shared memory (mbarrier.init too). With "
        "`space=global`, it lets TMA see the writes to global memory that are ordered before this thread.",
        "space?",
        ordered=True,
    ),
    OpInfo(
        "mbarrier.init",
        "address:int",
        "",
        "Makes 8 bytes a barrier for `count` arrivals.",
        "count",
        writes="address",
    ),
    OpInfo(
        "mbarrier.arrive",
        "address:int",
        "",
        "Arrives, having first told the barrier to expect `bytes` more, if given.",
        "bytes?",
        ordered=True,
    ),
    OpInfo(
        "cp.async.arrive",
        "address:int",
        "",
        "Arrives at an mbarrier once this thread's earlier copies have landed, and goes on meanwhile.",
        ordered=True,
        needs="cp.async",
    ),
    OpInfo(
        "mbarrier.wait",
        "address:int parity:int",
        "",
        "Waits until the current phase's parity differs from this one. A new barrier's is 0. With "
        "`cluster` it also sees the writes that other blocks have published.",
        "cluster?",
        ordered=True,
    ),
    OpInfo(
        "cp.bulk.load",
        "target:int map:handle barrier:int coordinates:int*",
        "",
        "TMA: starts to copy a box to shared memory, and counts its bytes off at the barrier. "
        "Coordinates are int32, contiguous axis first. With `evict_first`, L2 drops its lines before others.",
        "evict_first?",
        writes="target",
        needs="tma",
    ),
    OpInfo(
        "cp.bulk.multicast",
        "target:int map:handle barrier:int receivers:int coordinates:int*",
        "",
        "A cp.bulk.load into each block of the cluster whose rank is a set bit of `receivers`, at the same "
        "addresses.",
        "evict_first?",
        writes="target",
        needs="clusters",
    ),
    OpInfo(
        "cp.bulk.store",
        "source:int map:handle coordinates:int*",
        "",
        "TMA: starts to copy a box from shared memory, or to `combine` it atomically: add, min or max.",
        "combine?",
        reads="source",
        writes="map",
        needs="tma",
    ),
    OpInfo(
        "prefetch.tensormap",
        "map:handle",
        "",
        "Brings a tensor map into TMA's cache.",
        ordered=True,
        needs="tma",
    ),
    OpInfo(
        "cp.bulk.commit",
        "",
        "",
        "Closes this thread's open TMA stores into a group.",
        ordered=True,
        needs="tma",
    ),
    OpInfo(
        "cp.bulk.wait",
        "",
        "",
        "Waits until at most `pending` groups have yet to read their shared memory.",
        "pending",
        ordered=True,
        needs="tma",
    ),
]

MATRIX_OPS = [
    OpInfo(
        "mma.sync",
        "a:array b:array acc:array",
        "result:array",
        "An m16n8 product, 32 bytes deep, for each of `tiles` = (m, n): acc[j + n * i] += a[i] @ b[j].",
        "tiles",
        ordered=True,
        rule=_mma_rule,
        needs="mma.sync",
    ),
    OpInfo(
        "mfma",
        "a:array b:array acc:array",
        "result:array",
        "AMD's product of square tiles, of `extent` 16 or 32, for each of `tiles` = (m, n): "
        "acc[i + m * j] += a[i] @ b[j]. float32 is exact.",
        "tiles extent",
        ordered=True,
        rule=_mfma_rule,
        needs="mfma",
    ),
    OpInfo(
        "dpas",
        "a:array b:array acc:array",
        "result:array",
        "Intel's product of 8 rows by 16 columns, 32 bytes deep, for each of `tiles` = (m, n): "
        "acc[i + m * j] += a[i] @ b[j].",
        "tiles",
        ordered=True,
        rule=_dpas_rule,
        needs="dpas",
    ),
    OpInfo(
        "wgmma.fence",
        "registers:array*",
        "same:array*",
        "Must come between ordinary writes of these registers and a wgmma that uses them.",
        ordered=True,
        needs="wgmma",
    ),
    OpInfo(
        "wgmma.mma",
        "a:value b:int acc:array",
        "result:array",
        "Starts an m64nN product of `dtype`, 32 bytes deep, which adds to (or will `overwrite`) the n / 2 "
        "registers of acc from `offset`. b is a uint64 descriptor; a is one too, or 16 bytes. A transposed "
        "operand is contiguous along m or n. float32 stands for tf32.",
        "n dtype offset transpose_a transpose_b overwrite?",
        reads="b",
        ordered=True,
        needs="wgmma",
    ),
    OpInfo(
        "wgmma.commit", "", "", "Closes the open wgmma operations into a group.", ordered=True, needs="wgmma"
    ),
    OpInfo(
        "wgmma.wait",
        "registers:array*",
        "same:array*",
        "Waits until at most `pending` groups are unfinished. Until then, their registers are wgmma's.",
        "pending",
        ordered=True,
        needs="wgmma",
    ),
]

CLUSTER_OPS = [
    OpInfo(
        "cluster.sync",
        "",
        "",
        "Waits for every thread of the cluster, and sees the mbarriers that they have initialized.",
        ordered=True,
    ),
    OpInfo(
        "cluster.map",
        "address:int rank:int",
        "mapped:int",
        "The cluster-wide address of a shared byte of the block with this rank (mapa).",
    ),
    OpInfo(
        "cluster.arrive",
        "mapped:int",
        "",
        "Arrives at an mbarrier of any block of the cluster. With `publish`, the block's earlier writes "
        "to its own shared memory go with it.",
        "publish?",
        ordered=True,
    ),
    OpInfo(
        "ld.cluster",
        "mapped:value mask:value fill:scalar",
        "data:value",
        "An ld.shared from any block of the cluster.",
        "vector",
        reads="mapped",
        rule=_vector_rule,
    ),
]

OPS = legal_in("thread", [*HOST_OPS, *REGISTER_OPS, *MEMORY_OPS, *MATRIX_OPS])
OPS += legal_in("thread", CLUSTER_OPS, needs="clusters")
