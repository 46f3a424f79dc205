"""Triton's kernels. `kernel` binds a call as its decorators would, and `compiling` needs no driver.

`lines` ties Triton's IR and PTX to the source, and `capture` takes the launches that other code makes.
Triton is optional, so each file imports it only when it is used.
"""
