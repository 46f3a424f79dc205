"""`compiled.export`: a kernel for programs that do not have tileexplore.

`files` writes the folder. For NVIDIA's chips `launcher` makes a C header and a C++ launcher: `checks` holds
its arguments to what was compiled, and `host` prints the host function. The `.h` files go into them as text.
`anonymous` takes the author's directory out of the machine code.
"""
