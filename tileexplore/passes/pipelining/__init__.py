"""Overlapping loads, dots and the work between: rings of stages, a producer warp, asynchronous dots.

A pass decides a `LoopPlan`, and `expand` rewrites the loop by it. It imports `schedule`.
"""
