"""Runs the Thread IR of one block, or of one cluster.

`program` turns ops into closures over warp batches (`state`, sized by `batches`), and `scheduler` interleaves
those. `control` has branches and loops, and `intrinsics/` every other op. Memory comes from `sim.checked`,
and atomics from `sim.concurrent`.
"""
