"""The choices that have an option, written down as attributes: warps, stages, instructions, copies, widths.

Later phases carry them out, and ask `matrix` how a dot is shared among warps. It imports `ir` and `hardware`.
"""
