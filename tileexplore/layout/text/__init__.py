"""Layouts as other tools print them: CuTe, Composable Kernel and Triton.

It imports `linear` and the rest of `layout`, and none of those tools.
"""
