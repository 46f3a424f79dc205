"""JupyterLab for tileexplore: `jupyter lab --config=jupyter_config.py`. It listens on loopback only."""

import secrets
from pathlib import Path

c = get_config()  # noqa: F821

c.ServerApp.ip = "127.0.0.1"
c.ServerApp.allow_remote_access = False
c.IdentityProvider.token = secrets.token_hex(24)
c.ServerApp.root_dir = str(Path(__file__).resolve().parent)
c.LabApp.default_url = "/lab/tree/notebooks/01_first_kernel.ipynb"

# Each of these would otherwise call out.
c.LabApp.news_url = None
c.LabApp.check_for_updates_class = "jupyterlab.NeverCheckForUpdate"
c.LabApp.extension_manager = "readonly"

c.MappingKernelManager.kernel_manager_class = "tileexplore.views.lab.KernelManager"
