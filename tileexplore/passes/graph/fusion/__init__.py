"""Tile loop fusion. `fuse.py` runs its four steps: discover, problem, plan and rewrite.

It imports `ir` and `simplify`. docs/fusion.md explains the costs.
"""
