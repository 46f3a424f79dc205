"""What compiled IR shows about a kernel, without running it: plain data for the explorer, and diagnostics.

`diagnose.Analysis` gathers the results for one `subject`, and `explorable` says what the explorer asks for.
`memory`, `barriers`, `registers`, `occupancy`, `time` and `mesh` compute them, and `checks` words them. They
share `walker`, which runs index arithmetic, and `effects`, which sorts ops by what the op table declares.

It may import `passes` and the layers below, but not `sim` or `codegen`.
"""
