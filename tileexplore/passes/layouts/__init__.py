"""Which thread holds which element of each tile, and the ops that move elements between threads.

`infer_layouts` decides, and the `expand_` passes cut ops to suit. It imports `linear` and `schedule`.
"""
