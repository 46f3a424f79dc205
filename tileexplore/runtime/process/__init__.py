"""Child processes: `spawn` starts and kills them, `shipping` packs functions, and `worker` runs those.

It imports only `errors`, so that a child starts quickly.
"""
