"""LLVM for NVIDIA's chips. What LLVM has no word for is inline PTX, and ptxas makes the machine code."""
