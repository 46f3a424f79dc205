"""What compiled IR shows about a kernel, without running it: plain data for the explorer, and diagnostics.

`reports` gathers the figures for one `subject`, `diagnose` adds the diagnostics, and `explorable` says what
the explorer asks for. `memory`, `barriers`, `registers`, `occupancy`, `time` and `mesh` compute them;
`checks` words them, and `paths` finds and prices what misses a fast path. They share `walker`, which runs
index arithmetic, `effects`, which sorts ops by what the op table declares, and `places`.

It may import `passes` and the layers below, but not `sim` or `codegen`.
"""
