"""What the tests and the benchmarks share. It imports neither, and they do not import each other."""
