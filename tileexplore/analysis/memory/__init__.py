"""What a kernel asks of shared and global memory.

`visits` and `lanes` find where Tile IR's memory ops point, and `accesses` writes that down as records.
`banks` and `sectors` count from such records alone, so they import no IR. `shared_map` lists a block's
buffers. The others may import `ir`, `passes` and the top of `analysis`.
"""
