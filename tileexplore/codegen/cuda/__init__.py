"""Thread IR to CUDA C++, then through NVRTC to PTX, a cubin and SASS.

`printer` drives the files that print each kind of op, as calls of csrc/. It imports `ir` and below.
"""
