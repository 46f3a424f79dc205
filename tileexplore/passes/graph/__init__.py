"""Rewrites of what a kernel computes, before any choice of how: simplifying, isolating grids, fusing loops.

They import `ir`, and suit every code generator.
"""
