"""Decides whether a configuration is right: the data to try, the tolerance, and races between tiles.

`judge` is the way in. It imports `ir`, `sim.reference`, `runtime` and the rest of `bench`.
"""
