# Kernels are in the tile language, which mypy cannot type.
# mypy: ignore-errors
"""Runs of rows that lie end to end in one tensor: packed sequences, and the groups of a grouped GEMM.

Run s has the rows from Starts[s] up to Starts[s + 1]. Only the GPU knows these, but the host must size the
grid. So run s gets the slots from Starts[s] // height + s on, which leaves at most one of them spare.
"""


def expect_indices(tensor, name):
    assert tensor.dtype.is_integer, f"{name} must have an integer dtype, got {tensor.dtype}"


def count_slots(Starts, rows, height):
    expect_indices(Starts, "Starts")
    assert len(Starts) > 0, "Starts must have one item more than there are runs of rows, got none"
    return rows // height + len(Starts) - 1


def find_tile(Starts, slot, height):
    """A slot's run, that run's first and last rows, and which of its tiles this is. It may have none such."""
    run, after = 0, len(Starts) - 1
    while run + 1 < after:
        middle = (run + after) // 2
        is_later = int(Starts[middle]) // height + middle <= slot
        run, after = (middle, after) if is_later else (run, middle)
    start, end = max(int(Starts[run]), 0), max(int(Starts[run + 1]), 0)
    return run, start, end, slot - run - start // height
