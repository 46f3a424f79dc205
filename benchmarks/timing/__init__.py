"""The data, fit and errors of the time model: `python -m benchmarks.timing`."""
