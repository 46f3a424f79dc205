"""Thread IR to LLVM IR, and on to machine code through llvmlite.

The files here serve every family of chip. A family's folder has its `Family`, a printer for each of its own
intrinsics, and the reading of what LLVM makes. Only `child.py` imports llvmlite.
"""
