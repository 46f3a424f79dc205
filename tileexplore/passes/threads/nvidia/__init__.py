"""Rules for NVIDIA's own instructions: tensor cores, ldmatrix, cp.async, TMA, mbarriers and clusters.

They may import the rules that serve every family. Importing this package registers them.
"""

from tileexplore.passes.threads.nvidia import clusters, copies, function, matrix, rings, roles, tracing  # noqa: F401
