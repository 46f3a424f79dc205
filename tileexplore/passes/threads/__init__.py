"""Tile IR to Thread IR: tiles become arrays of registers, and windows become byte addresses.

Each op has a rule, marked `@lowers`. Those here serve every target; a family's own are in its folder.
It imports the earlier phases.
"""
