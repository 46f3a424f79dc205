"""Graph IR to Schedule, Tile and Thread IR. `manager` has the list that orders the passes.

A file is named after its pass, and a folder after its phase: `graph`, `schedule`, `multiblock`, `pipelining`,
`layouts`, `shared`, `threads`. They import `lang` and below, and ask a target for features, never its name.
"""
