"""Runs candidates in a child process, where a hang or a fault costs only that candidate.

`session` is the parent's side, `rig` the child's, and `snapshot` the arguments that they share.
It imports `runtime`, `sim` and the rest of `bench`.
"""
