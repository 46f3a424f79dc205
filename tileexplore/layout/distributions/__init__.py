"""Which thread holds each element of a tile: encodings, common patterns, and tensor cores' fragments.

It builds on `layout.descriptors`, and takes fragments from `hardware`.
"""
