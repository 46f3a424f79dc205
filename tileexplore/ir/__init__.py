"""One SSA intermediate representation, shared by the Graph, Schedule, Tile and Thread stages.

`core` has ops and values, `ops/` the table that declares them, and `query/` the questions that passes and
analyses ask. The rest build, rewrite, print, parse, verify and run IR. It imports `hardware` and below.
"""
