"""JupyterLab for tileexplore: `jupyter lab --config=jupyter_config.py`. It listens on loopback only."""

import secrets
from pathlib import Path

c = get_config()  # noqa: F821


def without_announcements(handler, page_config):
    """JupyterLab offers to fetch news even when it has no address for them."""
    disabled = [*page_config.get("disabledExtensions", []), "@jupyterlab/apputils-extension:announcements"]
    return {**page_config, "disabledExtensions": disabled}


c.ServerApp.ip = "127.0.0.1"
c.ServerApp.allow_remote_access = False
c.IdentityProvider.token = secrets.token_hex(24)
c.ServerApp.root_dir = str(Path(__file__).resolve().parent)
c.LabApp.default_url = "/lab/tree/notebooks/01_first_kernel.ipynb"

# Each of these would otherwise call out.
c.LabApp.news_url = None
c.LabApp.check_for_updates_class = "jupyterlab.NeverCheckForUpdate"
c.LabApp.extension_manager = "readonly"
c.ServerApp.tornado_settings = {"page_config_hook": without_announcements}

c.MappingKernelManager.kernel_manager_class = "tileexplore.views.lab.KernelManager"
