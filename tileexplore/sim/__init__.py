"""Runs kernels on the CPU.

reference   interprets Graph and Schedule IR, and so defines what a kernel computes
blocks      the same for one block at a time, for `te.replay`
simulator   runs Thread IR on one GPU with every check on, and `world` on several; both make `calls`
checked/    memory that finds races, and accesses that are out of bounds or uninitialized
thread/     the warps of a block, and what each op of Thread IR does
concurrent/ blocks and ranks that signal each other

It imports `ir`, the limits in `hardware`, and `lang.source` for the host's line. It must not import the
passes or any layout code, whose mistakes it is there to catch.
"""
