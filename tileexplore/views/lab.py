"""JupyterLab as `tileexplore lab` and jupyter_config.py set it up: on loopback, and calling out to nobody."""

from __future__ import annotations

import importlib.metadata
import secrets
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jupyter_core.paths import jupyter_runtime_dir
from jupyter_server.services.kernels.kernelmanager import ServerKernelManager
from traitlets.config import Config

from tileexplore.errors import TileError


class KernelManager(ServerKernelManager):
    """Starts kernels with the extension loaded."""

    def format_kernel_cmd(self, extra_arguments: list[str] | None = None) -> list[str]:
        command = super().format_kernel_cmd(extra_arguments)
        # Kernels of other languages would refuse the option.
        return [*command, "--ext=tileexplore"] if "ipykernel_launcher" in command else command


def settings(root: Path, notebook: Path | None) -> Config:
    """To serve `root`, with a fresh token, and open a notebook that lies under it."""
    c = Config()
    c.ServerApp.ip = "127.0.0.1"
    c.ServerApp.allow_remote_access = False
    c.ServerApp.root_dir = str(root.resolve())
    c.IdentityProvider.token = secrets.token_hex(24)
    c.MappingKernelManager.kernel_manager_class = f"{__name__}.KernelManager"
    if notebook:
        c.LabApp.default_url = f"/lab/tree/{quote(notebook.relative_to(root).as_posix())}"

    # Each of these would otherwise call out.
    c.LabApp.news_url = None
    c.LabApp.check_for_updates_class = "jupyterlab.NeverCheckForUpdate"
    c.LabApp.extension_manager = "readonly"
    c.ServerApp.tornado_settings = {"page_config_hook": _without_announcements}
    return c


def serve(config: Config) -> None:
    """In this process, so that the token is on no command line. `config` outranks the user's own files."""
    from jupyterlab.labapp import LabApp

    LabApp.initialize_server(config=config).start()


def check_can_serve() -> None:
    # pip allows this pair, in which every widget is drawn as an error.
    if _major_version("ipywidgets") == 7 and _major_version("jupyterlab_widgets") >= 3:
        raise TileError("this JupyterLab cannot draw the widgets of ipywidgets 7: pip install -U ipywidgets")
    try:  # Jupyter would log a traceback
        Path(folder := jupyter_runtime_dir()).mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(b" ")
    except OSError as error:
        raise TileError(
            f"JupyterLab cannot write to {folder!r}: {str(error.strerror).lower()}. "
            "Set JUPYTER_RUNTIME_DIR to another directory"
        ) from None


def _major_version(package: str) -> int:
    """0 if it is absent."""
    found = importlib.metadata.distributions(name=package)
    return next((int(each.version.partition(".")[0]) for each in found), 0)


def _without_announcements(handler: Any, page_config: dict[str, Any]) -> dict[str, Any]:
    """JupyterLab offers to fetch news even when it has no address for them."""
    disabled = [*page_config.get("disabledExtensions", []), "@jupyterlab/apputils-extension:announcements"]
    return {**page_config, "disabledExtensions": disabled}
