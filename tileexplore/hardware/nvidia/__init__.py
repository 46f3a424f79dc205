"""NVIDIA's chips, their bank rule, and their tensor-core instructions with the fragments of each.

It imports the rest of `hardware`, but not the list of all targets.
"""
