"""Rules for NVIDIA's own instructions: tensor cores, ldmatrix, cp.async, TMA, mbarriers and clusters.

They may import the rules that serve every family. Importing this package registers them.
"""

from tileexplore.passes.threads import clusters, matrix, rings  # noqa: F401
from tileexplore.passes.threads.nvidia import copies, function, roles  # noqa: F401
