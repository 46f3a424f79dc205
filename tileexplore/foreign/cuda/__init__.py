"""CUDA C++ kernels. `kernel` binds a call, and `compiling` takes the source through NVRTC, with `headers`.

`text` finds functions, constants and statements in the source, and `edits` proposes changes to it.
"""
