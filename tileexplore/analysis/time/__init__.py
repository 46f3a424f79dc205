"""Predicted times on one GPU. `rates` describes the chip, and `prices` says what each op asks of its units.

`work` totals that over a launch, and `cost` turns the totals into seconds; `timeline` lays one block out in
time. `useful_flops` counts what the problem needs. It may import the rest of `analysis`, but not `mesh`.
"""
