"""Runs a compiled module through the CUDA driver: devices, launches, and copies of host arrays.

It imports `ir`, `hardware`, `codegen.cuda` and `runtime.arguments`, and not the kernel object.
"""
