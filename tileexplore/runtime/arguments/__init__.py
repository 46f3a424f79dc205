"""Binds a call's arguments: tensors from NumPy, torch or DLPack, and `te.spec`.

`facts` finds what a compilation may assume of each. It imports `lang`, `ir`, the passes' options and the
driver, and not the kernel object.
"""
