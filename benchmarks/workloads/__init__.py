"""Kernels as first written, beside their peers: `python -m benchmarks.workloads [NAME ...]`."""
