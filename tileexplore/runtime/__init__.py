"""The kernel object (`kernel`), its compilations (`compiled`), and where a call runs (`backends`).

arguments/  checks a call, and describes its tensors
cuda/       loads and launches on a GPU; `repeats` is the quick path for a call like an earlier one
reports/    listings, resources, fixes and checks, as users see them
process/    child processes, and functions packed for them

It imports the compiler, `analysis` and `sim`, and nothing from `kernels`, `bench` or `views`.
"""
