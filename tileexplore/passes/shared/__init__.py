"""Shared memory: each buffer's swizzle and place, each access's instruction, and the barriers between them.

It imports `layouts`, and the target's bank rule.
"""
