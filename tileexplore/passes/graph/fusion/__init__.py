"""Tile loop fusion. `fuse.py` runs its four steps: discover, problem, plan and rewrite."""
