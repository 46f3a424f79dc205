"""`te.kernel.autotune`: sweeps at a first call, and keeps the winner for each class of shapes.

It imports `runtime` and the rest of `bench`.
"""
