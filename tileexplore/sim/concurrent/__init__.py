"""Blocks and ranks that run at the same time, and the order that their signals give.

running    machine, grid, spins, delivery
ordering   causality, flags
checking   memory, ledger, hosts
reporting  races, deadlocks, senders

It runs the blocks of `sim.thread` on the memory of `sim.checked`.
"""
