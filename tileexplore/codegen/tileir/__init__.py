"""Graph IR to CUDA Tile IR, NVIDIA's language of whole tiles. Its assembler, tileiras, makes the schedule.

`prepare` outlines the grids. `writer` lowers each by the rules in `control`, `elementwise`, `tiles` and
`memory`, to the ops of `dialect`. `bytecode` encodes those, and `tools` runs NVIDIA's programs on the result.
"""
