"""The mesh model: a discrete-event prediction of a kernel that spans GPUs, from its Schedule IR.

`sites` finds where blocks communicate, `program` prints the code between as Python, and `cost` prices it.
`engine` keeps the clock; `transfers`, `flags` and `collectives` handle the sites; `deadlock` says who is
stuck. `model.predict` joins them and gives a `trace`. It may import the rest of `analysis`, which does not
import it.
"""
