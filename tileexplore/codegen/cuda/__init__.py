"""The back end: Thread IR to CUDA C++, then through NVRTC to PTX, a cubin and SASS."""
