"""Layouts as other tools print them: CuTe, Composable Kernel, Triton and Gluon.

    recognise                        which of them a text is
    cute, cute_syntax, cute_tiled    shapes and strides; tiled copies and MMAs
    triton, ttgir, gluon             the call; MLIR's attributes, types and modules; Python's reprs
    triton_registers, triton_shared  what each encoding means, as the `bases` of a linear layout

It imports `linear` and the rest of `layout`, and none of those tools.
"""
