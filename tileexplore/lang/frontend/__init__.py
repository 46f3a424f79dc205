"""Turns a function's syntax tree into Graph IR. `graph.py` is the way in.

`statements`, `expressions` and `calls` run compile-time code as Python, and inline the rest. `control` makes
run-time loops and branches, `pruning` drops unused results, and `narrowing` checks that integers fit.
It imports `ir` and the rest of `lang`.
"""
