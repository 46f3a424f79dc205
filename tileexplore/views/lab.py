"""What jupyter_config.py needs in the server: kernels that start with the extension loaded."""

from __future__ import annotations

from jupyter_server.services.kernels.kernelmanager import ServerKernelManager


class KernelManager(ServerKernelManager):
    def format_kernel_cmd(self, extra_arguments: list[str] | None = None) -> list[str]:
        command = super().format_kernel_cmd(extra_arguments)
        # Kernels of other languages would refuse the option.
        return [*command, "--ext=tileexplore"] if "ipykernel_launcher" in command else command
