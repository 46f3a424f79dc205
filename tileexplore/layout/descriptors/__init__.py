"""Transforms, the adaptors and descriptors that chain them, and coordinates that move through those.

It imports `linear` and the top modules of `layout`.
"""
