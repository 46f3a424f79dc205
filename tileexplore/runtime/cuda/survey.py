"""Asks the driver which GPUs there are, and what their limits are.

The driver answers only after cuInit, and no child that is forked after that can use a GPU. So a process that
has not initialised CUDA runs this file as a script, and reads its output. It imports nothing of the package.
"""

from __future__ import annotations

import json
from typing import Any

NO_GPU = "the driver sees no GPU"
_ATTRIBUTES = {
    "major": "COMPUTE_CAPABILITY_MAJOR",
    "minor": "COMPUTE_CAPABILITY_MINOR",
    "sms": "MULTIPROCESSOR_COUNT",
    "shared_bytes_per_block": "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    "threads_per_sm": "MAX_THREADS_PER_MULTIPROCESSOR",
    "max_blocks_per_sm": "MAX_BLOCKS_PER_MULTIPROCESSOR",
}


def survey() -> list[dict[str, Any]] | str:
    """Each GPU's name and limits, by ordinal, or why there is none. It initialises CUDA."""
    from cuda.bindings import driver

    def call(name: str, *args: Any) -> Any:
        status, *results = getattr(driver, name)(*args)
        if status:
            raise RuntimeError(f"{name} failed with {status.name}")
        return results[0] if results else None

    def describe(ordinal: int) -> dict[str, Any]:
        handle = call("cuDeviceGet", ordinal)
        found = {"name": call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode().strip()}
        for key, name in _ATTRIBUTES.items():
            attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            found[key] = int(call("cuDeviceGetAttribute", attribute, handle))
        return found

    try:
        call("cuInit", 0)
        return [describe(ordinal) for ordinal in range(call("cuDeviceGetCount"))] or NO_GPU
    except RuntimeError as error:
        return NO_GPU if "NO_DEVICE" in str(error) else str(error)


if __name__ == "__main__":
    print(json.dumps(survey()))
