"""Sweeps of Triton, CUDA and PTX kernels.

`sweep` compiles, checks and reports each configuration. `rig` runs them in the worker that has the GPU.
"""
