"""Running kernels on the CPU: the reference interpreter and the simulator."""
