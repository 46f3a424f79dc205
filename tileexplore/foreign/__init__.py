"""Kernels that another compiler makes: Triton, CUDA C++ and PTX.

`triton/`, `cuda/` and `ptx` each subclass `kernel`. They turn a `call` into a `program`, which is PTX and a
cubin with their ties to the source, and a launch of it. `gpu` or `simulating` runs that on the `memory` of
the call. `compiled` is what users hold, and `explorable` what the explorer does. `analysis/` counts what a
run did.
"""
