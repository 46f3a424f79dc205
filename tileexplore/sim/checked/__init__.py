"""Shared and global memory that checks each access: bounds, alignment, races and uninitialized reads.

It does not know what program runs. A machine makes a `History` for a launch, `Clocks` for a block and a
`Knowledge` for lanes that step together. Each load or store is then an `Access.issue` by a `Site`, which is a
name and a location. Nothing here imports `sim.thread`, or reads an op.
"""
