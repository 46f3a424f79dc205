"""Our own kernels in the explorer: the only part of it that may import the IR or `CompiledKernel`.

`kernel` is their `Explorable`. `report` adds the parts that take more than records, from the other files.
"""
